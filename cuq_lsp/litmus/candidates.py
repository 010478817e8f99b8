"""Lists the executions of a litmus test that end as wanted, whether or not PTX allows them.

The model is left to Coq. Only values that would depend on themselves are passed over here, as
there is nothing to compute them from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, product
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.stmt import Order
from cuq_lsp.litmus.barriers import Arrival, Edges, barrier_relations
from cuq_lsp.litmus.operations import Access, Barrier, Fence, Kind
from cuq_lsp.litmus.orders import partial_orders, total_orders
from cuq_lsp.litmus.paths import Path, Step, paths
from cuq_lsp.litmus.syntax import Cell, Litmus, Register, Unsupported

MAX_EVENTS = 40
MAX_ORDERED = 5  # writes to one location, and `fence.sc` operations
MAX_CHOICES = 200_000  # of the writes that reads take, and of the orders of writes


@dataclass(frozen=True)
class Event:
    thread: int
    operation: Access | Fence | Barrier
    source: int | None
    read: int
    written: int


@dataclass(frozen=True)
class Candidates:
    """Mirrors `candidates` in `coq/Decide/Finite.v`."""

    events: tuple[Event, ...]
    barriers: Edges
    dependencies: Edges
    write_orders: Sequence[Edges]
    fence_orders: Sequence[Edges]


def candidates(test: Litmus, wanted: bool, budget: Budget) -> Iterator[Candidates]:
    """Those in which every thread finishes and the final condition has the wanted value."""
    choices = [paths(column, _registers(test, thread)) for thread, column in enumerate(test.columns)]
    _require(prod(map(len, choices)) <= MAX_CHOICES, "too many paths")
    for chosen in product(*choices):
        program = _Program(test, chosen)
        for sources in program.reads_from():
            budget.check()
            try:
                yield from _Execution(program, sources).candidates(wanted)
            except _OutOfThinAir:
                continue


def _registers(test: Litmus, thread: int) -> dict[str, int]:
    return {
        cell.name: value
        for cell, value in test.initial.items()
        if isinstance(cell, Register) and cell.thread == thread
    }


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


class _OutOfThinAir(Exception):
    pass


class _Program:
    """One path for each thread, with their steps laid end to end."""

    def __init__(self, test: Litmus, chosen: Sequence[Path]) -> None:
        self.test = test
        self.paths = chosen
        self.starts = [0, *accumulate(len(path.steps) for path in chosen)]
        self.steps = [(thread, step) for thread, path in enumerate(chosen) for step in path.steps]
        self.writes: dict[str, tuple[int, ...]] = {}
        self.fences: tuple[int, ...] = ()
        for position, (_, step) in enumerate(self.steps):
            match step.operation:
                case Access(kind, _, location) if kind is not Kind.READ:
                    self.writes[location] = (*self.writes.get(location, ()), position)
                case Fence(strong) if strong.order is Order.SC:
                    self.fences += (position,)
        _require(len(self.steps) <= MAX_EVENTS, f"more than {MAX_EVENTS} events")
        most_ordered = max(map(len, (self.fences, *self.writes.values())))
        _require(most_ordered <= MAX_ORDERED, f"more than {MAX_ORDERED} fences, or writes to one location")

    def reads_from(self) -> Iterator[tuple[int | None, ...]]:
        options = [self._sources(position, step) for position, (_, step) in enumerate(self.steps)]
        _require(prod(map(len, options)) <= MAX_CHOICES, "too many choices of writes to read")
        return product(*options)

    def dependencies(self) -> Edges:
        return tuple(
            (self.starts[thread] + read, position)
            for position, (thread, step) in enumerate(self.steps)
            for read in sorted(step.depends_on)
        )

    def write_orders(self) -> Iterator[Edges]:
        options = [partial_orders(writes) for writes in self.writes.values()]
        _require(prod(map(len, options)) <= MAX_CHOICES, "too many orders of writes")
        return (tuple(chain.from_iterable(orders)) for orders in product(*options))

    def _sources(self, position: int, step: Step) -> list[int | None]:
        if isinstance(step.operation, Access) and step.operation.kind is not Kind.WRITE:
            return [
                None,
                *(write for write in self.writes.get(step.operation.location, ()) if write != position),
            ]
        return [None]


class _Execution:
    """The values that follow from one choice of the write that each read takes."""

    def __init__(self, program: _Program, sources: tuple[int | None, ...]) -> None:
        self._program = program
        self._test = program.test
        self._sources = sources
        self._written: dict[int, int | None] = {}  # None while it is being worked out

    def candidates(self, wanted: bool) -> Iterator[Candidates]:
        program = self._program
        conditions = ((thread, each) for thread, path in enumerate(program.paths) for each in path.conditions)
        if not all(self._value(thread, each) for thread, each in conditions) or not self._may_end(wanted, ()):
            return
        events = tuple(
            Event(thread, step.operation, self._sources[at], self._read(at), self._write(at))
            for at, (thread, step) in enumerate(program.steps)
        )
        write_orders = [order for order in program.write_orders() if self._may_end(wanted, order)]
        for barriers in barrier_relations(self._arrivals(events)):
            yield Candidates(
                events, barriers, program.dependencies(), write_orders, total_orders(program.fences)
            )

    def _may_end(self, wanted: bool, write_order: Edges) -> bool:
        finals = [self._finals(cell, write_order) for cell in self._test.observed]
        _require(prod(map(len, finals)) <= MAX_CHOICES, "too many final states")
        return any(_holds(self._test.condition, values) == wanted for values in product(*finals))

    def _finals(self, cell: Cell, write_order: Edges) -> set[int]:
        """A location may end with the value of any write that no other follows."""
        if isinstance(cell, Register):
            return {self._value(cell.thread, self._program.paths[cell.thread].operand(cell.name))}
        overwritten = {earlier for earlier, _ in write_order}
        last = {
            self._write(write) for write in self._program.writes.get(cell, ()) if write not in overwritten
        }
        return last or {self._test.initial.get(cell, 0)}

    def _arrivals(self, events: Sequence[Event]) -> list[Arrival]:
        ctas = [(column.gpu, column.cta) for column in self._test.columns]
        return [
            Arrival(position, event.thread, ctas[event.thread], event.written, event.operation)
            for position, event in enumerate(events)
            if isinstance(event.operation, Barrier)
        ]

    def _value(self, thread: int, expr: Expr) -> int:
        return evaluate(expr, lambda leaf: self._read(self._program.starts[thread] + _number(leaf)))

    def _read(self, position: int) -> int:
        operation, source = self._program.steps[position][1].operation, self._sources[position]
        if not isinstance(operation, Access) or operation.kind is Kind.WRITE:
            return 0
        return self._test.initial.get(operation.location, 0) if source is None else self._write(source)

    def _write(self, position: int) -> int:
        if position not in self._written:
            thread, step = self._program.steps[position]
            self._written[position] = None
            self._written[position] = self._value(thread, step.value)
        if (value := self._written[position]) is None:
            raise _OutOfThinAir
        return value


def _holds(condition: Expr, values: Sequence[int]) -> bool:
    return bool(evaluate(condition, lambda leaf: values[_number(leaf)]))


def _number(leaf: Leaf) -> int:
    assert isinstance(leaf, Var)
    return leaf.index
