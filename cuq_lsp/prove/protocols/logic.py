"""Formulas about events, encoded as integer terms as `compile` in `coq/Protocol/Logic.v` does it."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from cuq_lsp.coq.data import Node, camel_case, node
from cuq_lsp.coq.terms import expression, operator
from cuq_lsp.kernel.expr import Binary, Const, Geometry, Op, Special, Var
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Formulas, Renaming

Event = int  # its position in a proof


class Quantity(IntEnum):
    BLOCK_NUMBER = 1
    RANK = 2
    INDEX = 3
    TIME = 4
    HORIZON = 5
    MARK = 6
    SPACE = 7
    BUFFER_NUMBER = 8
    OFFSET = 9
    WIDTH = 10
    REACH = 11
    VALUE = 12
    WRITTEN = 13
    COLLECTIVE = 28
    MASK = 29
    LANE = 30
    RESULT = 31


class Property(IntEnum):
    READS = 14
    WRITES = 15
    REDUCES = 16
    FENCES = 17
    ACQUIRES = 18
    RELEASES = 19
    SERIALISES = 20
    FRESH = 21
    FEEDS = 22
    OBSERVES = 23
    PRECEDES = 24
    CURRENT = 25
    RESTS = 26
    DEPARTS = 27


class _Unknown(NamedTuple):
    code: int
    events: tuple[Event, ...]


_NO_EVENTS = _Unknown(0, ())


class Logic:
    def __init__(self, kernel: Kernel, formulas: Formulas) -> None:
        self.formulas = formulas
        self.kernel = kernel
        self._meanings: dict[Term, _Unknown] = {}
        self._quoted: dict[Term, tuple[Event, Term]] = {}
        self._unknown = cache(self._make_unknown)
        self._views = cache(self._view)
        self.events_in = cache(self._events_in)

    def number(self, value: int) -> Term:
        return self.formulas.make(value)

    def of(self, quantity: Quantity, event: Event) -> Term:
        return self._unknown(4 * quantity + 3, () if quantity is Quantity.HORIZON else (event,))

    def ghost(self, ghost: int, event: Event) -> Term:
        return self._unknown(4 * ghost + 1, (event,))

    def has(self, wanted: Property, event: Event, other: Event | None = None) -> Term:
        return self.formulas.false < self.bit(wanted, event, other)

    def bit(self, wanted: Property, event: Event, other: Event | None = None) -> Term:
        """A property as a side of an equation."""
        return self._unknown(4 * wanted + 3, (event, event if other is None else other))

    def within(self, event: Event, in_thread: Term) -> Term:
        """A term of the event's description."""
        return self._views(event)(in_thread)

    def quoting(self, event: Event, in_thread: Term) -> Term:
        """As `within`, for a term that goes into a claim or a rule."""
        seen = self.within(event, in_thread)
        self._quoted[seen] = event, in_thread
        return seen

    def volume(self, size: Geometry) -> Term:
        x, y, z = (self.formulas.make(Special(size, axis)) for axis in range(3))
        return x * y * z

    def relocate(self, statement: Term, place: Callable[[Event], Event]) -> Term:
        def moved(unknown: Term) -> Term:
            meaning = self._meanings.get(unknown)
            return (
                unknown if meaning is None else self._unknown(meaning.code, tuple(map(place, meaning.events)))
            )

        return Renaming(moved)(statement)

    def data(self, statement: Term) -> Node:
        """As a `term` in Coq. Only sums, products, comparisons and the like can mention events."""
        if isinstance(statement.head, int):
            return node("Logic.Num", statement.head)
        if statement in self._meanings:
            return _unknown_data(self._meanings[statement])
        if statement in self._quoted:
            event, in_thread = self._quoted[statement]
            return node("Logic.Within", event, expression(self.formulas.expression(in_thread)))
        if statement.head is Op.EQ and statement.operands[1].head == 0 and statement.operands[0].operands:
            return node("Logic.Not", self.data(statement.operands[0]))
        if statement.head is Op.LT and len(self._meanings.get(statement.operands[1], _NO_EVENTS).events) == 2:
            return self.data(statement.operands[1])
        if isinstance(statement.head, Op):
            return node("Logic.Op", operator(statement.head), *map(self.data, statement.operands))
        return node("Logic.Within", 0, expression(self.formulas.expression(statement)))

    def _make_unknown(self, code: int, events: tuple[Event, ...]) -> Term:
        index = code
        for event in reversed((*events, 0, 0)[:2]):
            index = (index << event + 1) | ((1 << event) - 1)
        self._meanings[self.formulas.variable(index)] = _Unknown(code, events)
        return self.formulas.variable(index)

    def _events_in(self, statement: Term) -> frozenset[Event]:
        meanings = (self._meanings.get(unknown) for unknown in statement.unknowns)
        return frozenset(event for meaning in meanings if meaning for event in meaning.events)

    def _view(self, event: Event) -> Renaming:
        def seen(unknown: Term) -> Term:
            match unknown.head:
                case Var(index):
                    return self._unknown(2 * index, (event,))
                case Special(Geometry.THREAD_IDX, axis):
                    return self._coordinate(Geometry.BLOCK_DIM, self.of(Quantity.RANK, event), axis)
                case Special(Geometry.BLOCK_IDX, axis):
                    return self._coordinate(Geometry.GRID_DIM, self.of(Quantity.BLOCK_NUMBER, event), axis)
            return unknown

        return Renaming(seen)

    def _coordinate(self, size: Geometry, linear: Term, axis: int) -> Term:
        if all(Binary(Op.EQ, Special(size, each), Const(1)) in self.kernel.requires for each in (1, 2)):
            return self.formulas.false if axis else linear
        width, height = (self.formulas.make(Special(size, each)) for each in (0, 1))
        return (linear % width, linear // width % height, linear // (width * height))[axis]


def both(*parts: Term) -> Term:
    """Nested to the right, as `/\\` is in Coq."""
    return parts[0] if len(parts) == 1 else parts[0] & both(*parts[1:])


def either(*parts: Term) -> Term:
    return parts[0] if len(parts) == 1 else parts[0] | either(*parts[1:])


def implies(premise: Term, conclusion: Term) -> Term:
    return premise.eq(0) | conclusion


def _unknown_data(unknown: _Unknown) -> Node:
    events, name = unknown.events or (0,), unknown.code >> 2
    if unknown.code % 2 == 0:
        return node("Logic.Of", node("Logic.Symbol", unknown.code >> 1), *events)
    if unknown.code % 4 == 1:
        return node("Logic.Of", node("Logic.Ghost", name), *events)
    if len(events) == 2:
        return node("Logic.Is", node(f"Logic.{camel_case(Property(name).name)}"), *events)
    return node("Logic.Of", node(f"Logic.{camel_case(Quantity(name).name)}"), *events)
