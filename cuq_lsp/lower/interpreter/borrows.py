"""Finds the buffers that each call holds through `noalias` parameters, also where rustc inlined the call."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.origin import Borrow
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.values.model import InBuffer, Pointer, Record, Value
from cuq_lsp.mir.body import Body, InlinedCall, Line
from cuq_lsp.mir.flow import flow_of
from cuq_lsp.mir.types import PointerType, Type

# The inlined calls that lead to a piece of a body, outermost first. The body's own call is empty.
Chain = tuple[InlinedCall, ...]

_LOCAL = re.compile(r"\b_(\d+)\b")
_REVEALS_ADDRESS = re.compile(r"\((PointerExposeProvenance|Transmute)\)$")
_MOST_IN_REGISTERS = 16  # bytes; the fields of a larger argument are passed in memory, without attributes


@dataclass
class _Call:
    lines: list[Line] = field(default_factory=list)
    parameters: set[int] = field(default_factory=set)


class Borrows:
    """Of one frame."""

    def __init__(self, body: Body, type_of: Callable[[int], Type], types: Types) -> None:
        self._body = body
        self._type_of = type_of
        self._types = types
        self._held: dict[Chain, dict[int, set[int]]] = defaultdict(dict)  # buffers by parameter
        self._derived: dict[tuple[Chain, int], set[int] | None] = {}

    def note(self, block: int, value_of: Callable[[int], Value | None]) -> None:
        """Call after each block, while its locals still have their values."""
        calls = _calls_in(self._body)
        for chain in _enclosing(self._body, self._body.block(block).last.scope):
            for local in calls[chain].parameters:
                value = value_of(local)
                if isinstance(value, Record) and (
                    buffers := {*noalias_buffers(self._types, self._type_of(local), value)}
                ):
                    self._held[chain].setdefault(local, set()).update(buffers)

    def at(self, line: Line, callers: tuple[Span, ...]) -> dict[Borrow, bool]:
        """Each that a helper holds at a line, and whether the line may go through it."""
        found: dict[Borrow, bool] = {}
        for chain in _enclosing(self._body, line.scope) if self._held else ():
            calls = (*(call.span for call in reversed(chain) if call.span), *callers)
            for local, buffers in self._held.get(chain, {}).items() if calls else ():
                function = _short(chain[-1].callee if chain else self._body.name)
                derived = self._derived_from(chain, local)
                may_use = derived is None or not derived.isdisjoint(_locals(line))
                for borrow in (Borrow(function, calls, buffer) for buffer in sorted(buffers)):
                    found[borrow] = may_use or found.get(borrow, False)
        return found

    def _derived_from(self, chain: Chain, parameter: int) -> set[int] | None:
        """The locals that may hold a pointer based on a parameter; None if a number may."""
        if (chain, parameter) not in self._derived:
            self._derived[chain, parameter] = self._connected(_calls_in(self._body)[chain].lines, parameter)
        return self._derived[chain, parameter]

    def _connected(self, lines: list[Line], start: int) -> set[int] | None:
        mentions: dict[int, list[Line]] = defaultdict(list)
        for line in lines:
            for local in _locals(line):
                mentions[local].append(line)
        found, pending = {start}, [start]
        while pending:
            for line in mentions[pending.pop()]:
                numbers = {local for local in _locals(line) if self._types.scalar(self._type_of(local))}
                if numbers and _REVEALS_ADDRESS.search(line.code):
                    return None
                pending += {*_locals(line)} - numbers - found
                found.update(pending)
        return found


def noalias_buffers(
    types: Types, subject: Type, value: Value | None, most: int = _MOST_IN_REGISTERS
) -> Iterator[int]:
    """Those behind the references in an argument, if it is one or has at most so many bytes."""
    plain = types.plain(subject)
    if isinstance(plain, PointerType):
        if isinstance(value, Pointer) and not plain.raw:
            bases = [each.base.buffer for each in value.targets if isinstance(each.base, InBuffer)]
            if bases and (plain.mutable or not types.may_have_cell(plain.target)):
                yield from bases
    elif isinstance(value, Record) and (definition := types.definition(plain)) and definition.size <= most:
        for variant, fields in definition.variants.items():
            parts = value.parts.get(variant) if variant else value
            for index, member in enumerate(fields if isinstance(parts, Record) else ()):
                assert isinstance(parts, Record)
                yield from noalias_buffers(types, member.type, parts.parts.get(index))


@functools.lru_cache(maxsize=16)
def _calls_in(body: Body) -> dict[Chain, _Call]:
    """The parameters of an inlined call are the locals that it reads and shares with the code around it."""
    calls: dict[Chain, _Call] = defaultdict(_Call)
    mentioned: dict[int, set[int]] = defaultdict(set)  # the scopes of each local
    read: dict[int, set[int]] = defaultdict(set)
    lines: dict[int, list[Line]] = defaultdict(list)  # by scope
    for block in map(body.block, flow_of(body).live):
        for line in (*block.lines, block.last):
            lines[line.scope].append(line)
            for position, local in enumerate(_locals(line)):
                mentioned[local].add(line.scope)
                if position or not line.code.startswith(f"_{local} = "):
                    read[local].add(line.scope)
    chains = {scope: {*_enclosing(body, scope)} for scope in lines}  # hashing a chain is slow
    for scope, own in lines.items():
        for chain in chains[scope]:
            calls[chain].lines += own
    for local, scopes in read.items():
        around = [chains[scope] for scope in mentioned[local]]
        owners = set() if 0 < local <= body.parameter_count else set.intersection(*around)
        for chain in set().union(*(chains[scope] for scope in scopes)) - owners:
            calls[chain].parameters.add(local)
    return calls


@functools.lru_cache(maxsize=4096)
def _enclosing(body: Body, scope: int) -> list[Chain]:
    chain = tuple(reversed(body.inlined_calls(scope)))
    return [chain[:length] for length in range(len(chain) + 1)]


def _locals(line: Line) -> list[int]:
    return [int(number) for number in _LOCAL.findall(line.code)]


def _short(path: str) -> str:
    """Without its modules and generic arguments."""
    while (shorter := re.sub(r"(::)?<[^<>]*>", "", path.replace("->", ""))) != path:
        path = shorter
    return path.rpartition("::")[2]
