"""Loads, stores and atomics."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from math import gcd

from cuq_lsp.kernel.expr import Binary, Const, Expr, Float, FloatOp, Op, Select, Var, Wrap
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.kernel.stmt import (
    Access,
    Load,
    Order,
    ProxyFence,
    Queue,
    Scope,
    Store,
    Strong,
    Update,
)
from cuq_lsp.lower.ptx.addresses import OF_CLUSTER, SPACES, access_at, located
from cuq_lsp.lower.ptx.clusters import cluster_size
from cuq_lsp.lower.ptx.copies import land
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.syntax import Instruction, Operand, Vector
from cuq_lsp.lower.ptx.types import Type, type_named

SCOPES = {"cta": Scope.CTA, "gpu": Scope.GPU, "sys": Scope.SYS}
MEMBAR_LEVELS = {"cta": Scope.CTA, "gl": Scope.GPU, "sys": Scope.SYS}
ORDERS = {order.value: order for order in Order}

# `lower/clusters.py` refuses those uses of a cluster's scope for which the GPU's is not exact.
PTX_SCOPES = {**SCOPES, "cluster": Scope.GPU}
_AT_MBARRIER = "mbarrier::complete_tx::bytes"
_LENGTHS = {"v2": 2, "v4": 4, "v8": 8}
_NO_EFFECT = re.compile(r"weak|mmio|nc|ca|cg|cs|lu|cv|wb|wt|noftz|L[12]::\w+")
_COMBINE = {"add": Op.ADD, "and": Op.AND, "or": Op.OR, "xor": Op.XOR, "min": Op.MIN, "max": Op.MAX}
_UPDATES = (*_COMBINE, "exch", "cas", "inc", "dec")


@dataclass(frozen=True)
class _Form:
    """What the qualifiers of an access say."""

    type: Type
    strong: Strong | None
    space: str
    length: int
    update: str


def load(frame: Frame, instruction: Instruction) -> None:
    form = _form(instruction, ("volatile", "relaxed", "acquire"))
    target, memory = _without_cache_policy(instruction, 2)
    accesses = _accesses(frame, instruction, form, memory)
    is_cached = instruction.opcode == "ldu" or "nc" in instruction.qualifiers
    site = partial(frame.site, instruction, "load", Attribute.NON_COHERENT if is_cached else Attribute.NONE)
    values = [frame.result(partial(Load, site(), access=each)) for each in accesses]
    for element, value in zip(_elements(instruction, target, form), values, strict=True):
        frame.write(element, form.type.view(value))


def store(frame: Frame, instruction: Instruction) -> None:
    if "async" in instruction.qualifiers:
        _send(frame, instruction)
        return
    form = _form(instruction, ("volatile", "relaxed", "release"))
    memory, source = _without_cache_policy(instruction, 2)
    _store_elements(frame, instruction, form, _accesses(frame, instruction, form, memory), source)


def _store_elements(
    frame: Frame, instruction: Instruction, form: _Form, accesses: list[Access], source: Operand
) -> None:
    for access, element in zip(accesses, _elements(instruction, source, form), strict=True):
        value = Wrap(form.type.bits, False, frame.number(element, form.type))
        frame.statements.append(Store(frame.site(instruction, "store"), access, value))


def update(frame: Frame, instruction: Instruction) -> None:
    """`atom` and `red`, which are relaxed at gpu scope unless they say otherwise."""
    if instruction.mnemonic.startswith("red.async"):
        _send(frame, instruction)
        return
    reduction = instruction.opcode == "red"
    orders = ("relaxed", "release") if reduction else ("relaxed", "acquire", "release", "acq_rel")
    form = _form(instruction, orders, atomic=True)
    operands = _without_cache_policy(instruction, (2 if reduction else 3) + (form.update == "cas"))
    memory, *sources = operands if reduction else operands[1:]
    columns = [_elements(instruction, source, form) for source in sources]
    results = [
        _update_element(frame, instruction, form, access, [frame.number(each, form.type) for each in inputs])
        for access, *inputs in zip(_accesses(frame, instruction, form, memory), *columns, strict=True)
    ]
    if not reduction:
        for target, result in zip(_elements(instruction, operands[0], form), results, strict=True):
            frame.write(target, result)


def _send(frame: Frame, instruction: Instruction) -> None:
    """`st.async` and `red.async` end as a bulk copy does. A fence makes up for their being generic."""
    memory, source, barrier = operands_of(instruction, 3)
    is_update, own = instruction.opcode == "red", ("async", "relaxed", "cluster", _AT_MBARRIER)
    plain = ".".join(name for name in instruction.mnemonic.split(".") if name not in own)
    form = _form(replace(instruction, mnemonic=plain), (), atomic=is_update)
    if cluster_size(frame) == 1:
        raise not_modelled(instruction, ", which is not valid")

    def transfer(to: Address) -> None:
        accesses = [replace(each, queue=Queue.BULK_LOADS) for each in _accesses_at(frame, form, to)]
        if is_update:
            _update_element(frame, instruction, form, accesses[0], [frame.number(source, form.type)])
        else:
            _store_elements(frame, instruction, form, accesses, source)

    frame.operate(instruction, "start of an asynchronous store", ProxyFence(shared=True, global_=False))
    size = Const(form.type.bits // 8 * form.length)
    land(frame, instruction, located(frame, instruction, memory, OF_CLUSTER), size, transfer, barrier)


def _update_element(
    frame: Frame, instruction: Instruction, form: _Form, access: Access, inputs: list[Expr]
) -> Expr:
    """Gives the old value. The halves of a packed type are atomic each by itself."""
    width = access.width // 2 if form.type.is_packed else access.width
    whole: Expr = Const(0)
    for start in range(0, access.width, width):
        old = Var(frame.host.register())
        new = Wrap(8 * width, False, _updated(frame, form, form.type.view(old), inputs))
        offset = Binary(Op.ADD, access.offset, Const(start))
        part = replace(access, offset=offset, width=width, alignment=gcd(access.alignment, start))
        site = frame.site(instruction, f"atomic {form.update}")
        frame.statements.append(Update(site, old.index, part, new, instruction.opcode == "red"))
        whole = Binary(Op.ADD, whole, Binary(Op.MUL, old, Const(1 << 8 * start))) if start else old
    return form.type.view(whole)


def _form(instruction: Instruction, orders: Collection[str], atomic: bool = False) -> _Form:
    rest = [name for name in instruction.qualifiers if not _NO_EFFECT.fullmatch(name)]

    def take(wanted: Callable[[str], object]) -> str:
        found = next(filter(wanted, rest), "")
        if found:
            rest.remove(found)
        return found

    order, scope = take(orders.__contains__), take(PTX_SCOPES.__contains__)
    space, length, type_ = take(SPACES.get), take(_LENGTHS.get), type_named(take(type_named))
    operation = take(_UPDATES.__contains__) if atomic else ""
    if rest or type_ is None or type_.bits < 8:
        raise not_modelled(instruction)
    if not operation if atomic else bool(scope) != (order in ORDERS):
        raise not_modelled(instruction, ", which is not valid")
    strong = None
    if atomic or order:
        default_scope = Scope.GPU if atomic else Scope.SYS
        strong = Strong(ORDERS.get(order, Order.RELAXED), PTX_SCOPES.get(scope, default_scope))
    return _Form(type_, strong, space, _LENGTHS.get(length, 1), operation)


def _without_cache_policy(instruction: Instruction, count: int) -> tuple[Operand, ...]:
    return operands_of(instruction, count + ("L2::cache_hint" in instruction.qualifiers))[:count]


def _elements(instruction: Instruction, operand: Operand, form: _Form) -> tuple[Operand, ...]:
    elements = operand.elements if isinstance(operand, Vector) else (operand,)
    if len(elements) != form.length:
        raise not_modelled(instruction, f" on {len(elements)} elements")
    return elements


def _accesses(frame: Frame, instruction: Instruction, form: _Form, memory: Operand) -> list[Access]:
    return _accesses_at(frame, form, located(frame, instruction, memory, form.space))


def _accesses_at(frame: Frame, form: _Form, address: Address) -> list[Access]:
    """One for each element: a vector access is not atomic as a whole."""
    start, width = address.offset, form.type.bits // 8
    first = replace(access_at(frame, address, width * form.length, 1), width=width, strong=form.strong)
    return [
        replace(first, offset=Binary(Op.ADD, start, Const(at)), alignment=gcd(width * form.length, at))
        for at in range(0, width * form.length, width)
    ]


def _updated(frame: Frame, form: _Form, old: Expr, inputs: list[Expr]) -> Expr:
    operand = inputs[0]
    if form.update == "exch":
        return operand
    if form.update == "cas":
        return Select(Binary(Op.EQ, old, operand), inputs[1], old)
    if form.type.kind == "f" and form.update == "add":
        return Float(FloatOp.ADD, form.type.bits, old, operand)
    if not form.type.is_integer:
        return frame.arbitrary(f"the result of an atomic {form.update}", form.type.bits)
    if form.update == "inc":
        return Select(Binary(Op.LE, operand, old), Const(0), Binary(Op.ADD, old, Const(1)))
    if form.update == "dec":
        restarts = Binary(Op.EITHER, Binary(Op.EQ, old, Const(0)), Binary(Op.LT, operand, old))
        return Select(restarts, operand, Binary(Op.SUB, old, Const(1)))
    return Binary(_COMBINE[form.update], old, operand)
