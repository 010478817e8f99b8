"""Explores the schedules and stale reads of one trial.

A few fixed schedules come first. Each execution then suggests variations of itself, as in dynamic
partial-order reduction (Flanagan and Godefroid, POPL 2005), and one is run unless an earlier
execution already began that way. The kinds of variation tried least go first, so that a search that
runs out of steps has still looked at each.
"""

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count

from cuq_lsp.kernel.program import Thread
from cuq_lsp.search.machine.codegen import Detail
from cuq_lsp.search.machine.points import Stop
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.schedules.coverage import Coverage
from cuq_lsp.search.schedules.schedule import DefaultPolicy, Execution, Schedule, execute
from cuq_lsp.search.schedules.trace import Choice, ScheduleTrace, Variation
from cuq_lsp.search.witness import Violation, Witness

MOST_STALE_READS = 2
_MOST_MOVABLE = 8  # with more threads than this, only representatives change places

_FORWARDS = DefaultPolicy()
_BACKWARDS = DefaultPolicy(backwards=True)
_STAGGERED = DefaultPolicy(staggered=True)
# Skipping spins ends some waiting threads, so these two let every thread run to its end.
_ALTERNATING = DefaultPolicy(alternating=True, skips_spins=False)
_BACKWARDS_SPINNING = DefaultPolicy(backwards=True, skips_spins=False)
_PATIENT = (DefaultPolicy(backwards=True, patient=True), DefaultPolicy(patient=True))


@dataclass(frozen=True)
class Hit:
    """How to bring a violation about again."""

    trial: Trial
    schedule: Schedule
    violation: Violation
    sites: tuple[int, int]
    threads: tuple[Thread, Thread]
    steps: int  # what it took to find in this trial

    @property
    def is_stale(self) -> bool:
        return any(choice.lag for choice in self.schedule.prefix)


def replay(program: Program, hit: Hit, options: RunOptions) -> Witness | None:
    execution = execute(program, hit.trial, replace(options, detail=Detail.EXACT), hit.schedule)
    witness = execution.witness(hit.trial.launch)
    execution.machine.discard()
    return witness


class Explorer:
    def __init__(self, program: Program, trial: Trial, options: RunOptions) -> None:
        self.trial = trial
        self.steps = 0
        self.coverage = Coverage()
        self.first_to_reach: list[tuple[int, Schedule]] = []  # a bit for each site that was new
        self._program = program
        self._options = options
        self._policies = [_FORWARDS, _BACKWARDS, _ALTERNATING] if program.facts.has_schedules else [_FORWARDS]
        if program.facts.has_gates and not program.facts.has_schedules:
            self._policies.append(_BACKWARDS)  # each role gets to run as far ahead as it can
        if program.facts.has_gates:
            self._policies.append(_STAGGERED)
        self._next_policy = 0
        self._gaps = program.facts.has_gates  # some schedule was left out or cut short
        self._pending: dict[bool, list[tuple[int, int, Variation]]] = {False: [], True: []}  # by staleness
        self._kinds: Counter[object] = Counter()
        self._serial = count()
        self._containing: dict[int, int] = {}  # by the key of a step, a bit for each execution that has it
        self._refused: set[int] = set()  # attempts that were failed spins

    def has_more(self, stale: bool) -> bool:
        return bool(self._pending[stale]) or (not stale and self._next_policy < len(self._policies))

    @property
    def is_complete(self) -> bool:
        return not (self._gaps or self.has_more(False) or self.has_more(True))

    def advance(self, steps: int, most_per_execution: int, stale: bool = False) -> Hit | None:
        """Starts executions until it has spent about this many more steps."""
        limit = self.steps + steps
        options = replace(self._options, most_steps=most_per_execution)
        while self.steps < limit and self.has_more(stale):
            if not stale and self._next_policy < len(self._policies):
                self._next_policy += 1
                hit = self._run(Schedule(self._policies[self._next_policy - 1]), options)
            else:
                hit = self._vary(heapq.heappop(self._pending[stale])[2], options)
            if hit is not None:
                return hit
        return None

    def follow(self, schedule: Schedule, most_steps: int) -> Hit | None:
        return self._run(schedule, replace(self._options, most_steps=most_steps))

    def _vary(self, variation: Variation, options: RunOptions) -> Hit | None:
        self.steps += 5 + len(variation.steps) // 4
        prefix = variation.prefix()
        covering = -1
        for step in reversed(prefix):
            covering &= self._containing.get(step.key, 0)
            if not covering:
                break
        if covering or (attempt := variation.attempt()) in self._refused:
            return None
        choices = tuple([Choice(step.name[0], step.lag) for step in prefix])
        return self._run(Schedule(_FORWARDS, choices), options, attempt)

    def _run(self, schedule: Schedule, options: RunOptions, attempt: int | None = None) -> Hit | None:
        execution = execute(self._program, self.trial, options, schedule)
        hit = self._take(execution, schedule, attempt)
        execution.machine.discard()
        return hit

    def _take(self, execution: Execution, schedule: Schedule, attempt: int | None) -> Hit | None:
        self.steps += execution.machine.memory.steps
        if (violated := execution.violated) is not None:
            return Hit(self.trial, schedule, violated.violation, violated.sites, violated.threads, self.steps)
        if not execution.feasible:
            if attempt is not None and len(execution.trace.steps) == len(schedule.prefix) - 1:
                self._refused.add(attempt)
            return None
        before = self.coverage.reached
        self.coverage.add(execution)
        if new := self.coverage.reached & ~before:
            self.first_to_reach.append((new, schedule))
        if schedule.policy in (_FORWARDS, _BACKWARDS):
            self._learn(execution)
        return None

    def _learn(self, execution: Execution) -> None:
        stops = {runner.halt.stop for runner in execution.machine.runners if runner.halt}
        self._gaps |= execution.cut_short or execution.stalled or Stop.LONG_LOOP in stops
        if not self._program.facts.has_schedules:
            return
        wanted = [
            *([_BACKWARDS_SPINNING] if Stop.IDLE in stops else []),
            *(_PATIENT if any(self._program.facts.carried.values()) and not self._options.hangs else ()),
        ]
        self._policies += [policy for policy in wanted if policy not in self._policies]
        self._suggest(execution.trace)

    def _suggest(self, trace: ScheduleTrace) -> None:
        for step in trace.steps:
            self._containing[step.key] = self._containing.get(step.key, 0) | 1 << self.coverage.executions
        movable = trace.representatives(_MOST_MOVABLE)
        self._gaps |= trace.is_long or len(movable) < trace.threads()
        stale_pasts = [step.past for step in trace.steps if step.lag]
        for variation in trace.variations(movable):
            self.steps += 3
            stale = bool(variation.moved.lag) + sum([not past >> variation.cut & 1 for past in stale_pasts])
            if stale <= MOST_STALE_READS:
                kind = _kind(variation)
                self._kinds[kind] += 1
                heapq.heappush(self._pending[stale > 0], (self._kinds[kind], next(self._serial), variation))


def _kind(variation: Variation) -> object:
    moved = variation.moved
    if moved.lag:
        return moved.site, moved.lag
    passed = variation.steps[variation.cut]
    return moved.site, passed.site, moved.block, passed.block
