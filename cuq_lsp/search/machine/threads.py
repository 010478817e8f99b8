"""Runs the threads of one trial, as far as they get without a choice of schedule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import prod
from typing import NoReturn

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import BufferValue
from cuq_lsp.kernel.program import TENSOR_EXTENT, WARP_SIZE, Launch, Space, coordinates
from cuq_lsp.search.machine.causality import ThreadView
from cuq_lsp.search.machine.cells import OFFSET_LIMIT, BufferCopy, PastAccess
from cuq_lsp.search.machine.codegen import ITERATIONS_PER_COUNT, Detail
from cuq_lsp.search.machine.contents import Contents
from cuq_lsp.search.machine.cycles import Cycles, HangQuery, VersionedMemory
from cuq_lsp.search.machine.gates import Mention
from cuq_lsp.search.machine.meetings import Meeting, Meetings
from cuq_lsp.search.machine.memory import Memory, is_unobservable
from cuq_lsp.search.machine.operations import Hooks, Operations
from cuq_lsp.search.machine.points import Halt, Stop
from cuq_lsp.search.machine.poison import Poisoned, guess, poison
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.runner import Arrival, Runner, Waiting
from cuq_lsp.search.witness import Violation

_STEPS_PER_CHECK = 2000
_PIECES = 32  # how many more iterations a thread may have where one instruction is a loop over a tile

# The registers that a loop carries, and how many reads and effects its thread has made.
_LoopState = tuple[tuple[int, ...], int, int]


class Violated(Exception):
    """Ends the execution. `culprits` are positions in its record, if it has one."""

    def __init__(
        self,
        violation: Violation,
        runners: tuple[ThreadView, ThreadView],
        sites: tuple[int, int],
        culprits: tuple[int, int],
    ) -> None:
        self.violation = violation
        self.threads = runners[0].thread, runners[1].thread
        self.sites = sites
        self.culprits = culprits


class Exhausted(Exception):
    """The execution used up its steps."""


@dataclass(frozen=True)
class RunOptions:
    detail: Detail = Detail.EXACT
    # Whether a violation counts, given its two sites; then whether a race does, given two positions.
    counts: Callable[[int, int], bool] = lambda first, second: True
    confirms: Callable[[Record, tuple[int, int]], bool] | None = None
    most_steps: float = float("inf")
    most_iterations: float = float("inf")  # for each thread
    offset_limit: int = OFFSET_LIMIT
    skips_spins: bool = False
    gives_way: bool = False  # a thread that completes a gate's phase lets the others go on first
    guesses: bool = False  # takes 0 for what is not known, rather than poison
    hangs: HangQuery | None = None  # to look for those too, with whole blocks
    machine: "type[Machine] | None" = None  # one that looks for another kind of violation
    budget: Budget = field(default_factory=Budget)


class Machine:
    def __init__(self, program: Program, trial: Trial, options: RunOptions) -> None:
        self.options = options
        self.record, self.memory = self._record_and_memory()
        self.memory.allows_stale_reads = not program.facts.is_asynchronous
        self.unknown = guess if options.guesses else poison
        self.runners: list[Runner] = []
        self.poised: list[Runner] = []  # those that have reached an operation since this was emptied
        self._program = program
        self._meetings: dict[int, Meetings] = {}
        self._ready: list[Runner] = []
        self._next_check = 0.0
        self._most_iterations = options.most_iterations * (_PIECES if program.facts.moves_tiles else 1)
        self._block_size = prod(trial.launch.block)
        self._launch(trial)
        self.operations = self._operations(trial) if program.facts.is_asynchronous else None
        self.cycles = None
        if options.hangs and isinstance(self.memory, VersionedMemory):
            self.cycles = Cycles(options.hangs, self.memory, self.runners, self.operations)

    def start(self, order: Iterable[Runner]) -> None:
        self._ready = list(order)[::-1]
        self._settle()

    def step(self, runner: Runner, lag: int = 0) -> None:
        """Lets a thread make the operation that it is poised at, and all that follows from that."""
        runner.operation, runner.lag, runner.spun = None, lag, False
        runner.turns += 1
        self._ready.append(runner)
        self._settle()

    def discard(self) -> None:
        """Ends its use. With its cycles cut it is freed at once, and costs the garbage collector nothing."""
        for runner in self.runners:
            del runner.code, runner.places, runner.operation
        vars(self).clear()

    def count_iterations(self, iterations: int, site: int) -> None:
        self.memory.steps += ITERATIONS_PER_COUNT
        self._check_limits()
        if iterations > self._most_iterations:
            raise Halt(Stop.LONG_LOOP, site)

    def fail(self, runner: Runner, stop: Stop, site: int, value: int) -> NoReturn:
        """Ends the execution if the fault counts, and else only its thread."""
        self.memory.flush()
        if not self.options.counts(site, site):
            raise Halt(stop, site)
        position = 0 if self.record is None else self.record.fail(runner, site, value)
        raise Violated(Violation.FAULT, (runner, runner), (site, site), (position, position))

    def stop_if_hung(self) -> None:
        standstill = self.cycles and self.cycles.standstill()
        if standstill and self.options.hangs and self.options.hangs.counts(standstill):
            first = next(runner for runner in self.runners if not runner.returned)
            raise Violated(Violation.HANG, (first, first), (0, 0), (0, 0))

    def skip_if_spinning(
        self, runner: Runner, before: _LoopState | None, carried: tuple[int, ...], site: int
    ) -> _LoopState | None:
        """Skips a round of a loop that changed nothing: the thread might as well have waited.

        A round of one operation that cannot race is taken back. After any other the thread ends, since
        every execution in which it goes on has a twin without that round.
        """
        memory = self.memory
        if not self.options.skips_spins:
            return None
        alone = before == (carried, runner.reads, runner.effects)
        if alone and memory.held is not None and is_unobservable(*memory.held):
            memory.held, runner.spun, runner.lag = None, True, 0
            return before
        memory.flush()
        if before is not None and (before[0], before[2]) == (carried, runner.effects):
            raise Halt(Stop.IDLE, site)
        return carried, runner.reads, runner.effects

    def _record_and_memory(self) -> tuple[Record | None, Memory]:
        record = None if self.options.detail is Detail.SKELETON else Record()
        return record, (VersionedMemory if self.options.hangs else Memory)(self._on_race, record)

    def _launch(self, trial: Trial) -> None:
        launch = trial.launch
        hangs = self.options.hangs
        thread = self._program.code(self.options.detail, hangs is not None)(self, self.memory, launch)
        running = self._program.running_ranks(trial)
        if hangs:
            running = dict.fromkeys(hangs.started(prod(launch.grid)), range(prod(launch.block)))
        if self._program.facts.needs_whole_clusters and not trial.is_thinned:
            running = _whole_clusters(running, self._program.facts.kernel.cluster, launch)
        spaces = [buffer.space for buffer in self._program.facts.kernel.buffers]
        has_locals = Space.LOCAL in spaces
        everyones = [self._place(buffer, trial) for buffer in range(len(spaces))]
        for block, ranks in running.items():
            block_index = coordinates(block, launch.grid)
            places = self._own_copies(everyones, Space.SHARED, trial)
            runners = {}
            for rank in ranks:
                own = self._own_copies(places, Space.LOCAL, trial) if has_locals else places
                runners[rank] = runner = Runner(block, rank, len(self.runners), own)
                runner.code = thread(runner, *coordinates(rank, launch.block), *block_index)
                self.memory.causality.open_segment(runner)
                self.runners.append(runner)
            self._meetings[block] = Meetings(runners)
        self.memory.steps += 20 + 2 * len(self.runners)

    def _operations(self, trial: Trial) -> Operations:
        give_way = self._put_last if self.options.gives_way else None
        hooks = Hooks(self.options.counts, self._violate, self._wake, give_way)
        return Operations(
            self._program.facts.kernel, trial.launch, self.runners, self.memory, self.record, hooks
        )

    def _violate(self, violation: Violation, runner: Runner, first: Mention, second: Mention) -> NoReturn:
        raise Violated(violation, (runner, runner), (first[0], second[0]), (first[1], second[1]))

    def _wake(self, runners: list[Runner]) -> None:
        self._ready += reversed(runners)

    def _put_last(self, runner: Runner) -> None:
        self._ready.insert(0, runner)

    def _own_copies(self, places: list[BufferCopy], space: Space, trial: Trial) -> list[BufferCopy]:
        buffers = enumerate(self._program.facts.kernel.buffers)
        return [self._place(at, trial) if buffer.space is space else places[at] for at, buffer in buffers]

    def _place(self, buffer: int, trial: Trial) -> BufferCopy:
        facts = self._program.facts
        is_global = facts.kernel.buffers[buffer].space is Space.GLOBAL
        contents = Contents(facts, buffer, trial.launch, trial.patterns) if is_global else None
        unset = self.unknown if BufferValue(buffer) in facts.steering.values else guess
        size = facts.kernel.buffers[buffer].size or 0  # a tensor's rows lie far apart
        limit = max(size if size >= TENSOR_EXTENT else 0, self.options.offset_limit)
        return BufferCopy(facts.uses[buffer], self._program.units[buffer], contents, unset, limit)

    def _settle(self) -> None:
        memory, ready = self.memory, self._ready
        while ready:
            memory.steps += 1
            if memory.steps >= self._next_check:
                self._check_limits()
            runner = ready.pop()
            try:
                self._resume(runner)
            except Halt as halt:
                runner.halt = halt.with_traceback(None)
            except Poisoned as poisoned:
                runner.halt = Halt(Stop.POISON, poisoned.site)
            if memory.held is not None:
                memory.flush()

    def _resume(self, runner: Runner) -> None:
        if self.record is not None:
            self.record.resume(runner)
        request = next(runner.code, None)
        if self.memory.held is not None:
            self.memory.flush()
        if request is None:
            self._finish(runner)
        elif isinstance(request, Arrival):
            self._arrive(runner, request)
        elif not isinstance(request, Waiting):
            runner.operation = request
            self.poised.append(runner)

    def _finish(self, runner: Runner) -> None:
        runner.returned = True
        if self.record is not None:
            runner.position = self.record.finish(runner)
        meetings = self._meetings[runner.block]
        for waiting in meetings.deserted_by(runner):
            self._lack_lane(waiting, runner)
        for meeting in meetings.stop_awaiting(runner):
            self._complete(meeting)
        if self.operations:
            self.operations.leave(runner)

    def _arrive(self, runner: Runner, arrival: Arrival) -> None:
        if arrival.mask is not None and not arrival.mask >> runner.rank % WARP_SIZE & 1:
            self._leave_out(runner, arrival)
        meetings = self._meetings[runner.block]
        meeting = meetings.arrive(runner, arrival)
        runner.arrival = arrival
        self.memory.steps += 1
        runner.effects += 1
        runner.sites |= arrival.point.bit
        if self.record is not None:
            runner.position = self.record.arrive(runner, arrival.point, arrival.offer)
        if meeting.is_aligned and len(meeting.members) == 1:
            if (runner.rank | WARP_SIZE - 1) >= self._block_size:
                self._lack_lane(runner, runner)
            for gone in (each for each in meeting.awaited if each.returned):
                self._lack_lane(runner, gone)
        if not meeting.missing:
            self._complete(meeting)
            return
        for other in meetings.diverging(runner, meeting):
            sites = (other.arrival or arrival).point.site, arrival.point.site
            if self.options.counts(*sites):
                raise Violated(
                    Violation.DIVERGENCE, (other, runner), sites, (other.position, runner.position)
                )

    def _lack_lane(self, waiting: Runner, gone: Runner) -> None:
        """A matrix instruction lacks a lane that has returned or, if the two are one, was never launched."""
        assert waiting.arrival is not None
        site = waiting.arrival.point.site
        if self.options.counts(site, site):
            if self.record is not None:
                self.record.place(gone.position, site)
            raise Violated(
                Violation.DIVERGENCE, (waiting, gone), (site, site), (waiting.position, gone.position)
            )

    def _leave_out(self, runner: Runner, arrival: Arrival) -> NoReturn:
        """A lane is not in its own mask. If that is an input, the search has made it up."""
        site = arrival.point.site
        if site in self._program.facts.given_masks or not self.options.counts(site, site):
            raise Halt(Stop.FOREIGN_MASK, site)
        position = 0 if self.record is None else self.record.arrive(runner, arrival.point, arrival.offer)
        raise Violated(Violation.DIVERGENCE, (runner, runner), (site, site), (position, position))

    def _complete(self, meeting: Meeting) -> None:
        members = meeting.members
        meeting.exchange(self.unknown)
        if meeting.orders_memory:
            self.memory.causality.meet(members)
        if self.record is not None:
            self.record.release(members, meeting.awaited)
        past = 0
        for runner in meeting.awaited:
            past |= runner.past
        for runner in members:
            runner.arrival, runner.past = None, past
        self._wake(members)

    def _on_race(self, earlier: PastAccess, later: PastAccess) -> None:
        sites, culprits = (earlier[2].site, later[2].site), (earlier[3], later[3])
        if earlier[2].is_atomic_with(later[2]) or not self.options.counts(*sites):
            return
        if (
            self.record is None
            or self.options.confirms is None
            or self.options.confirms(self.record, culprits)
        ):
            raise Violated(Violation.RACE, (earlier[1], later[1]), sites, culprits)

    def _check_limits(self) -> None:
        if self.memory.steps > self.options.most_steps:
            raise Exhausted
        if self.memory.steps >= self._next_check:
            self._next_check = min(self.memory.steps + _STEPS_PER_CHECK, self.options.most_steps)
            self.options.budget.check()


def _whole_clusters(blocks: Iterable[int], size: int, launch: Launch) -> dict[int, Iterable[int]]:
    members = {block - block % size + rank for block in blocks for rank in range(size)}
    return {block: range(prod(launch.block)) for block in sorted(members) if block < prod(launch.grid)}
