"""Kernels as text for people to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import assert_never

from cuq_lsp.kernel.expr import (
    Binary,
    Const,
    Count,
    Expr,
    Float,
    FloatOp,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
)
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Initially, Kernel, Scalar
from cuq_lsp.kernel.stmt import (
    Access,
    Assert,
    Assign,
    Assume,
    AsyncOperation,
    Block,
    Body,
    Collective,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Queue,
    Return,
    Stmt,
    Store,
    Strong,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import site_of

_BY_BINDING = (
    (Op.EITHER,),
    (Op.BOTH,),
    (Op.EQ, Op.NE, Op.LT, Op.LE),
    (Op.OR,),
    (Op.XOR,),
    (Op.AND,),
    (Op.SHL, Op.SHR),
    (Op.ADD, Op.SUB),
    (Op.MUL, Op.DIV, Op.MOD),
)
BINDING = {op: level for level, ops in enumerate(_BY_BINDING, 1) for op in ops}
_UNARY = (FloatOp.SQRT, FloatOp.FROM_INT, FloatOp.TO_INT, FloatOp.RESIZE)


def pretty(subject: Lowered | Kernel) -> str:
    """Offsets are in bytes. A bare `Kernel` gets made-up names, and sites in place of source lines."""
    if isinstance(subject, Kernel):
        params = [f"p{index}" for index in range(len(subject.params))]
        buffers = [f"b{index}" for index in range(len(subject.buffers))]
        return _Printer(params, buffers, None).kernel(subject)
    buffers = [origin.name for origin in subject.buffer_origins]
    return _Printer(subject.param_names, buffers, subject).kernel(subject.kernel)


def pretty_expr(expr: Expr, param_names: Sequence[str] = (), binding: int = 0) -> str:
    def call(name: str, *arguments: Expr) -> str:
        return f"{name}({', '.join(pretty_expr(argument, param_names) for argument in arguments)})"

    match expr:
        case Const(value):
            return hex(value) if value >= 0xFFFFFF else str(value)
        case Var(index):
            return f"r{index}"
        case Param(index):
            return param_names[index] if index < len(param_names) else f"p{index}"
        case Special(geometry, axis):
            return f"{geometry.value}.{'xyz'[axis]}"
        case Binary(op, left, right) if op in BINDING:
            level = BINDING[op]
            first = pretty_expr(left, param_names, level + (level == BINDING[Op.EQ]))
            text = f"{first} {op.value} {pretty_expr(right, param_names, level + 1)}"
            return f"({text})" if level < binding else text
        case Binary(op, left, right):
            return call(op.value, left, right)
        case Count(what, operand):
            return call(what.value, operand)
        case Wrap(bits, signed, operand):
            return call(_type(Scalar(bits, signed)), operand)
        case Select(condition, then, otherwise):
            return call("select", condition, then, otherwise)
        case Float(op, bits, left, right):
            return call(f"f{bits}.{op.value}", *((left,) if op in _UNARY else (left, right)))
        case _:
            assert_never(expr)


def qualifiers(strong: Strong) -> str:
    """As PTX spells them: "release.gpu"."""
    return f"{strong.order.value}.{strong.scope.name.lower()}"


def _type(scalar: Scalar) -> str:
    return f"{'f' if scalar.is_float else 'i' if scalar.signed else 'u'}{scalar.bits}"


@dataclass(frozen=True)
class _Printer:
    params: Sequence[str]
    buffers: Sequence[str]
    lowered: Lowered | None

    def kernel(self, kernel: Kernel) -> str:
        lines = [
            f"param {name}: {_type(type_)}" for name, type_ in zip(self.params, kernel.params, strict=True)
        ]
        for name, buffer in zip(self.buffers, kernel.buffers, strict=True):
            size = "" if buffer.size is None else f": {buffer.size} bytes"
            lines.append(f"{buffer.space.value} {name}{size}")
        lines += [f"requires {self._expr(condition)}" for condition in kernel.requires]
        lines += map(self._initially, kernel.initially)
        lines += (
            f"requires {each.how.value}({self.buffers[each.elements.buffer]})" for each in kernel.arrangements
        )
        return "\n".join([*lines, "", *self._body(kernel.body, "")]) + "\n"

    def _initially(self, cell: Initially) -> str:
        offset = ".." if cell.offset is None else cell.offset
        return f"initially {self.buffers[cell.buffer]}[{offset}] as b{8 * cell.width} == {cell.value}"

    def _body(self, body: Body, indent: str) -> Iterator[str]:
        for stmt in body:
            yield indent + self._head(stmt) + self._remark(stmt)
            if isinstance(stmt, If | Loop | Block):
                yield from self._body(stmt.then if isinstance(stmt, If) else stmt.body, indent + "    ")
                if isinstance(stmt, If) and stmt.otherwise:
                    yield indent + "} else {"
                    yield from self._body(stmt.otherwise, indent + "    ")
                yield indent + "}"

    def _head(self, stmt: Stmt) -> str:
        match stmt:
            case Assign(target, value):
                return f"r{target} = {self._expr(value)}"
            case Havoc(_, target, bits):
                return f"r{target} = any b{bits}"
            case Assert(_, condition, because):
                return f"assert.{because.value} {self._expr(condition)}"
            case Assume(_, condition, because):
                return f"assume.{because.value} {self._expr(condition)}"
            case Unsupported():
                return "unsupported"
            case Load(_, target, access):
                return f"r{target} = load{self._access(access)}"
            case Store(_, access, value):
                return f"store{self._access(access)}, {self._expr(value)}"
            case Update(_, target, access, value, reduction):
                verb = "reduce" if reduction else "update"
                return f"r{target} = {verb}{self._access(access)}, {self._expr(value)}"
            case Fence(_, strong):
                return f"fence.{qualifiers(strong)}"
            case Operate(_, operation, operands):
                return f"{_operation(operation)}({', '.join(map(self._expr, operands))})"
            case Meet():
                return self._meet(stmt)
            case If(_, condition):
                return f"if {self._expr(condition)} {{"
            case Loop():
                return "loop {"
            case Block(label):
                return f"'b{label}: {{"
            case Exit(label):
                return f"break 'b{label}"
            case Return():
                return "return"
            case _:
                assert_never(stmt)

    def _meet(self, meet: Meet) -> str:
        arguments = [] if meet.mask is None else [meet.mask]
        arguments += [] if meet.collective is Collective.SYNC else [meet.offer]
        arguments += [meet.lane] if meet.collective is Collective.SHUFFLE else []
        group = "block" if meet.mask is None else "warp"
        text = f"{group}.{meet.collective.value}({', '.join(map(self._expr, arguments))})"
        return text if meet.target is None else f"r{meet.target} = {text}"

    def _access(self, access: Access) -> str:
        strong = f".{qualifiers(access.strong)}" if access.strong else ""
        strong += f".{access.queue.value}" if access.queue else ""
        return f"{strong}.b{8 * access.width} {self.buffers[access.buffer]}[{self._expr(access.offset)}]"

    def _expr(self, expr: Expr) -> str:
        return pretty_expr(expr, self.params)

    def _remark(self, stmt: Stmt) -> str:
        site = site_of(stmt)
        if site is None:
            return ""
        origin = self.lowered.origins.get(site) if self.lowered else None
        if origin is None or not origin.frames:
            return f"  // site {site}"
        reason = f": {origin.operation}" if isinstance(stmt, Unsupported | Havoc) and origin.operation else ""
        return f"  // line {origin.frames[-1].line}{reason}"


def _operation(operation: AsyncOperation) -> str:
    """Its name, then each of its fields that is set."""
    words = [type(operation).__name__.lower()]
    for field in fields(operation):
        match value := getattr(operation, field.name):
            case Strong():
                words.append(qualifiers(value))
            case Queue():
                words.append(value.value)
            case True:
                words.append(field.name.rstrip("_"))
            case int() if value is not False:
                words.append(str(value))
    return ".".join(words)
