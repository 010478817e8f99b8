"""Decides whether a violation is an error, or a warning that names what it needs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from math import prod

from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Havoc, Store
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.machine.codegen import Detail
from cuq_lsp.search.machine.contents import RISING
from cuq_lsp.search.machine.facts import Facts
from cuq_lsp.search.machine.program import Trial, launched
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.outcome import Condition, Found, Need
from cuq_lsp.search.quarry import Quarry
from cuq_lsp.search.remedies import Remedies, Remedy
from cuq_lsp.search.schedules.explorer import Hit, replay
from cuq_lsp.search.schedules.hunt import Allowance, Hunt
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.witness import Act, Event, Witness

_UNDER_A_REMEDY = Allowance(20, first_look=70_000, per_execution=40_000, schedules=10_000, stale_reads=3_000)
_UNLIKE_WRITES = Allowance(8, first_look=40_000, per_execution=60_000)
_STEPS_FOR_REMEDIES = 600_000
_MOST_PARTIAL_REMEDIES = 3
_RLIMIT = 100_000
_SMALL = 16
_LARGEST_ARGUMENT = 2**24


def classify(quarry: Quarry, hit: Hit, look_further: bool = True) -> Found | None:
    """Prefers a violation that needs nothing, if one turns up. None if the hit does not replay."""
    hit, witness = _shrunk(quarry, hit)
    if witness is None:
        return None
    condition, other = _remedy(quarry, hit, witness)
    if condition is None and _writes_one_value(quarry.facts, witness):
        unlike = _without_alike_writes(quarry)
        other = unlike.hunt().run(_with_distinct_data(quarry, hit.trial), _UNLIKE_WRITES)
        if other is not None and _same_sites(other, hit):
            return Found(_shrunk(unlike, other)[1] or witness)
        condition = Condition(Need.SAME_VALUE)
    if other is not None and look_further:
        better = classify(quarry, other, look_further=False)
        if better is not None and better.condition is None:
            return better
    return Found(witness, condition)


def _shrunk(quarry: Quarry, hit: Hit) -> tuple[Hit, Witness | None]:
    quarry = quarry.only(hit.sites)
    hit = shrink(quarry, hit)
    return hit, replay(quarry.program, hit, quarry.rules)


def _remedy(quarry: Quarry, hit: Hit, witness: Witness) -> tuple[Condition | None, Hit | None]:
    """What the hit needs, and another violation that is there even without that."""
    partial: list[tuple[Remedy, Hit]] = []
    left = _STEPS_FOR_REMEDIES
    for remedy in Remedies(quarry, witness):
        attempt = _Attempt(quarry, remedy, hit)
        if attempt.cures:
            return remedy.condition, None
        if attempt.found is not None and not _same_sites(attempt.found, hit):
            partial.append((remedy, attempt.found))
        if (left := left - attempt.steps) <= 0:
            break
    for remedy, other in partial[:_MOST_PARTIAL_REMEDIES]:
        if _Attempt(quarry.only(hit.sites), remedy, hit).cures:
            return remedy.condition, other
    return None, None


class _Attempt:
    """A search under one remedy."""

    def __init__(self, quarry: Quarry, remedy: Remedy, hit: Hit) -> None:
        self._quarry = quarry = quarry.under(*remedy.requires)
        self._remedy = remedy
        self._hit = hit
        hunt = quarry.hunt()
        self.found = hunt.run(chain(self._near(), quarry.trials.natural(remedy.fillings)), _UNDER_A_REMEDY)
        has_work = self.found is None and self._leaves_work(hunt)
        if has_work and remedy.requires and self._is_far():
            self.found = hunt.run(self._solved(), _UNDER_A_REMEDY)
        self.cures = has_work and self.found is None
        self.steps = hunt.steps

    def _near(self) -> Iterator[Trial]:
        """The trial that showed the violation, changed no more than the remedy demands."""
        trial, fillings, fit = self._hit.trial, self._remedy.fillings, self._quarry.requirements.fit
        launch = fit(replace(trial.launch, memory=()) if fillings else trial.launch)
        if launch is None:
            return
        for filling in fillings or [trial.patterns]:
            yield Trial(launch, filling, launched(trial.focus, launch))
        # Smaller blocks cure nothing if it merely takes more of them to show the same race.
        sizes = zip(trial.launch.grid, trial.launch.block, launch.block, strict=True)
        x, y, z = (-(-blocks * before // after) for blocks, before, after in sizes)
        wider = fit(replace(launch, grid=(x, y, z)))
        if wider is not None and prod(wider.block) < prod(trial.launch.block):
            indices = (thread.block * prod(trial.launch.block) + thread.rank for thread in trial.focus)
            focus = tuple(Thread(*divmod(index, prod(wider.block))) for index in indices)
            yield Trial(wider, trial.patterns, launched(focus, wider))

    def _leaves_work(self, hunt: Hunt) -> bool:
        """A remedy that works by leaving the threads nothing to do is none."""
        coverage = hunt.coverage
        first, second = (self._quarry.facts.site_bits[site] for site in self._hit.sites)
        if self._remedy.condition.need is Need.LAUNCH:
            return bool(coverage.finished and coverage.reached & (first | second))
        return bool(coverage.finished) and coverage.has_pair(first, second)

    def _is_far(self) -> bool:
        """Whether small natural launches might miss the violation once the remedy has moved it."""
        launch = self._hit.trial.launch
        sizes = [launch.arguments[index] for index in self._quarry.inputs.sizes]
        return not self._quarry.facts.has_schedules and max(*launch.block, *launch.grid, *sizes) > _SMALL

    def _solved(self) -> Iterator[Trial]:
        """A zero or a huge argument would need a remedy of its own."""
        ordinary = (
            hint
            for hint in self._quarry.solver(_RLIMIT).suspects([self._hit.sites])
            if all(
                0 < hint.launch.arguments[index] <= _LARGEST_ARGUMENT for index in self._quarry.inputs.sizes
            )
        )
        return hinted(self._quarry, ordinary)


def _writes_one_value(facts: Facts, witness: Witness) -> bool:
    """Values that a `Havoc` made only look alike."""
    first, second = (witness.events[position] for position in witness.culprits)
    stores = (facts.sites[event.site] for event in (first, second))
    sources = facts.flow.behind(*(stmt.value for stmt in stores if isinstance(stmt, Store)))
    is_guessed = any(isinstance(stmt, Havoc) and stmt.target in sources for stmt in facts.statements)
    return _are_alike_writes(first, second) and not is_guessed


def _without_alike_writes(quarry: Quarry) -> Quarry:
    earlier = quarry.rules.confirms

    def confirms(record: Record, culprits: tuple[int, int]) -> bool:
        alike = _are_alike_writes(*(record.events[position] for position in culprits))
        return not alike and (earlier is None or earlier(record, culprits))

    return replace(quarry, rules=replace(quarry.rules, detail=Detail.EXACT, confirms=confirms))


def _with_distinct_data(quarry: Quarry, first: Trial) -> Iterator[Trial]:
    facts = quarry.facts
    data = {buffer: RISING for buffer in range(len(facts.uses)) if buffer not in facts.flags}
    yield replace(first, launch=replace(first.launch, memory=()), patterns=data)
    for trial in chain([first], quarry.trials.natural()):
        yield replace(trial, patterns={**data, **trial.patterns})


def _are_alike_writes(first: Event, second: Event) -> bool:
    return (
        first.act is second.act is Act.STORE
        and first.offset == second.offset
        and first.written == second.written
    )


def _same_sites(one: Hit, other: Hit) -> bool:
    return set(one.sites) == set(other.sites)
