"""Runs one execution: some given steps, and then the rest under a fixed policy."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace
from typing import NamedTuple

from cuq_lsp.kernel.program import WARP_SIZE, Launch
from cuq_lsp.search.machine.cells import Misaligned, gather
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.runner import PendingOperation, Runner
from cuq_lsp.search.machine.threads import Exhausted, Machine, RunOptions, Violated
from cuq_lsp.search.schedules.trace import Choice, ScheduledStep, ScheduleTrace
from cuq_lsp.search.witness import Event, Witness

MOST_LAG = 3
_LONGEST_TURN = 48
_PATIENCE = 48  # rounds in which every thread polls and finds nothing new


class DefaultPolicy(NamedTuple):
    backwards: bool = False  # the last thread first
    alternating: bool = False  # threads take turns, rather than each running until it has to wait
    skips_spins: bool = True
    patient: bool = False  # the first thread that would give way does not: it may time out, or run far ahead
    # At gates, every other warp comes first, and no thread runs on past a phase that it has completed.
    staggered: bool = False


class Schedule(NamedTuple):
    policy: DefaultPolicy = DefaultPolicy()
    prefix: tuple[Choice, ...] = ()


@dataclass
class Execution:
    machine: Machine
    trace: ScheduleTrace
    violated: Violated | None = None
    feasible: bool = True  # every step of the prefix could be taken
    cut_short: bool = False  # it ran out of steps
    stalled: bool = False  # some threads kept polling in vain

    @property
    def events(self) -> tuple[Event, ...]:
        """There are none unless the machine ran the kernel exactly."""
        return () if self.machine.record is None else tuple(self.machine.record.events)

    def witness(self, launch: Launch) -> Witness | None:
        if self.violated is None or self.machine.record is None:
            return None
        if self.machine.cycles and (standstill := self.machine.cycles.standstill()):
            return self.machine.record.hang(launch, standstill)
        return self.machine.record.witness(self.violated.violation, launch, self.violated.culprits)


def execute(program: Program, trial: Trial, options: RunOptions, schedule: Schedule) -> Execution:
    while True:
        options = replace(
            options, skips_spins=schedule.policy.skips_spins, gives_way=schedule.policy.staggered
        )
        machine = (options.machine or Machine)(program, trial, options)
        execution = Execution(machine, ScheduleTrace())
        try:
            _Scheduler(execution, schedule.policy).run(schedule.prefix)
        except Violated as violated:
            execution.violated = violated.with_traceback(None)
        except Exhausted:
            execution.cut_short = True
        except Misaligned as misaligned:
            program.units[misaligned.buffer] = 1
            continue
        return execution


class _Scheduler:
    def __init__(self, execution: Execution, policy: DefaultPolicy) -> None:
        self._execution = execution
        self._machine = execution.machine
        self._policy = policy
        self._queue: deque[Runner] = deque()
        self._resting: list[Runner] = []
        self._failed: dict[int, set[int]] = defaultdict(set)  # by runner, values that its spin rejected
        # By runner and then site, the offset and value that it polled since it last changed an atomic.
        self._polled: dict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        self._turn: tuple[Runner | None, int] = None, 0  # who took the last steps, and how many
        self._stubborn: Runner | None = None

    def run(self, prefix: tuple[Choice, ...]) -> None:
        machine = self._machine
        order = machine.runners[::-1] if self._policy.backwards else machine.runners
        if self._policy.staggered:
            order = sorted(order, key=lambda runner: runner.rank // WARP_SIZE % 2)
        machine.start(order)
        if not all(self._step(machine.runners[runner], lag) for runner, lag in prefix):
            self._execution.feasible = False
            return
        latest = [machine.runners[runner] for runner, _ in prefix[-1:]]
        machine.poised = [runner for runner in dict.fromkeys([*latest, *order]) if runner.operation]
        self._finish()
        machine.stop_if_hung()
        waiting = ((runner, runner.operation) for runner in self._resting if runner.operation)
        self._execution.trace.blocked = [self._propose(runner, operation, 0) for runner, operation in waiting]

    def _finish(self) -> None:
        memory = self._machine.memory
        changes, rounds = memory.changes, 0
        while polling := self._run_until_all_wait():
            self._machine.stop_if_hung()
            changes, rounds = memory.changes, rounds + 1 if changes == memory.changes else 1
            if rounds > _PATIENCE:
                self._execution.stalled = True
                return
            self._resting = [runner for runner in self._resting if self._is_blocked(runner)]
            for runner in polling:
                self._step(runner, 0)

    def _run_until_all_wait(self) -> list[Runner]:
        """Gives the threads that could go on, but would only read again what they read before."""
        queue, poised = self._queue, self._machine.poised
        while True:
            if self._policy.alternating:
                queue.extend(poised)
            else:
                queue.extendleft(reversed(poised))
            poised.clear()
            if not queue and not self._wake():
                return [runner for runner in self._resting if not self._is_blocked(runner)]
            runner = queue.popleft()
            if self._waits(runner):
                self._resting.append(runner)
            elif self._has_had_its_turn(runner):
                self._wake()
                queue.append(runner)
            else:
                self._step(runner, 0)

    def _wake(self) -> bool:
        self._machine.memory.steps += len(self._resting)
        resting, self._resting = self._resting, []
        for runner in resting:
            (self._resting if self._waits(runner) else self._queue).append(runner)
        return bool(self._queue)

    def _waits(self, runner: Runner) -> bool:
        if self._is_blocked(runner):
            return True
        repeats = runner.operation is not None and self._repeats(runner, runner.operation)
        return repeats and self._gives_way(runner)

    def _has_had_its_turn(self, runner: Runner) -> bool:
        """A thread that changes atomics as it waits never looks idle, but it does no other work."""
        last, steps = self._turn
        if last is runner and steps == _LONGEST_TURN and self._gives_way(runner):
            self._turn = None, 0
            return True
        self._turn = runner, steps + 1 if last is runner else 1
        return False

    def _gives_way(self, runner: Runner) -> bool:
        if self._policy.patient and self._stubborn is None:
            self._stubborn = runner
        return runner is not self._stubborn

    def _is_blocked(self, runner: Runner) -> bool:
        failed = self._failed.get(runner.index)
        return failed is not None and runner.operation is not None and _latest(runner.operation) in failed

    def _repeats(self, runner: Runner, operation: PendingOperation) -> bool:
        polled = self._polled[runner.index].get(operation.point.site)
        return polled is not None and polled == (operation.offset, _latest(operation))

    def _propose(self, runner: Runner, operation: PendingOperation, lag: int) -> ScheduledStep:
        if operation.point.writes:
            values = [_latest(operation)]
        else:
            values = [
                shadow(found.value) for found in self._machine.memory.readable(runner, operation, MOST_LAG)
            ]
        return self._execution.trace.propose(runner, operation, lag, values, self._repeats(runner, operation))

    def _step(self, runner: Runner, lag: int) -> bool:
        """False if the thread cannot take the step, or it was a failed spin."""
        operation = runner.operation
        if operation is None:
            return False
        step = self._propose(runner, operation, lag)
        if lag > len(step.older):
            return False
        self._machine.memory.steps += 8
        runner.past = step.past
        effects = runner.effects
        self._machine.step(runner, lag)
        if runner.spun:
            runner.past = step.own_past
            self._failed[runner.index].add(step.found)
            return False
        self._failed.pop(runner.index, None)
        self._execution.trace.take(step)
        changed = _latest(operation) != step.found
        if runner.effects > effects + changed:
            self._turn = None, 0
        if changed:
            self._polled[runner.index].clear()
        elif operation.point.reads and not lag:
            self._polled[runner.index][step.site] = operation.offset, step.found
        return True


def _latest(operation: PendingOperation) -> int:
    return shadow(gather(operation.cells, operation.point.width)) if operation.cells else 0
