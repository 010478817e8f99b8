"""Notices when threads go round for ever and the rest wait for them. Mirrors `coq/Witness/Hang.v`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cuq_lsp.kernel.program import Thread
from cuq_lsp.search.machine.cells import PastAccess, gather
from cuq_lsp.search.machine.loops import LoopControl
from cuq_lsp.search.machine.memory import Memory
from cuq_lsp.search.machine.operations import Operations
from cuq_lsp.search.machine.points import Halt, Point, Stop
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.runner import PendingOperation, Runner
from cuq_lsp.search.witness import Group, Standstill

_SPARE_TRIPS = 4  # in which the threads that it meets find their own cycles


class HangQuery(NamedTuple):
    """Which blocks start, given how many there are, and which hangs count."""

    started: Callable[[int], Sequence[int]]
    counts: Callable[[Standstill], bool] = lambda _: True
    endless: frozenset[tuple[Thread, int]] = frozenset()  # threads known never to leave the loop at that site


class VersionedMemory(Memory):
    """Counts the writes that change each buffer."""

    def __init__(self, on_race: Callable[[PastAccess, PastAccess], None], record: Record | None) -> None:
        super().__init__(on_race, record)
        self.versions: Counter[int] = Counter()

    def store(self, runner: Runner, point: Point, offset: int, value: int) -> None:
        self.flush()
        self._note(self.locate(runner, point, offset), value)
        super().store(runner, point, offset, value)

    def commit(self, runner: Runner, operation: PendingOperation, written: int) -> None:
        self.flush()
        if operation.point.writes:
            self._note(operation, written)
        super().commit(runner, operation, written)

    def _note(self, operation: PendingOperation, written: int) -> None:
        point = operation.point
        self.versions[point.buffer] += shadow(written) != shadow(gather(operation.cells, point.width))


@dataclass(slots=True)
class Lap:
    """A thread's state at the head of a loop, renewed after twice as many trips each time, as Brent does."""

    registers: tuple[int, ...]
    version: int
    turns: int
    limit: int = 1
    trips: int = 0
    is_cycle: bool = False


class Cycles:
    def __init__(
        self,
        query: HangQuery,
        memory: VersionedMemory,
        runners: Sequence[Runner],
        operations: Operations | None,
    ) -> None:
        self._memory, self._runners, self._operations = memory, runners, operations
        self._endless = query.endless
        self._found: dict[int, tuple[LoopControl, int]] = {}  # by runner, with the version of its buffers
        self._not_polling: set[int] = set()

    def lap(self, runner: Runner, lap: Lap | None, registers: tuple[int, ...], control: LoopControl) -> Lap:
        """Called before each trip. Ends a thread that would otherwise never give way."""
        self._memory.flush()
        version = self._version(control)
        if lap is None and (runner.thread, control.loop.site) in self._endless:
            self._found[runner.index] = control, version
            raise Halt(Stop.IDLE, control.loop.site)
        if lap is None or lap.version != version:
            return Lap(registers, version, runner.turns)
        lap.trips += 1
        if lap.is_cycle or lap.registers == registers:
            lap.is_cycle, self._found[runner.index] = True, (control, version)
            if control.is_scheduled and not control.meetings and lap.turns == runner.turns:
                self._not_polling.add(runner.index)
                raise Halt(Stop.IDLE, control.loop.site)
            if not (control.is_scheduled or (control.meetings and lap.trips < 4 * lap.limit + _SPARE_TRIPS)):
                raise Halt(Stop.IDLE, control.loop.site)
        elif lap.trips == lap.limit:
            return Lap(registers, version, runner.turns, 2 * lap.limit)
        return lap

    def standstill(self) -> Standstill | None:
        """If some thread has not returned, and none ever will."""
        self._memory.flush()
        if self._operations and (deadlock := self._operations.deadlock()):
            return deadlock
        looping, blocked = {}, {}
        for runner in (each for each in self._runners if not each.returned):
            control, version = self._found.get(runner.index, (None, 0))
            if control and (version == self._version(control) or runner.index in self._not_polling):
                looping[runner.thread] = control
            elif arrival := runner.arrival:
                point, mask = arrival.point, arrival.mask
                blocked[runner.thread] = None if mask is None else Group(mask, point.collective, point.site)
            else:
                return None
        visited = {(thread.block, kind) for thread, control in looping.items() for kind in control.meetings}
        if not (looping or blocked) or any(
            (thread.block, group and group.collective) in visited for thread, group in blocked.items()
        ):
            return None
        controls = set(looping.values())
        return Standstill(
            tuple(sorted({runner.block for runner in self._runners})),
            tuple((thread, control.loop.site) for thread, control in looping.items()),
            tuple(blocked.items()),
            tuple(sorted({register for control in controls for register in control.ignored})),
            tuple(sorted({buffer for control in controls for buffer in control.changed})),
            not_polling=tuple(self._runners[index].thread for index in sorted(self._not_polling)),
        )

    def _version(self, control: LoopControl) -> int:
        return sum([self._memory.versions[buffer] for buffer in control.buffers])
