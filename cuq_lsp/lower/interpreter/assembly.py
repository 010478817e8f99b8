"""Connects inline PTX to the values around it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeGuard

from cuq_lsp.kernel.expr import Const, Expr
from cuq_lsp.kernel.origin import Attribute, Shape
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.casts import address_as
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.ptx_host import PtxHost
from cuq_lsp.lower.ptx import Address, lower_ptx
from cuq_lsp.lower.ptx import Value as PtxValue
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import wrap
from cuq_lsp.lower.values.model import (
    BOOL,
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


def inline_ptx(
    machine: Machine,
    template: str,
    inputs: Mapping[int, Value],
    outputs: Mapping[int, Type],
    options: Attribute = Attribute.NONE,
) -> dict[int, Value]:
    """The template's operands are `$0`, `$1` and so on. Gives the value of each output."""
    for index, value in inputs.items():
        if isinstance(value, Pointer) and len(machine.storage.cases(value)) > 1:
            return _for_each_buffer(machine, template, inputs, outputs, options, index)
    given = {index: _to_ptx(machine, value) for index, value in inputs.items()}
    widths = {index: value.kind.bits for index, value in inputs.items() if _has_unset_bits(value)}
    results = lower_ptx(PtxHost(machine, options), template, given, outputs, widths)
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


def _for_each_buffer(
    machine: Machine,
    template: str,
    inputs: Mapping[int, Value],
    outputs: Mapping[int, Type],
    options: Attribute,
    index: int,
) -> dict[int, Value]:
    if re.search(r"\b(bar|barrier|shfl|vote|match|redux|elect)\b", template):
        raise Unmodelled("inline PTX that synchronises and takes a pointer to one of several buffers")
    pointer = inputs[index]
    assert isinstance(pointer, Pointer)

    def one_case(target: Target) -> Value:
        single = Pointer.to(target.base, *target.indices)
        return Record(
            dict([*inline_ptx(machine, template, {**inputs, index: single}, outputs, options).items()])
        )

    results = machine.storage.through(pointer, one_case)
    return {output: part(results, output) for output in outputs}


def _to_ptx(machine: Machine, value: Value) -> PtxValue | None:
    if isinstance(value, Int):
        return wrap(Scalar(value.kind.bits), value).expr
    if not isinstance(value, Pointer):
        return None
    (target,) = machine.storage.cases(value)
    if isinstance(target.base, Nowhere):
        return target.indices[0].expr
    if isinstance(target.base, InBuffer):
        return Address(target.base.buffer, target.indices[0].expr, target.base.in_window)
    return Address(machine.storage.buffer_of(target), target.indices[0].expr)


def _from_ptx(machine: Machine, value: PtxValue, subject: Type, nullable: set[int]) -> Value:
    plain, kind = machine.types.plain(subject), machine.types.scalar(subject)
    if isinstance(value, Address):
        if isinstance(plain, PointerType):
            _learn_shape(machine, value.buffer, plain.target)
        pointer = Pointer.to(
            InBuffer(value.buffer, value.buffer in nullable, value.in_window), _number(machine, value.offset)
        )
        return address_as(machine, pointer, kind) if kind else pointer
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
