"""Says what a search that found nothing has shown."""

from math import prod

from cuq_lsp.kernel.program import WARP_SIZE, Launch
from cuq_lsp.kernel.stmt import Meet, Unsupported
from cuq_lsp.search.coverage import Coverage
from cuq_lsp.search.explorer import MOST_STALE_READS, Explorer
from cuq_lsp.search.facts import Facts
from cuq_lsp.search.hunt import Hunt
from cuq_lsp.search.outcome import Explored, Inconclusive
from cuq_lsp.search.program import MOST_BLOCKS
from cuq_lsp.search.runner import Stop

NO_LAUNCH = "no launch was found that satisfies the assumptions"
_DOUBTS = (Stop.POISON, Stop.FOREIGN_MASK)


def conclude(facts: Facts, hunt: Hunt, must_finish: bool) -> Explored | Inconclusive:
    for stmt in facts.statements:
        if isinstance(stmt, Unsupported):
            return Inconclusive(f"a thread {Stop.UNSUPPORTED.value}", stmt.site)
    explorers = [explorer for explorer in hunt.explorers if not _lacks_lanes(facts, explorer)]
    for explorer in explorers:
        for stop, site in explorer.coverage.stops.items():
            if stop in _DOUBTS:
                return Inconclusive(f"a thread {stop.value}", site)
    coverage = hunt.coverage
    if not explorers or (must_finish and not coverage.finished):
        return why_nothing_finished(coverage)
    unreached = [stmt for stmt in facts.contested if not coverage.reached & facts.site_bits[stmt.site]]
    if unreached and len(unreached) == len(facts.contested):
        return Inconclusive("no launch that was tried reaches a write", unreached[0].site)
    bound = _bound(facts, [explorer for explorer in explorers if explorer.coverage.executions])
    return Explored(
        f"{bound}; {_counted(len(unreached), 'access', 'accesses')} never ran" if unreached else bound
    )


def why_nothing_finished(coverage: Coverage) -> Inconclusive:
    if not coverage.executions:
        return Inconclusive(NO_LAUNCH)
    for stop in Stop:
        if stop in coverage.stops:
            return Inconclusive(
                f"in every launch that was tried, a thread {stop.value}", coverage.stops[stop]
            )
    if coverage.cut_short == coverage.executions:
        return Inconclusive("no launch that was tried ran to its end within the search's limit")
    return Inconclusive(f"in every launch that was tried, a thread {Stop.IDLE.value}")


def _lacks_lanes(facts: Facts, explorer: Explorer) -> bool:
    """A partial warp that shuffles from missing lanes tells nothing, and is left out of the bound."""
    site = explorer.coverage.stops.get(Stop.POISON)
    is_shuffle = site is not None and isinstance(facts.sites.get(site), Meet)
    return is_shuffle and prod(explorer.trial.launch.block) % WARP_SIZE != 0


def _bound(facts: Facts, explorers: list[Explorer]) -> str:
    whole = [
        explorer
        for explorer in explorers
        if explorer.is_complete and explorer.coverage.finished and not explorer.trial.focus
    ]
    if not facts.has_schedules:
        ran = whole or explorers
        return f"no violation in {_counted(len(ran), 'launch', 'launches')} of up to {_largest(ran)}"
    sampled = [explorer for explorer in explorers if not explorer.is_complete]
    gaps = {_size(explorer.trial.launch) for explorer in sampled if not explorer.trial.focus}
    whole = [explorer for explorer in whole if _size(explorer.trial.launch) not in gaps]
    parts = []
    if whole:
        parts.append(f"any schedule of {_largest(whole)} (with up to {MOST_STALE_READS} stale reads)")
    if sampled:
        schedules = sum(explorer.coverage.executions for explorer in sampled)
        parts.append(f"{_counted(schedules, 'schedule', 'schedules')} of up to {_largest(sampled)}")
    inputs = {(each.trial.launch.arguments, tuple(each.trial.patterns.items())) for each in explorers}
    tried = f", for {len(inputs)} choices of input" if len(inputs) > 1 else ""
    return f"no violation in {', nor in '.join(parts) or 'the schedules tried'}{tried}"


def _largest(explorers: list[Explorer]) -> str:
    """The sizes that no other exceeds in both blocks and threads."""
    sizes = {_size(each.trial.launch) for each in explorers if not each.trial.focus}
    sizes = sizes or {_size(each.trial.launch) for each in explorers}
    largest = [size for size in sorted(sizes) if not any(_exceeds(other, size) for other in sizes)]
    return " or ".join(
        f"{_counted(blocks, 'block', 'blocks')} of {_counted(threads, 'thread', 'threads')}"
        for blocks, threads in largest
    )


def _exceeds(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one != other and one[0] >= other[0] and one[1] >= other[1]


def _size(launch: Launch) -> tuple[int, int]:
    return min(prod(launch.grid), MOST_BLOCKS), prod(launch.block)


def _counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
