"""Decides whether a violation is an error, or a warning that names what it needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from math import prod

from cuq_lsp.kernel.program import Thread
from cuq_lsp.search.codegen import Detail
from cuq_lsp.search.explorer import Hit, replay
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.hunt import Allowance, Hunt
from cuq_lsp.search.machine import Rules
from cuq_lsp.search.outcome import Condition, Found, Hint, Need
from cuq_lsp.search.program import Program, Trial, launched
from cuq_lsp.search.record import Record
from cuq_lsp.search.remedies import Remedies, Remedy
from cuq_lsp.search.requirements import Requirements
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.trials import RISING, Trials
from cuq_lsp.search.witness import Act, Event, Witness

_UNDER_A_REMEDY = Allowance(20, first_look=70_000, per_execution=40_000, schedules=10_000, stale_reads=3_000)
_UNLIKE_WRITES = Allowance(trials=8, first_look=30_000, per_execution=30_000)
_STEPS_FOR_REMEDIES = 600_000
_RLIMIT = 100_000
_SMALL = 16
_LARGEST_ARGUMENT = 2**24


@dataclass(frozen=True)
class Classifier:
    program: Program
    trials: Trials
    requirements: Requirements
    rules: Rules

    def classify(self, hit: Hit, look_further: bool = True) -> Found | None:
        """Prefers a violation that needs nothing, if one turns up. None if the hit does not replay."""
        hit = shrink(hit, self.program, self.trials, self.requirements, self.rules)
        witness = replay(self.program, hit, self.rules.only(hit.sites))
        if witness is None:
            return None
        condition, other = self._remedy(hit, witness)
        if condition is None and _writes_one_value(*(witness.events[at] for at in witness.culprits)):
            other = self._unlike_writes(hit)
            if other is not None and set(other.sites) == set(hit.sites):
                return self._with_unlike_writes(other) or Found(witness)
            condition = Condition(Need.SAME_VALUE)
        if other is not None and look_further:
            better = self.classify(other, look_further=False)
            if better is not None and better.condition is None:
                return better
        return Found(witness, condition)

    def _remedy(self, hit: Hit, witness: Witness) -> tuple[Condition | None, Hit | None]:
        """What the hit needs, and another violation that is there even without that."""
        partial: list[tuple[Remedy, Hit]] = []
        left = _STEPS_FOR_REMEDIES
        for remedy in Remedies(witness, self.program.facts, self.trials, self.requirements):
            hunt = Hunt(self.program, self.rules)
            other = self._hunt_under(remedy, hit, hunt)
            if other is None and self._is_telling(remedy, hit, hunt):
                return remedy.condition, None
            if other is not None and set(other.sites) != set(hit.sites):
                partial.append((remedy, other))
            if (left := left - hunt.steps) <= 0:
                break
        for remedy, other in partial[:3]:
            hunt = Hunt(self.program, self.rules.only(hit.sites))
            if self._hunt_under(remedy, hit, hunt) is None and self._is_telling(remedy, hit, hunt):
                return remedy.condition, other
        return None, None

    def _hunt_under(self, remedy: Remedy, hit: Hit, hunt: Hunt) -> Hit | None:
        requirements = self.requirements.plus(*remedy.requires)
        natural = self.trials.natural(requirements, remedy.patterns)
        other = hunt.run(chain(_near(hit.trial, remedy, requirements), natural), _UNDER_A_REMEDY)
        if other is None and remedy.requires and self._is_far(hit) and self._is_telling(remedy, hit, hunt):
            return hunt.run(self._solved(hit, requirements), _UNDER_A_REMEDY)
        return other

    def _is_far(self, hit: Hit) -> bool:
        """Whether small natural launches might miss the violation once a remedy has moved it."""
        launch = hit.trial.launch
        sizes = [launch.arguments[at] for at in self.trials.sizing_arguments]
        return not self.program.facts.has_schedules and max(*launch.block, *launch.grid, *sizes) > _SMALL

    def _solved(self, hit: Hit, requirements: Requirements) -> Iterator[Trial]:
        from cuq_lsp.search.solver import Solver  # z3 is slow to import

        solver = Solver(self.program.facts, requirements, self.rules.budget, _RLIMIT)
        for hint in filter(self._is_ordinary, solver.suspects([hit.sites])):
            yield from hinted(hint, self.program, self.trials, requirements, self.rules)

    def _is_ordinary(self, hint: Hint) -> bool:
        """A zero or a huge argument would need a remedy of its own."""
        return all(0 < hint.launch.arguments[at] <= _LARGEST_ARGUMENT for at in self.trials.sizing_arguments)

    def _is_telling(self, remedy: Remedy, hit: Hit, hunt: Hunt) -> bool:
        """A remedy that works by leaving the threads nothing to do is none."""
        coverage, bits = hunt.coverage, self.program.facts.site_bits
        first, second = (bits[site] for site in hit.sites)
        if not coverage.finished:
            return False
        if remedy.condition.need is Need.LAUNCH:
            return bool(coverage.reached & (first | second))
        return coverage.has_pair(first, second)

    def _unlike_writes(self, hit: Hit) -> Hit | None:
        """A race that is not between two writes of one value, with different data in every cell."""
        every_buffer = dict.fromkeys(
            set(range(len(self.program.units))) - self.program.facts.synchronising, RISING
        )
        trials = chain([hit.trial], self.trials.natural(self.requirements))
        varied = (Trial(each.launch, {**every_buffer, **each.patterns}, each.focus) for each in trials)
        return Hunt(self.program, self._unlike_rules).run(varied, _UNLIKE_WRITES)

    def _with_unlike_writes(self, hit: Hit) -> Found | None:
        rules = self._unlike_rules
        witness = replay(
            self.program,
            shrink(hit, self.program, self.trials, self.requirements, rules),
            rules.only(hit.sites),
        )
        return None if witness is None else Found(witness)

    @property
    def _unlike_rules(self) -> Rules:
        earlier = self.rules.confirms

        def confirms(record: Record, culprits: tuple[int, int]) -> bool:
            alike = _writes_one_value(*(record.events[at] for at in culprits))
            return not alike and (earlier is None or earlier(record, culprits))

        return replace(self.rules, detail=Detail.EXACT, confirms=confirms)


def _near(trial: Trial, remedy: Remedy, requirements: Requirements) -> Iterator[Trial]:
    """The trial that showed the violation, changed no more than the remedy demands."""
    launch = requirements.fit(replace(trial.launch, memory=()) if remedy.patterns else trial.launch)
    if launch is None:
        return
    for patterns in remedy.patterns or [trial.patterns]:
        yield Trial(launch, patterns, launched(trial.focus, launch))
    # Smaller blocks cure nothing if it takes more of them to show the same race.
    sizes = zip(trial.launch.grid, trial.launch.block, launch.block, strict=True)
    x, y, z = (-(-blocks * before // after) for blocks, before, after in sizes)
    if prod(launch.block) < prod(trial.launch.block) and (
        wider := requirements.fit(replace(launch, grid=(x, y, z)))
    ):
        indices = (thread.block * prod(trial.launch.block) + thread.rank for thread in trial.focus)
        focus = tuple(Thread(*divmod(index, prod(wider.block))) for index in indices)
        yield Trial(wider, trial.patterns, launched(focus, wider))


def _writes_one_value(first: Event, second: Event) -> bool:
    return first.act is second.act is Act.STORE and (first.offset, first.written) == (
        second.offset,
        second.written,
    )
