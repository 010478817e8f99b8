"""Which arrivals a litmus test's barriers join."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain, combinations, product

from cuq_lsp.litmus.operations import Barrier

Edges = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Arrival:
    position: int
    thread: int
    cta: tuple[int, int]
    name: int
    barrier: Barrier


def barrier_relations(arrivals: Sequence[Arrival]) -> Iterator[Edges]:
    """Each way to relate arrivals, given in program order, to those that wait for them.

    There is none if the threads hang. Of a counted barrier's arrivals, any quorum may be the one
    that is waited for.
    """
    meetings = _meetings(arrivals)
    for quorums in product(*(combinations(met, met[0].barrier.quorum or len(met)) for met in meetings)):
        edges = tuple(
            chain.from_iterable(
                (
                    (came.position, waiting.position)
                    for came in quorum
                    for waiting in met
                    if waiting.barrier.waits
                )
                for quorum, met in zip(quorums, meetings, strict=True)
            )
        )
        if not _deadlocks(arrivals, edges):
            yield edges


def _meetings(arrivals: Sequence[Arrival]) -> list[list[Arrival]]:
    meetings: dict[object, list[Arrival]] = defaultdict(list)
    rounds: Counter[object] = Counter()
    for arrival in arrivals:
        key = arrival.cta, arrival.barrier.instance, arrival.name
        rounds[arrival.thread, key] += 1
        meetings[key, rounds[arrival.thread, key]].append(arrival)
    return [met for met in meetings.values() if any(arrival.barrier.waits for arrival in met)]


def _deadlocks(arrivals: Sequence[Arrival], edges: Edges) -> bool:
    """An arrival comes after all that its thread waited for earlier."""
    order: TopologicalSorter[int] = TopologicalSorter()
    for earlier, later in combinations(arrivals, 2):
        if earlier.thread == later.thread:
            order.add(later.position, *(came for came, waiting in edges if waiting == earlier.position))
    try:
        order.prepare()
    except CycleError:
        return True
    return False
