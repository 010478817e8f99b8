"""Connects inline PTX to the values around it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from cuq_lsp.kernel.expr import Const, Expr
from cuq_lsp.kernel.origin import Attribute, Shape
from cuq_lsp.kernel.program import EVERY_LANE, Scalar
from cuq_lsp.kernel.stmt import Collective, Meet
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.casts import address_as
from cuq_lsp.lower.interpreter.descriptors import decoded
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.ptx_host import PtxHost
from cuq_lsp.lower.ptx import Address, lower_ptx
from cuq_lsp.lower.ptx import Value as PtxValue
from cuq_lsp.lower.ptx.clusters import PAIR_MASKS
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import wrap
from cuq_lsp.lower.values.model import (
    BOOL,
    USIZE,
    WIDE,
    InBuffer,
    Int,
    Nowhere,
    Opaque,
    Pointer,
    Record,
    Target,
    Value,
    constant,
)
from cuq_lsp.mir.types import PointerType, Type

_MEETING = re.compile(r"\b(bar|barrier|shfl|vote|match|redux|elect)\b")
_MATRIX_ACCESS = re.compile(r"\b(ld|st)matrix[\w.:]*")
_BRANCH = re.compile(r"@|\bbra\b")


def inline_ptx(
    machine: Machine,
    template: str,
    inputs: Mapping[int, Value],
    outputs: Mapping[int, Type],
    options: Attribute = Attribute.NONE,
) -> dict[int, Value]:
    """The template's operands are `$0`, `$1` and so on. Gives the value of each output."""
    is_split = any(_has_cases(value, machine) for value in inputs.values())
    matrix = _MATRIX_ACCESS.search(template) if is_split else None
    if is_split and (_MEETING.search(template) or (matrix and _BRANCH.search(template))):
        raise Unmodelled("inline PTX that synchronises and takes a pointer to one of several buffers")
    if matrix:  # its lanes may name rows in different buffers
        site = machine.out.site("matrix load" if matrix[1] == "ld" else "matrix store", matrix[0])
        machine.out.emit(Meet(site, EVERY_LANE, Collective.ALIGNED))
    return _for_each_buffer(
        machine, template, inputs, outputs, partial(PtxHost, machine, options, bool(matrix))
    )


def in_first_of_pair(machine: Machine, address: Value, mask: Value, result: Type) -> Value | None:
    """`address & mask`, if that clears the low bit of the rank in a shared address."""
    is_shared = isinstance(address, Pointer) and machine.pointers.is_shared(address)
    if not (is_shared and isinstance(mask, Int) and mask.kind.bits == 32 and mask.known in PAIR_MASKS):
        return None
    return inline_ptx(machine, f"and.b32 $0, $1, {mask.known};", {1: address}, {0: result})[0]


def _has_cases(value: Value, machine: Machine) -> TypeGuard[Pointer]:
    return isinstance(value, Pointer) and len(machine.storage.cases(value)) > 1


def _for_each_buffer(
    machine: Machine,
    template: str,
    inputs: Mapping[int, Value],
    outputs: Mapping[int, Type],
    host: Callable[[], PtxHost],
) -> dict[int, Value]:
    def one_case(index: int, target: Target) -> Value:
        single = {**inputs, index: Pointer.to(target.base, *target.indices)}
        return Record(dict([*_for_each_buffer(machine, template, single, outputs, host).items()]))

    for index, value in inputs.items():
        if _has_cases(value, machine):
            chosen = machine.storage.through(value, partial(one_case, index))
            return {output: part(chosen, output) for output in outputs}
    given = {index: _to_ptx(machine, value) for index, value in inputs.items()}
    widths = {index: value.kind.bits for index, value in inputs.items() if _has_unset_bits(value)}
    results = lower_ptx(host(), template, given, outputs, widths)
    pointers = (value for value in inputs.values() if isinstance(value, Pointer))
    bases = [base for each in pointers for base in each.parts if isinstance(base, InBuffer)]
    nullable = {base.buffer for base in bases if base.may_be_null}
    return {
        index: _from_ptx(machine, results[index], subject, nullable) for index, subject in outputs.items()
    }


def _has_unset_bits(value: Value) -> TypeGuard[Int]:
    """In a wider register. A small constant is the same however it is extended."""
    if not isinstance(value, Int) or value.kind == BOOL:
        return False
    return not (isinstance(value.expr, Const) and 0 <= value.low < 1 << value.kind.bits - 1)


def _to_ptx(machine: Machine, value: Value) -> PtxValue | None:
    if isinstance(value, Int):
        return wrap(Scalar(value.kind.bits), value).expr
    if not isinstance(value, Pointer):
        return None
    (target,) = machine.storage.cases(value)
    if isinstance(target.base, Nowhere):
        return target.indices[0].expr
    if isinstance(target.base, InBuffer):
        base = target.base
        return Address(base.buffer, target.indices[0].expr, base.in_window, base.encoding)
    return Address(machine.storage.buffer_of(target), target.indices[0].expr)


def _from_ptx(machine: Machine, value: PtxValue, subject: Type, nullable: set[int]) -> Value:
    plain, kind = machine.types.plain(subject), machine.types.scalar(subject)
    if isinstance(value, Address):
        if isinstance(plain, PointerType):
            _learn_shape(machine, value.buffer, plain.target)
        base = InBuffer(value.buffer, value.buffer in nullable, value.in_window, value.encoding)
        pointer = Pointer.to(base, _number(machine, value.offset))
        return address_as(machine, pointer, kind) if kind else decoded(machine, pointer, USIZE)
    return wrap(kind, _number(machine, value)) if kind else Opaque("a pointer that inline PTX made")


def _number(machine: Machine, expr: Expr) -> Int:
    return constant(expr.value) if isinstance(expr, Const) else machine.out.computed(expr, WIDE)


def _learn_shape(machine: Machine, buffer: int, item: Type) -> None:
    """PTX declares bytes, so the first typed pointer says what the elements are."""
    origin = machine.out.buffer_origins[buffer]
    if origin.shape == Shape(1) and origin.indexed:
        shape = machine.types.shape(item)
        whole = shape.size == machine.out.buffers[buffer].size and bool(shape.element or shape.fields)
        machine.out.buffer_origins[buffer] = replace(origin, shape=shape, indexed=not whole)
