"""Builds structs, enum variants, closures and arrays."""

from collections.abc import Sequence

from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.storage.access import in_memory
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.model import (
    TAG,
    UNDEFINED,
    Opaque,
    Pointer,
    Record,
    Value,
    constant,
    record,
)
from cuq_lsp.mir.types import Path, Type, named

ORDERING = named("core::sync::atomic::Ordering")


def construct(machine: Machine, built: Path | None, values: Sequence[Value], result: Type) -> Value:
    """`built` is what MIR names: the type of the result, or one of its variants."""
    result = machine.types.normalised(result)
    if built is None:
        return record(*values)
    if (
        isinstance(result, Path)
        and built.plain != result.plain
        and built.parent.plain.rpartition("::")[2] == result.name
    ):
        tag, line = (machine.types.tags(result) or {}).get(built.name), machine.position.line
        return Record(
            {
                TAG: Opaque(f"a variant of `{result}`") if tag is None else constant(tag),
                built.name: record(*values),
            },
            line.span if line and result.plain == ORDERING.plain else None,
        )
    if not (isinstance(result, Path) and result.name == built.name):
        raise Unmodelled(f"building a `{built}` as a `{result}`")
    return next(iter(values), UNDEFINED) if machine.types.is_wrapper(result) else record(*values)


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
    return storage.through(
        pointer,
        lambda target: storage.memory.decoder(storage.buffer_of(target), target.indices[0]).discriminant(
            enum
        ),
    )
