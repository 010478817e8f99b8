"""Says what a search that found nothing has shown."""

from math import prod

from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Havoc, Unsupported
from cuq_lsp.search.machine.points import Stop
from cuq_lsp.search.machine.program import Trial
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.outcome import Explored, Inconclusive
from cuq_lsp.search.schedules.coverage import Coverage
from cuq_lsp.search.schedules.explorer import MOST_STALE_READS, Explorer
from cuq_lsp.search.schedules.trial_search import TrialSearch

NO_LAUNCH = "no launch was found that satisfies the assumptions"
NO_MEMORY = "the assumptions contradict each other: they give one place in memory two values"
_TOO_LONG = "it may race or diverge here, in a launch that takes more steps than the search follows"
_DOUBTS = (Stop.POISON, Stop.FOREIGN_MASK)


def conclude(
    facts: StaticFacts, search: TrialSearch, must_finish: bool, stale_reads: bool = True
) -> Explored | Inconclusive:
    for stmt in facts.statements:
        if isinstance(stmt, Unsupported):
            return Inconclusive(f"a thread {Stop.UNSUPPORTED.value}", stmt.site)
    explorers = [explorer for explorer in search.explorers if not _lacks_threads(facts, explorer)]
    for explorer in explorers:
        if explorer.trial.suspected is not None and explorer.coverage.cut_short:
            return Inconclusive(_TOO_LONG, explorer.trial.suspected)
        for stop, site in explorer.coverage.stops.items():
            if stop in _DOUBTS:
                return Inconclusive(f"a thread {stop.value}", site)
    coverage = search.coverage
    if not explorers or (must_finish and not coverage.finished):
        return why_nothing_finished(coverage, [explorer.trial for explorer in search.explorers])
    unreached = coverage.unreached(facts)
    if unreached and len(unreached) == len(facts.contested):
        return Inconclusive("no launch that was tried reaches a write", unreached[0].site)
    bound = _bound(facts, [explorer for explorer in explorers if explorer.coverage.executions])
    if stale_reads and facts.has_schedules and not facts.is_asynchronous:
        bound += f", with at most {MOST_STALE_READS} stale reads in each"
    return Explored(bound, tuple(stmt.site for stmt in unreached))


def why_nothing_finished(coverage: Coverage, trials: list[Trial]) -> Inconclusive:
    if not coverage.executions:
        return Inconclusive(NO_LAUNCH)
    is_waiting = set(coverage.stops) <= {Stop.IDLE} and coverage.cut_short < coverage.executions
    if is_waiting and not any(trial.is_whole for trial in trials):
        return Inconclusive("its threads wait for each other, and its grid is too large to run whole")
    for stop in Stop:
        if stop in coverage.stops:
            return Inconclusive(
                f"in every launch that was tried, a thread {stop.value}", coverage.stops[stop]
            )
    if coverage.cut_short == coverage.executions:
        return Inconclusive("no launch that was tried ran to its end within the search's limit")
    return Inconclusive(f"in every launch that was tried, a thread {Stop.IDLE.value}")


def _lacks_threads(facts: StaticFacts, explorer: Explorer) -> bool:
    """A partial warp that uses what its missing threads would have provided is left out of the bound."""
    site = explorer.coverage.stops.get(Stop.POISON)
    is_missing = site is not None and not isinstance(facts.sites.get(site), Havoc)
    return is_missing and prod(explorer.trial.launch.block) % WARP_SIZE != 0


def _bound(facts: StaticFacts, explorers: list[Explorer]) -> str:
    whole = [
        each for each in explorers if each.is_complete and each.coverage.finished and not each.trial.focus
    ]
    others = [each for each in explorers if each not in whole]
    parts = [f"every schedule of {_launches(whole)}"] if whole else []
    if (facts.has_schedules or facts.has_gates) and others:
        schedules = _counted(sum(each.coverage.executions for each in others), "schedule", "schedules")
        parts.append(f"{schedules} of {_launches(others)}")
    elif not whole:
        parts.append(f"parts of {_launches(others)}")
    return f"no violation in {' and '.join(parts)}"


def _launches(explorers: list[Explorer]) -> str:
    launches = [each.trial for each in explorers if not each.trial.focus]
    if not launches:
        return f"a few threads of {_counted(len(explorers), 'launch', 'launches')}"
    sizes = ((trial.blocks, prod(trial.launch.block)) for trial in launches)
    blocks, threads = max(sizes, key=lambda size: (prod(size), size))
    largest = f"{_counted(blocks, 'block', 'blocks')} of {_counted(threads, 'thread', 'threads')}"
    return (
        f"{len(launches)} launches (the largest {largest})" if len(launches) > 1 else f"a launch of {largest}"
    )


def _counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
