"""Kernels and launches as Coq terms, for `Z_scope` and list notations.

Only numbers and fixed names are printed, so no text of the user's can reach Coq.
"""

from collections.abc import Iterable

from cuq_lsp.kernel import expr as e
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import Extent, Initially, Kernel, Launch

_LONGEST_LITERAL = 1000


def kernel(source: Kernel) -> str:
    requires = listing(map(expression, requirements(source)))
    return f"(Kernel\n{body(source.body, source)}\n{requires}\n{listing(map(_cell, source.initially))})"


def requirements(source: Kernel) -> list[e.Expr]:
    """The lowest and highest value of each argument in turn, then the kernel's own assumptions."""
    ranges: list[e.Expr] = []
    for index, scalar in enumerate(source.params):
        ranges.append(e.Binary(e.Op.LE, e.Const(scalar.lowest), e.Param(index)))
        ranges.append(e.Binary(e.Op.LE, e.Param(index), e.Const(scalar.highest)))
    return [*ranges, *source.requires]


def example(launch: Launch) -> str:
    """A `Witness.Example.example`."""
    arguments = listing(map(number, launch.arguments))
    cells = listing(map(_cell, launch.memory))
    return f"(Example.Example {_extent(launch.grid)} {_extent(launch.block)} {arguments} {cells})"


def body(statements: s.Body, source: Kernel) -> str:
    """`Seq first (Seq second ... Skip)`."""
    if len(statements) > _LONGEST_LITERAL:
        return f"(List.fold_right Seq Skip {listing(statement(each, source) for each in statements)})"
    return (
        "".join(f"(Seq {statement(each, source)}\n" for each in statements) + "Skip" + ")" * len(statements)
    )


def statement(stmt: s.Stmt, source: Kernel) -> str:
    match stmt:
        case s.Assign(target, value):
            return f"(Assign {target:d}%positive {expression(value)})"
        case s.Havoc(_, target, bits):
            return f"(Havoc {target:d}%positive {bits:d})"
        case s.Assume(_, condition):
            return f"(Assume {expression(condition)})"
        case s.Unsupported():
            return "(Assume (Const 0))"
        case s.Load(at, target, access):
            return f"(Load {site(at)} {target:d}%positive {_access(access, source)})"
        case s.Store(at, access, value):
            return f"(Store {site(at)} {_access(access, source)} {expression(value)})"
        case s.Update(at, target, access, value, reduction):
            operands = f"{_access(access, source)} {expression(value)} {boolean(reduction)}"
            return f"(Update {site(at)} {target:d}%positive {operands})"
        case s.Fence(at, strong):
            return f"(Fence {site(at)} {qualifiers(strong)})"
        case s.Meet():
            return _meeting(stmt)
        case s.If(_, condition, then, otherwise):
            return f"(If {expression(condition)} {body(then, source)} {body(otherwise, source)})"
        case s.Loop(_, inner):
            return f"(Loop {body(inner, source)})"
        case s.Block(label, inner):
            return f"(Block {site(label)} {body(inner, source)})"
        case s.Exit(label):
            return f"(Exit {site(label)})"
        case s.Return():
            return "Return"


def expression(expr: e.Expr) -> str:
    match expr:
        case e.Const(value):
            return f"(Const {number(value)})"
        case e.Var(index):
            return f"(Var {index:d}%positive)"
        case e.Param(index):
            return f"(Param {index:d}%nat)"
        case e.Special(geometry, axis):
            return f"(Special {_camel(geometry.name)} Axis{'XYZ'[axis]})"
        case e.Binary(op, left, right):
            return f"(Binary O{_camel(op.name)} {expression(left)} {expression(right)})"
        case e.Count(what, operand):
            return f"(Count {_camel(what.name)} {expression(operand)})"
        case e.Wrap(bits, signed, operand):
            return f"(Wrap {bits:d} {boolean(signed)} {expression(operand)})"
        case e.Select(condition, then, otherwise):
            return f"(Select {expression(condition)} {expression(then)} {expression(otherwise)})"
        case e.Float(op, bits, left, right):
            return f"(Float F{_camel(op.name)} {bits:d} {expression(left)} {expression(right)})"


def site(index: int) -> str:
    """Sites and labels count from 0 here and from 1 in Coq."""
    return f"{index + 1:d}%positive"


def buffer(index: int, source: Kernel) -> str:
    return f"({_camel(source.buffers[index].space.name)} {index:d})"


def strength(strong: s.Strong | None) -> str:
    return "Weak" if strong is None else f"(Strong {qualifiers(strong)})"


def qualifiers(strong: s.Strong) -> str:
    return f"{_camel(strong.order.name)} {_camel(strong.scope.name)}"


def number(value: int) -> str:
    return f"{value:d}" if value >= 0 else f"({value:d})"


def boolean(value: bool) -> str:
    return "true" if value else "false"


def option(term: str | None) -> str:
    return "None" if term is None else f"(Some {term})"


def listing(terms: Iterable[str]) -> str:
    """Coq recurses once for each element of a literal list, so a long one is written in pieces."""
    items = list(terms)
    if len(items) <= _LONGEST_LITERAL:
        return f"[{'; '.join(items)}]"
    starts = range(0, len(items), _LONGEST_LITERAL)
    return f"(List.concat {listing(listing(items[start : start + _LONGEST_LITERAL]) for start in starts)})"


def _access(access: s.Access, source: Kernel) -> str:
    where = f"{buffer(access.buffer, source)} {expression(access.offset)}"
    return f"(Access {where} {access.width:d} {strength(access.strong)})"


def _meeting(meet: s.Meet) -> str:
    target = option(None if meet.target is None else f"{meet.target:d}%positive")
    mask = option(None if meet.mask is None else expression(meet.mask))
    values = f"{expression(meet.offer)} {expression(meet.lane)}"
    return f"(Meet {site(meet.site)} {target} {mask} C{_camel(meet.collective.name)} {values})"


def _cell(cell: Initially) -> str:
    offset = option(None if cell.offset is None else number(cell.offset))
    return f"(Initially {cell.buffer:d} {offset} {cell.width:d} {number(cell.value)})"


def _extent(extent: Extent) -> str:
    return f"(Extent {' '.join(map(number, extent))})"


def _camel(name: str) -> str:
    return name.title().replace("_", "")
