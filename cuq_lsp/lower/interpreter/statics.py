"""Gives each static that may change its buffer, under the identity that the linker would."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice

from cuq_lsp.ir.symbols import demangle
from cuq_lsp.kernel.origin import BufferOrigin, Shape
from cuq_lsp.kernel.program import Buffer, Initially, Space
from cuq_lsp.lower.dialects.tables import requested_alignment, static_buffer
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.values.model import ZERO, InBuffer, Pointer
from cuq_lsp.mir.crate import Allocation, allocations
from cuq_lsp.mir.parser import parse_path
from cuq_lsp.mir.types import LOCAL, Path, PointerType, Type

_MOST_CELLS = 32  # each is listed as an assumption


def static_address(
    machine: Machine, name: str, allocation: Allocation, pointer: PointerType
) -> Pointer | None:
    """None for a static that never changes. `name` is the allocation's."""
    path, subject, out = static_path(machine, allocation), pointer.target, machine.out
    special, seen_as = static_buffer(machine, path, subject, allocation.size or 0) or (None, subject)
    if not (special or pointer.raw or allocation.is_extern or machine.types.may_have_cell(subject)):
        return None
    buffer = special or Buffer(Space.GLOBAL, allocation.size or None)
    key = (
        "dynamic" if buffer == Buffer(Space.SHARED) else _identity(machine, name, path, allocation.is_extern)
    )
    count = len(out.buffers)
    index = out.buffer(key, buffer, _origin(machine, path, seen_as, indexed=buffer.size is None))
    if allocation.content is None or allocation.size is None:  # it may hold a pointer
        machine.retry.pointers.distrusted.add(out.buffer_origins[index].name)
    if index == count:
        alignment = max(allocation.align or 1, machine.types.alignment(seen_as))
        machine.pointers.alignments[index] = alignment
        if buffer.size is not None:
            asked = requested_alignment(machine, subject)
            out.buffer_origins[index] = replace(out.buffer_origins[index], alignment=max(alignment, asked))
        if buffer.space is Space.GLOBAL and not pointer.raw and allocation.content:
            out.initially += _initial_values(index, allocation.content, machine.types.shape(subject))
    return Pointer.to(InBuffer(index), ZERO)


def static_path(machine: Machine, allocation: Allocation) -> Path:
    return machine.position.frame.instance.qualified(parse_path(allocation.static))


def _identity(machine: Machine, allocation: str, path: Path, is_extern: bool) -> Hashable:
    """Its symbol. One that only this crate's MIR can name needs no more than the number given to it there."""
    module, user = machine.program.module, machine.position.frame.instance
    in_reach = set(module.mentions(user.function.symbol) if user.function else module.globals)
    name = path.name.partition("#")[0]
    spelled = {
        symbol: "::".join((machine.types.debug.crate_name(item.crate), *item.path))
        for symbol, item in module.statics_named(name).items()
    }
    declared = {symbol for symbol in spelled if spelled[symbol] == path.plain}
    is_local = user.crate == LOCAL and (path.segments[0].name == LOCAL or path.owner is not None)
    if is_extern:
        symbols = {name} & in_reach  # unless `link_name` gives it another
    elif is_local and all(demangle(each) for each in declared):
        return LOCAL, allocation
    else:  # a re-export is printed with the path of its `use` and the name of its declaration
        symbols = spelled.keys() | {name} & module.globals.keys()
        symbols = symbols & in_reach if len(symbols) > 1 else symbols
        printed = [
            static_path(machine, each).plain for each in allocations(user.body).values() if each.static
        ]
        if len(symbols) > 1 and printed.count(path.plain) == 1:
            symbols = declared & symbols or {each for each in symbols if spelled.get(each) not in printed}
    if len(symbols) != 1:
        raise Unmodelled(f"the static `{name}`, whose symbol is not known")
    return "symbol", symbols.pop()


def _origin(machine: Machine, path: Path, subject: Type, indexed: bool) -> BufferOrigin:
    declarations = machine.program.static_declarations(path) if path.segments[0].name == LOCAL else []
    shape = machine.types.shape(machine.types.flat(subject)[0] if indexed else subject)
    return BufferOrigin(
        path.name.partition("#")[0], shape, indexed, declarations[0].span if declarations else None
    )


def _initial_values(buffer: int, content: bytes, shape: Shape) -> list[Initially]:
    """A lock or counter is otherwise taken to start at 0, and any other part to hold anything."""
    cells = [*islice(_cells(shape, 0), _MOST_CELLS + 1)] if any(content) else []
    values = (int.from_bytes(content[at : at + size], "little") for at, size in cells)
    found = [Initially(buffer, *cell, value) for cell, value in zip(cells, values, strict=True)]
    return found if len(found) <= _MOST_CELLS else []


def _cells(shape: Shape, start: int) -> Iterator[tuple[int, int]]:
    """The offset and size of each number."""
    if shape.element:
        for at in range(start, start + shape.size, shape.element.size or 1):
            yield from _cells(shape.element, at)
    elif shape.fields:
        for _, offset, field in shape.fields:
            yield from _cells(field, start + offset)
    elif shape.size in (1, 2, 4, 8):
        yield start, shape.size
