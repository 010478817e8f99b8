"""Connects inline PTX to the values around it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from cuq_lsp.kernel.expr import Const, Expr
from cuq_lsp.kernel.origin import Attribute, BufferOrigin, OrderingUse, Shape
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.lower.backend import SCOPED_MODEL_SM
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.primitive import dynamic_shared
from cuq_lsp.lower.ptx import Address, InlinePtx, from_rust_template
from cuq_lsp.lower.ptx import Value as PtxValue
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import wrap
from cuq_lsp.lower.values.model import (
    INDEXED,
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
from cuq_lsp.mir.syntax import Assembly
from cuq_lsp.mir.types import PointerType, Type, named

if TYPE_CHECKING:
    from cuq_lsp.lower.interpreter.expressions import Evaluator

_SHARED = re.compile(r"(?:\.extern\s+)?\.shared\s[^;\"\[]*?([\w$]+)\s*(?:\[[^;\"]*)?;")
_ORDERS_MEMORY = re.compile(r"(?<![\w$%])(bar|barrier|membar|fence)\.|\.(acquire|release|acq_rel)\b")


def lower_assembly(evaluator: "Evaluator", assembly: Assembly) -> None:
    if not assembly.clobbers_memory and _ORDERS_MEMORY.search(assembly.template):
        raise Unmodelled("synchronisation marked `nomem` or `readonly`, which lets accesses move across it")
    operands = dict(enumerate(assembly.operands))
    constants = {i: evaluator.number(each.constant).known for i, each in operands.items() if each.constant}
    if None in constants.values():
        raise Unmodelled("inline PTX with a constant that Cuq cannot evaluate")
    template = from_rust_template(assembly.template, {i: value or 0 for i, value in constants.items()})
    inputs = {i: evaluator.operand(each.input) for i, each in operands.items() if each.input}
    written = {i: each.output for i, each in operands.items() if each.writes}
    types = {i: evaluator.type_of(place) if place else named("u64") for i, place in written.items()}
    results = inline_ptx(evaluator.machine, template, inputs, types)
    for index, place in written.items():
        if place:
            evaluator.places.write(place, results[index])


def inline_ptx(
    machine: Machine, template: str, inputs: Mapping[int, Value], outputs: Mapping[int, Type]
) -> dict[int, Value]:
    """The template's operands are `$0`, `$1` and so on. Gives the value of each output."""
    for index, value in inputs.items():
        if isinstance(value, Pointer) and len(machine.storage.cases(value)) > 1:
            return _for_each_buffer(machine, template, inputs, outputs, index)
    if machine.inline_ptx is None:
        machine.inline_ptx = InlinePtx(_Host(machine))
    _declare_globals(machine, machine.inline_ptx, template)
    given = {index: _to_ptx(machine, value) for index, value in inputs.items()}
    # All calls of a function that is not inlined share its one copy of the text.
    place = (
        machine.frame.instance.body,
        tuple(machine.frame.instance.generics.items()),
        machine.position.block,
    )
    results = machine.inline_ptx.lower(template, given, outputs, place)
    return {index: _from_ptx(machine, results[index], subject) for index, subject in outputs.items()}


def _declare_globals(machine: Machine, inline: InlinePtx, template: str) -> None:
    """MIR leaves out `global_asm!`, which may declare shared memory that this template names."""
    compiled = machine.program.compiled
    if not any("global_asm" in text for text in compiled.sources.values()):
        return
    for call in compiled.expanded.macro_calls(["global_asm"]):
        values = [
            machine.types.source.number(text.strip()) for text in re.findall(r"\bconst\s([^,)]+)", call)
        ]
        for declaration in _SHARED.finditer(call.replace("\\n", " ").replace("\\t", " ")):
            if re.search(rf"(?<![\w$]){re.escape(declaration[1])}(?![\w$])", template):
                known = {index: value for index, value in enumerate(values) if value is not None}
                inline.lower(from_rust_template(declaration[0], known), {}, ())


def _for_each_buffer(
    machine: Machine, template: str, inputs: Mapping[int, Value], outputs: Mapping[int, Type], index: int
) -> dict[int, Value]:
    if re.search(r"\b(bar|barrier|shfl|vote|match|redux|elect)\b", template):
        raise Unmodelled("inline PTX that synchronises and takes a pointer to one of several buffers")
    pointer = inputs[index]
    assert isinstance(pointer, Pointer)

    def one_case(target: Target) -> Value:
        single = Pointer.to(target.base, *target.indices)
        return Record(dict([*inline_ptx(machine, template, {**inputs, index: single}, outputs).items()]))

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
    return Address(machine.storage.buffer_of(target), target.indices[0].expr)


def _from_ptx(machine: Machine, value: PtxValue, subject: Type) -> Value:
    plain = machine.types.plain(subject)
    if isinstance(value, Address):
        if isinstance(plain, PointerType):
            _learn_shape(machine, value.buffer, plain.target)
        return Pointer.to(InBuffer(value.buffer), _number(machine, value.offset))
    kind = machine.types.scalar(subject)
    return wrap(kind, _number(machine, value)) if kind else Opaque("a pointer that inline PTX made")


def _number(machine: Machine, expr: Expr) -> Int:
    return constant(expr.value) if isinstance(expr, Const) else machine.out.computed(expr, WIDE, INDEXED)


def _learn_shape(machine: Machine, buffer: int, item: Type) -> None:
    """PTX declares bytes, so the first typed pointer says what the elements are."""
    origin = machine.out.buffer_origins[buffer]
    if origin.shape == Shape(1) and origin.indexed:
        shape = machine.layouts.shape(item)
        whole = shape.size == machine.out.buffers[buffer].size and bool(shape.element or shape.fields)
        machine.out.buffer_origins[buffer] = replace(origin, shape=shape, indexed=not whole)


class _Host:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.register = machine.out.register
        self.emit = machine.out.emit

    def site(self, operation: str, ptx: str = "", attributes: Attribute = Attribute.NONE) -> int:
        if self._machine.program.compiled.backend.sm < SCOPED_MODEL_SM:
            attributes &= ~Attribute.UNALIGNED  # older targets treat every barrier as aligned
        return self._machine.out.site(operation, ptx, self._ordering_given(), attributes=attributes)

    def _ordering_given(self) -> list[OrderingUse]:
        """A library that wraps an atomic instruction first looks at the `Ordering` written in its call."""
        machine = self._machine
        calls = [span for span in machine.position.spans() if machine.program.compiled.is_editable(span.file)]
        uses = (use for use in machine.out.point.orderings if use.name)
        return [use for use in uses if use.span and any(call.contains(use.span) for call in calls)][-1:]

    def shared(self, name: str, size: int | None) -> int:
        out = self._machine.out
        if size is None:
            return dynamic_shared(self._machine, name, named("u8"))
        origin = BufferOrigin(name, Shape(1), indexed=True, span=self._machine.position.spans()[0])
        return out.buffer(("ptx", len(out.buffers)), Buffer(Space.SHARED, size), origin)

    def unspecified(self, name: str, size: int) -> int:
        origin = BufferOrigin(name, Shape(1), indexed=True)
        return self._machine.out.buffer(("unspecified", name), Buffer(Space.GLOBAL, size), origin)

    def buffer(self, index: int) -> Buffer:
        return self._machine.out.buffers[index]
