"""Carries out the operations and accesses of asynchronous code, and notices their misuse.

A copy, and a signal that waits for one, take effect where they are issued.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple, NoReturn

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import Kernel, Launch, Space
from cuq_lsp.search.gate_state import Gate, GateState, Misuse
from cuq_lsp.search.machine.gates import ClusterBarrier, Mention, RunningGate, Signals
from cuq_lsp.search.machine.lifetimes import Lifetimes
from cuq_lsp.search.machine.memory import Memory
from cuq_lsp.search.machine.points import Point
from cuq_lsp.search.machine.queues import Queues
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.runner import Runner
from cuq_lsp.search.witness import Act, Event, Group, Standstill, Violation

_OF_CLUSTER = s.Strong(s.Order.ACQUIRE, s.Scope.GPU)

_Operands = tuple[int, ...]


class Hooks(NamedTuple):
    """Into the machine."""

    counts: Callable[[int, int], bool]
    violate: Callable[[Violation, Runner, Mention, Mention], NoReturn]
    wake: Callable[[list[Runner]], None]  # these threads may try their waits again
    # If given, a thread that has completed a phase lets all others go on before its next operation.
    give_way: Callable[[Runner], None] | None


class Operations:
    def __init__(
        self,
        kernel: Kernel,
        launch: Launch,
        runners: Sequence[Runner],
        memory: Memory,
        record: Record | None,
        hooks: Hooks,
    ) -> None:
        self._kernel, self._runners, self._memory, self._record = kernel, runners, memory, record
        self._counts, self._violate, self._wake, self._give_way = hooks
        self._causality = causality = memory.causality
        self._block_size, self._blocks = prod(launch.block), prod(launch.grid)
        self._queues = Queues(causality)
        self._lifetimes = Lifetimes(causality, runners, self._block_size, kernel.cluster, self._fault)
        self._gates: defaultdict[Gate, RunningGate] = defaultdict(RunningGate)
        self._barriers: dict[int, ClusterBarrier] = {}
        self._opened: defaultdict[int, list[RunningGate]] = defaultdict(list)  # by runner
        self._waiting: dict[int, tuple[Point, _Operands]] = {}
        self._completers: set[int] = set()  # the runners that are to give way
        self._moments: dict[int, int] = {}  # by segment, for the accesses to peers within it
        self._previous_grid = 1 << causality.segment()
        self._is_shared = [each.space is Space.SHARED or bool(each.share) for each in kernel.buffers]

    def issue(self, runner: Runner, point: Point) -> tuple[int, int]:
        """Makes the next access asynchronous. Gives the segment and the view to go back to after it."""
        assert point.queue is not None
        self._memory.flush()
        own = runner.segment, runner.view
        runner.segment = self._queues.segment(runner, point.queue, point.writes)
        if point.queue.in_async_proxy:
            runner.view = self._queues.proxy_view(runner, self._is_shared[point.buffer])
        return own

    def accessed(self, runner: Runner, point: Point, offset: int) -> None:
        """Follows each access that `StaticFacts.is_watched`."""
        buffer = self._kernel.buffers[point.buffer]
        if buffer.unready and not runner.view & self._previous_grid:
            self._fault(Violation.PREVIOUS_GRID, runner, self._latest(point))
        if not self._is_shared[point.buffer]:
            return
        host = operator.index(offset) // buffer.share if buffer.share else runner.block
        if point.queue and (point.queue.in_async_proxy or host != runner.block):
            over = 2 << self._queues.segment(runner, point.queue, point.writes)
            self._lifetimes.rely(runner, host, self._latest(point), over)
        elif host != runner.block:
            use, cell = self._latest(point), runner.places[point.buffer].cells.get(offset)
            observable = 1 << cell.source[0] if point.writes and cell and cell.source else 0
            self._lifetimes.rely(runner, host, use, self._moment(runner) | observable)

    def operate(self, runner: Runner, point: Point, operands: _Operands) -> bool:
        """False if the thread has to wait, and to ask again once it is woken."""
        self._memory.flush()
        if self._give_way and runner.index in self._completers:
            self._completers.remove(runner.index)
            self._give_way(runner)
            return False
        self._memory.steps += 2
        operands = tuple(map(operator.index, operands))
        runner.sites |= point.bit
        self._waiting[runner.index] = point, operands
        match point.operation:
            case s.Open() | s.Close() | s.Signal() | s.Await():
                passed = self._at_gate(runner, point, point.operation, operands)
            case s.ClusterArrive() | s.ClusterWait():
                passed = self._at_cluster(runner, point)
            case _:
                passed = True
                self._add(runner, point, operands)
                self._alone(runner, point)
        if passed:
            del self._waiting[runner.index]
            runner.effects += 1
        return passed

    def leave(self, runner: Runner) -> None:
        """The thread has returned."""
        self._lifetimes.leave(runner)
        barrier = self._barrier(runner)
        barrier.leave(runner)
        self._release(barrier)

    def deadlock(self) -> Standstill | None:
        """A whole cluster in which some thread waits at a gate, and none can go on."""
        size = self._kernel.cluster
        for cluster in dict.fromkeys(self._runners[index].block // size for index in sorted(self._waiting)):
            members = [each for each in self._runners if each.block // size == cluster]
            live = [each for each in members if not each.returned]
            waits = [self._pending(each) for each in live if each.index in self._waiting]
            blocked = tuple(
                (each.thread, None if at.mask is None else Group(at.mask, at.point.collective, at.point.site))
                for each in live
                if (at := each.arrival)
            )
            is_whole = len(members) == self._cluster_threads(cluster)
            if is_whole and len(waits) + len(blocked) == len(live) and all(waits):
                started = tuple(sorted({each.block for each in members}))
                return Standstill(started, (), blocked, (), (), tuple(filter(None, waits)))
        return None

    def _pending(self, runner: Runner) -> Event | None:
        """The wait that a thread is at, unless that is itself a misuse."""
        point, operands = self._waiting[runner.index]
        event = Event(runner.thread, Act.OPERATE, point.site, operands=operands)
        if not isinstance(wait := point.operation, s.Await):
            barrier = self._barrier(runner)
            number = barrier.waits[runner.index]
            return replace(event, found=barrier.state(number), phase=number)
        gate = self._gates[Gate(wait.buffer, runner.block + operands[0], operands[1])]
        if gate.state.misuse(wait, 0, 0, 0):
            return None
        return replace(event, found=gate.state, phase=gate.state.phase)

    def _alone(self, runner: Runner, point: Point) -> None:
        match point.operation:
            case s.Commit(queue):
                self._queues.commit(runner, queue)
            case s.Drain():
                self._queues.drain(runner, point.operation)
            case s.ProxyFence():
                self._queues.fence(runner, point.operation)
            case s.OpenFence():
                moment = self._causality.moment()
                runner.view |= moment
                for gate in self._opened[runner.index]:
                    gate.openings |= moment
            case s.AwaitPrevious():
                runner.view |= self._previous_grid

    def _at_gate(self, runner: Runner, point: Point, operation: s.GateOperation, operands: _Operands) -> bool:
        distance, offset, amount, more_bytes = operands
        gate = self._gates[Gate(operation.buffer, runner.block + distance, offset)]
        if isinstance(operation, s.Await):
            return self._await(runner, point, gate, operation, operands)
        found = gate.state
        misuse, other = self._misuse(runner, gate, operation, operands)
        this = self._add(runner, point, operands, found, found.phase, _position(gate.changer), misuse)
        if misuse:
            self._fault(Violation.MISUSE, runner, this, other=other)
        gate.state, gate.changer = found.after(operation, amount, more_bytes), this
        if isinstance(operation, s.Open):
            self._open(runner, gate, this)
        elif isinstance(operation, s.Signal):
            self._signal(runner, gate, operation, this, runner.block + distance, found.round)
        if isinstance(operation, s.Open) or gate.state.round != found.round:
            gate.completer, waiters, gate.waiters = this, gate.waiters, []
            self._wake(waiters)
        if gate.state.round != found.round:
            self._completers.add(runner.index)
        return True

    def _await(
        self, runner: Runner, point: Point, gate: RunningGate, wait: s.Await, operands: _Operands
    ) -> bool:
        """A wait at a gate that is not open is a fault or, if that does not count, lasts until it is."""
        found = gate.state
        if found.misuse(wait, 0, 0, 0):
            is_over = self._counts(point.site, point.site)
        else:
            is_over = gate.lets_through(runner, wait, operands[2])
        if not is_over:
            gate.waiters.append(runner)
            return False
        gate.signals_for(runner, wait).hand_to(runner, wait.strong, self._causality.timed)
        misuse, other = self._misuse(runner, gate, wait, operands)
        own = None if wait.by_parity else gate.awaited_round(runner)
        phase = found.phase - (1 if own is None else found.round - own)
        rests_on = _position(gate.changer if misuse else gate.completer)
        this = self._add(runner, point, operands, found, phase, rests_on, misuse)
        if misuse:
            self._fault(Violation.MISUSE, runner, this, other=other)
        gate.state = found.after(wait, 0, 0)
        return True

    def _misuse(
        self, runner: Runner, gate: RunningGate, operation: s.GateOperation, operands: _Operands
    ) -> tuple[Misuse | None, Mention | None]:
        """With the earlier operation that it clashes with."""
        distance, offset, amount, more_bytes = operands
        size, is_signal = self._kernel.cluster, isinstance(operation, s.Signal)
        in_cluster = (runner.block + distance) // size == runner.block // size
        if distance and not (is_signal and operation.buffer is not None and in_cluster):
            return Misuse.OUT_OF_REACH, None
        if misuse := gate.state.misuse(operation, offset, amount, more_bytes):
            clashing = {Misuse.OPEN_TWICE: gate.opener, Misuse.COUNTS_DIFFER: gate.changer}
            return misuse, clashing.get(misuse)
        if is_signal and operation.buffer is None and gate.awaited_round(runner) == gate.state.round:
            return Misuse.ARRIVES_TWICE, gate.arrivals[runner.index][1]
        if operation.buffer is None or isinstance(operation, s.Open) or runner.view & gate.openings:
            return None, None
        return Misuse.UNORDERED_OPEN, gate.opener

    def _open(self, runner: Runner, gate: RunningGate, this: Mention) -> None:
        self._causality.open_segment(runner)
        gate.openings |= 1 << runner.segment
        gate.opener = this
        self._opened[runner.index].append(gate)

    def _signal(
        self, runner: Runner, gate: RunningGate, signal: s.Signal, this: Mention, owner: int, number: int
    ) -> None:
        stands_for = None
        if signal.after:
            own = self._causality.timed_segment()
            stands_for, over = self._queues.signalled(runner, signal.after) | 3 << own, 2 << own
        else:
            gate.arrivals[runner.index] = number, this
        if owner != runner.block:
            self._lifetimes.rely(runner, owner, this, over if signal.after else self._moment(runner))
        gate.rounds[number].add(runner, signal.strong, stands_for)
        self._causality.open_segment(runner)
        if gate.state.round != number:
            gate.completed = gate.completed.joined(gate.rounds[number])
            gate.rounds.append(Signals())

    def _at_cluster(self, runner: Runner, point: Point) -> bool:
        barrier, operation = self._barrier(runner), point.operation
        arrivals, waits = barrier.arrivals[runner.index], barrier.waits[runner.index]
        if isinstance(operation, s.ClusterArrive):
            misuse = None if arrivals == waits else Misuse.ARRIVES_TWICE
            this = self._add(runner, point, (), barrier.state(arrivals), arrivals, (), misuse)
            barrier.arrive(runner, operation.strong, this[1])
            self._causality.open_segment(runner)
            self._release(barrier)
        elif (gathered := barrier.gathered(waits)) is None:
            barrier.waiters.append(runner)
            return False
        else:
            misuse = None if arrivals == waits + 1 else Misuse.WAITS_UNARRIVED
            this = self._add(runner, point, (), barrier.state(waits), waits, gathered, misuse)
            barrier.rounds[waits].hand_to(runner, _OF_CLUSTER, self._causality.timed)
            barrier.waits[runner.index] += 1
        if misuse:
            self._fault(Violation.MISUSE, runner, this)
        return True

    def _release(self, barrier: ClusterBarrier) -> None:
        if barrier.waiters and barrier.gathered(barrier.waits[barrier.waiters[0].index]) is not None:
            waiters, barrier.waiters = barrier.waiters, []
            self._wake(waiters)

    def _barrier(self, runner: Runner) -> ClusterBarrier:
        cluster = runner.block // self._kernel.cluster
        if cluster not in self._barriers:
            self._barriers[cluster] = ClusterBarrier(self._cluster_threads(cluster))
        return self._barriers[cluster]

    def _cluster_threads(self, cluster: int) -> int:
        return self._block_size * min(self._kernel.cluster, self._blocks - cluster * self._kernel.cluster)

    def _moment(self, runner: Runner) -> int:
        """In the view of whatever comes later in time than the thread's latest event."""
        if runner.segment not in self._moments:
            self._moments[runner.segment] = self._causality.moment()
            runner.view |= self._moments[runner.segment]
        return self._moments[runner.segment]

    def _latest(self, point: Point) -> Mention:
        self._memory.flush()
        return point.site, 0 if self._record is None else len(self._record.events) - 1

    def _add(
        self,
        runner: Runner,
        point: Point,
        operands: _Operands,
        found: GateState | None = None,
        phase: int = 0,
        rests_on: Sequence[int] = (),
        misuse: Misuse | None = None,
    ) -> Mention:
        if self._record is None:
            return point.site, 0
        details = Event(
            runner.thread, Act.OPERATE, point.site, operands=operands, found=found, phase=phase, misuse=misuse
        )
        return point.site, self._record.operate(details, rests_on)

    def _fault(
        self,
        violation: Violation,
        runner: Runner,
        this: Mention,
        shown_by: Sequence[int] = (),
        other: Mention | None = None,
    ) -> None:
        first = other or this
        if self._counts(first[0], this[0]):
            if self._record is not None:
                self._record.keep(shown_by)
            self._violate(violation, runner, first, this)


def _position(mention: Mention | None) -> Sequence[int]:
    return mention[1:] if mention else ()
