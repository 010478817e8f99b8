"""A machine that ends an execution where a value that nobody supplied is used. It passes over races."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

from cuq_lsp.kernel.dataflow import BufferValue, Slice, inputs
from cuq_lsp.kernel.expr import Param, Select
from cuq_lsp.kernel.program import WARP_SIZE, Launch, Space
from cuq_lsp.kernel.stmt import Assume, Because, Collective, Stmt
from cuq_lsp.kernel.walk import expressions, subexpressions
from cuq_lsp.search.machine.cells import BufferCopy, CellsRead
from cuq_lsp.search.machine.meetings import Meeting
from cuq_lsp.search.machine.memory import Memory
from cuq_lsp.search.machine.points import Point
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.runner import PendingOperation, Runner
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.machine.threads import Machine, RunOptions, Violated
from cuq_lsp.search.undefined.values import Origin, Undefined, undefined
from cuq_lsp.search.witness import Act, Spread, Violation, Witness

_SHUFFLED_BITS = 2**64 - 1


class TracingFacts(StaticFacts):
    """Every value may matter, and so does each access to memory that starts without contents."""

    reports_uses = True

    @cached_property
    def steering(self) -> Slice:
        """An argument that chooses whether a value is discarded is worth varying too."""
        parts = (
            part for stmt in self.statements for expr in expressions(stmt) for part in subexpressions(expr)
        )
        choices = (
            part.condition for part in parts if isinstance(part, Select) and inputs(part) & self.uncertain
        )
        return self.flow.slice(
            self._steered, (each for each in self.flow.behind(*choices) if isinstance(each, Param))
        )

    @cached_property
    def needed(self) -> Slice:
        return self.flow.slice(self.statements, map(BufferValue, range(len(self.uses))))

    @cached_property
    def _steered(self) -> list[Stmt]:
        buffers = self.kernel.buffers
        return [
            *super()._steered,
            *(each for each in self.accesses if buffers[each.access.buffer].space is not Space.GLOBAL),
        ]


class _TracingRecord(Record):
    def __init__(self) -> None:
        super().__init__()
        self._receipts: dict[int, tuple[Origin, ...]] = {}  # by read or arrival, in the order of receipt
        self._use: tuple[Undefined, int] | None = None

    def access(self, runner: Runner, point: Point, offset: int, found: CellsRead | None, written: int) -> int:
        position = super().access(runner, point, offset, found, written)
        if found is not None and isinstance(read := found.value, Undefined):
            self._receipts[position] = read.origins or (Origin(runner.thread, point.site, offset),)
        if isinstance(written, Undefined) and runner.places[point.buffer].contents is not None:
            self.report(runner, point.site, written)
        return position

    def resume(self, runner: Runner) -> None:
        if runner.index in self._released and isinstance(runner.received, Undefined):
            self._receipts[runner.position] = runner.received.origins
        super().resume(runner)

    def report(self, runner: Runner, site: int, value: Undefined) -> NoReturn:
        self._use, origin = (value, site), value.origins[0]
        last = next(at for at in reversed(range(len(self.events))) if self.events[at].thread == runner.thread)
        raise Violated(Violation.UNDEFINED, (runner, runner), (origin.site, origin.site), (last, last))

    def witness(self, violation: Violation, launch: Launch, culprits: tuple[int, int]) -> Witness:
        assert self._use is not None
        value, site = self._use
        kept = {old: new for new, old in enumerate(self._past_of(culprits))}
        way = [
            at for at, origins in self._receipts.items() if at in kept and set(origins) & set(value.origins)
        ]
        first = next(at for at in way if self._is_at(at, value.origins[0]))
        lane = value.origins[0].place if self.events[first].act is Act.ARRIVE else None
        spread = Spread(tuple(map(kept.__getitem__, way)), site, lane)
        return replace(super().witness(violation, launch, (first, culprits[1])), spread=spread)

    def _is_at(self, position: int, origin: Origin) -> bool:
        event = self.events[position]
        return (event.thread, event.site) == origin[:2] and (
            event.act is Act.ARRIVE or event.offset == origin.place
        )


class _TracingMemory(Memory):
    def __init__(self, record: Record, follows: Callable[[int], bool]) -> None:
        super().__init__(lambda *_: None, record)
        self._follows = follows

    def load(self, runner: Runner, point: Point, offset: int) -> int:
        return self._with_origin(super().load(runner, point, offset), runner, point.site, offset)

    def peek(self, runner: Runner, operation: PendingOperation) -> int:
        return self._with_origin(
            super().peek(runner, operation), runner, operation.point.site, operation.offset
        )

    def _with_origin(self, value: int, runner: Runner, site: int, offset: int) -> int:
        if not isinstance(value, Undefined) or value.origins:
            return value
        origins = (Origin(runner.thread, site, offset),)
        return undefined(value.shadow, value.bits, origins) if self._follows(site) else value.shadow


class TracingMachine(Machine):
    """A value is followed if `options.counts` accepts the site that it comes from, given twice."""

    def __init__(self, program: Program, trial: Trial, options: RunOptions) -> None:
        self._follows: Callable[[int], bool] = lambda site: options.counts(site, site)
        self._tracing = _TracingRecord()
        super().__init__(program, trial, replace(options, counts=lambda *_: False))

    def use(self, runner: Runner, site: int, value: int) -> int:
        """That an index does not overflow is only assumed, and is no branch of the kernel."""
        if not isinstance(value, Undefined):
            return value
        stmt = self._program.facts.sites[site]
        if isinstance(stmt, Assume) and stmt.because is Because.OVERFLOW:
            return shadow(value)
        self.memory.flush()
        self._tracing.report(runner, site, value)

    def _record_and_memory(self) -> tuple[Record, Memory]:
        return self._tracing, _TracingMemory(self._tracing, self._follows)

    def _place(self, buffer: int, trial: Trial) -> BufferCopy:
        place = super()._place(buffer, trial)
        place.unset = lambda value, _: undefined(value, 256**place.unit - 1)
        return place

    def _complete(self, meeting: Meeting) -> None:
        present = {member.rank % WARP_SIZE for member in meeting.members}
        arrivals = [(member, member.arrival) for member in meeting.members if member.arrival]
        super()._complete(meeting)
        for member, arrival in arrivals:
            site, lane = arrival.point.site, shadow(arrival.lane)
            if arrival.point.collective is Collective.SHUFFLE and lane not in present:
                origins = (Origin(member.thread, site, lane),)
                member.received = undefined(0, _SHUFFLED_BITS, origins) if self._follows(site) else 0
