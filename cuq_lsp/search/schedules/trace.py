"""The scheduled steps of one execution, and which of them depend on which.

Two steps depend on each other if they access one location and either writes it; all `fence.sc`
operations count as writes of one location. Executions that differ only in the order of independent
steps have the same events, the same causality order and so the same races.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cuq_lsp.search.machine.runner import PendingOperation, Runner

_MOST_STEPS = 2_000  # later ones are not moved
_FARTHEST = 40  # how many steps at its location one may be moved past

_Location = tuple[int, int, int] | None  # buffer, block (or -1 for all) and offset
_Name = tuple[int, int]  # a runner's index, and how many steps it has taken


class Choice(NamedTuple):
    runner: int
    lag: int = 0


class ScheduledStep(NamedTuple):
    name: _Name
    lag: int
    site: int
    block: int
    location: _Location
    writes: bool
    found: int  # the latest value at the location just before
    older: tuple[int, ...]  # the stale values that a load could have read instead
    repeats: bool  # it polls again and finds nothing new
    own_past: int  # a bit for each step that its thread depended on beforehand
    past: int = 0  # the same afterwards, with its own
    key: int = 0  # equal in two executions if it has the same place among the steps at its location


@dataclass
class _History:
    """Of one location."""

    write: ScheduledStep | None = None
    reads: list[ScheduledStep] = field(default_factory=list)  # since that write

    def place(self, step: ScheduledStep, position: int) -> ScheduledStep:
        before = [*([self.write] if self.write else []), *(self.reads if step.writes else ())]
        past = step.own_past | 1 << position
        for earlier in before:
            past |= earlier.past
        key = hash((step.name, step.lag, frozenset([earlier.name for earlier in before])))
        return ScheduledStep._make((*step[:-2], past, key))  # `_replace` takes three times as long

    def add(self, step: ScheduledStep) -> None:
        if step.writes:
            self.write, self.reads = step, []
        else:
            self.reads.append(step)


class Variation(NamedTuple):
    """An execution's steps without those that depend on the one at `cut`, and then `moved`."""

    steps: list[ScheduledStep]
    cut: int
    moved: ScheduledStep

    def prefix(self) -> list[ScheduledStep]:
        kept = [step for step in self.steps if not step.past >> self.cut & 1]
        history = _History()
        for step in kept:
            if step.location == self.moved.location:
                history.add(step)
        return [*kept, history.place(self.moved, len(self.steps))]

    def attempt(self) -> int:
        """Equal for two variations if the moved step's thread is in the same state and reads the same."""
        moved = self.moved
        past = frozenset([step.key for at, step in enumerate(self.steps) if moved.own_past >> at & 1])
        return hash((moved.name, moved.found, past))


class ScheduleTrace:
    def __init__(self) -> None:
        self.steps: list[ScheduledStep] = []
        self.blocked: list[ScheduledStep] = []  # those that threads still waited to take at the end
        self._taken: Counter[int] = Counter()
        self._histories: dict[_Location, _History] = defaultdict(_History)

    def propose(
        self, runner: Runner, operation: PendingOperation, lag: int, values: Sequence[int], repeats: bool
    ) -> ScheduledStep:
        """The step that a thread is about to take. `values` are what it could read, latest first."""
        point = operation.point
        owner = -1 if runner.places and runner.places[point.buffer].contents else runner.block
        location = (point.buffer, owner, operation.offset) if operation.cells else None
        name = runner.index, self._taken[runner.index]
        found, *older = values
        step = ScheduledStep(
            name,
            lag,
            point.site,
            runner.block,
            location,
            point.writes,
            found,
            tuple(older),
            repeats,
            runner.past,
        )
        return self._histories[location].place(step, len(self.steps))

    def take(self, step: ScheduledStep) -> None:
        self.steps.append(step)
        self._taken[step.name[0]] += 1
        self._histories[step.location].add(step)

    def representatives(self, most: int) -> set[int]:
        """Every thread that has steps or, if they are many, a few of each kind from each block."""
        sites: dict[tuple[int, int], set[int]] = defaultdict(set)
        for step in (*self.steps, *self.blocked):
            sites[step.block, step.name[0]].add(step.site)
        if len(sites) <= most:
            return {runner for _, runner in sites}
        kinds = defaultdict(list)
        for (block, runner), reached in sorted(sites.items()):
            kinds[block, frozenset(reached)].append(runner)
        return {runner for alike in kinds.values() for runner in (*alike[:2], alike[-1])}

    @property
    def is_long(self) -> bool:
        """Whether it has more variations than are worth listing."""
        crowds = Counter(step.location for step in self.steps)
        return len(self.steps) > _MOST_STEPS or max(crowds.values(), default=0) > _FARTHEST

    def threads(self) -> int:
        return len({step.name[0] for step in (*self.steps, *self.blocked)})

    def variations(self, movable: set[int]) -> Iterator[Variation]:
        """Moves each step before each earlier one that it conflicts with, and lets loads go stale."""
        earlier: dict[_Location, list[int]] = defaultdict(list)
        writes: dict[_Location, list[int]] = defaultdict(list)
        end = len(self.steps)
        blocked = () if end > _MOST_STEPS else ((end, step) for step in self.blocked)
        for position, step in (*enumerate(self.steps[:_MOST_STEPS]), *blocked):
            if step.name[0] in movable and not step.repeats:
                yield from self._reversals(step, earlier[step.location])
                yield from self._stale_reads(step, position, writes[step.location])
            if position < end and step.name[0] in movable:
                earlier[step.location].append(position)
            if position < end and step.writes:
                writes[step.location].append(position)

    def _reversals(self, step: ScheduledStep, earlier: list[int]) -> Iterator[Variation]:
        passed_write = False
        for position in earlier[: -1 - _FARTHEST : -1]:
            other = self.steps[position]
            if not step.own_past >> position & 1 and (other.writes or (step.writes and not passed_write)):
                yield Variation(self.steps, position, step._replace(lag=0, found=other.found))
            passed_write |= other.writes

    def _stale_reads(self, step: ScheduledStep, position: int, writes: list[int]) -> Iterator[Variation]:
        """Unless the load depends on the write that it overlooks, a reversal gives the same execution."""
        for lag, (value, overlooked) in enumerate(zip(step.older, reversed(writes), strict=False), 1):
            if lag != step.lag and step.own_past >> overlooked & 1:
                yield Variation(self.steps, position, step._replace(lag=lag, found=value))
