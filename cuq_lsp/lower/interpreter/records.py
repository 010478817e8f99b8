"""Builds structs, enum variants, closures and arrays."""

from collections.abc import Sequence

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.storage.access import in_memory
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import compare, retype
from cuq_lsp.lower.values.model import (
    TAG,
    UNDEFINED,
    WIDE,
    Int,
    Opaque,
    Pointer,
    Record,
    Value,
    constant,
    record,
)
from cuq_lsp.mir.types import ClosureType, Path, Type, named

ORDERING = named("core::sync::atomic::Ordering")


def construct(
    machine: Machine, built: Type | None, values: Sequence[Value], result: Type | None = None
) -> Value:
    """`built` is what MIR names, so for an enum a variant; `result` is the value's type, where known."""
    if isinstance(built, ClosureType):
        return Record(record(*values).parts, built)
    if not isinstance(built, Path):
        return record(*values)
    if machine.types.is_wrapper(built):
        return values[0] if values else UNDEFINED
    if is_variant(machine, built) or (
        isinstance(result, Path) and result.name != built.name and not result.owner
    ):
        return variant(machine, built.parent, built.name, *values)
    return record(*values)


def is_variant(machine: Machine, path: Path) -> bool:
    return len(path.segments) > 1 and path.name in (machine.types.tags(path.parent) or ())


def variant(machine: Machine, enum: Path, name: str, *values: Value) -> Record:
    tag = (machine.types.tags(enum) or {}).get(name)
    line = machine.position.line
    return Record(
        {TAG: Opaque(f"a variant of `{enum}`") if tag is None else constant(tag), name: record(*values)},
        line.span if line and enum == ORDERING else None,
    )


def array_of(items: Sequence[Value], inner_length: int | None) -> Record:
    """Items that are arrays themselves, of `inner_length` units each, are laid end to end."""
    if inner_length is None:
        return record(*items)
    return record(*(part(item, k) for item in items for k in range(inner_length)))


def tag_of(machine: Machine, pointer: Pointer, enum: Type) -> Value:
    """The enum itself if it is in registers, and otherwise only its tag, since no more is read."""
    storage = machine.storage
    if not in_memory(pointer):
        return storage.read(pointer, enum)
    layout = machine.layouts.of(enum)
    if layout.tag is None and not layout.zero_is_none:
        return storage.read(pointer, enum)

    def load(buffer: int, offset: Int) -> Value:
        if layout.tag:
            return retype(storage.memory.load_number(buffer, offset, layout.tag), WIDE)
        bits = storage.memory.load_number(buffer, offset, Scalar(8 * min(layout.size, layout.align)))
        return retype(compare(Op.NE, bits, 0), WIDE)

    return storage.through(pointer, lambda target: load(storage.buffer_of(target), target.indices[0]))
