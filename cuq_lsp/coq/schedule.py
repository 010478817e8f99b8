"""A witness as a term of `coq/Witness/`.

Coq reads terms slowly and computes quickly, so it gets only the choices: who runs when, and which
reads are stale. A checksum ties its replay to the events that people are shown.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuq_lsp.coq import terms
from cuq_lsp.coq.data import Node, node, pair, positive
from cuq_lsp.kernel.program import Kernel, Thread
from cuq_lsp.kernel.stmt import Stmt
from cuq_lsp.kernel.walk import access_of, by_site
from cuq_lsp.search.witness import Act, Event, Group, Standstill, Witness


@dataclass
class _Turns:
    """Neighbouring threads each act `limit` times, or until they arrive at a meeting or return."""

    first: Thread
    count: int
    limit: int
    exact: bool  # one of them stops only because of the limit

    def take_in(self, other: "_Turns") -> bool:
        limit = max(self.limit, other.limit)
        if any(turns.exact and turns.limit != limit for turns in (self, other)):
            return False
        self.count = other.first.rank - self.first.rank + 1
        self.limit, self.exact = limit, self.exact or other.exact
        return True


def schedule(kernel: Kernel, witness: Witness) -> Node:
    events = witness.events
    turns = (
        node("Replay.Turns", each.first.block, each.first.rank, each.count, each.limit)
        for each in _turns(events)
    )
    horizons = _stale_reads(events, by_site(kernel.body)) if witness.stale else ()
    return node(
        "Check.Witness",
        terms.example(witness.launch),
        tuple(turns),
        tuple(pair(position + 1, seen) for position, seen in horizons),
        _checksum(events),
        *(position + 1 for position in witness.culprits),
    )


def hang(kernel: Kernel, witness: Witness, standstill: Standstill) -> Node:
    groups = dict.fromkeys(pair(thread.block, _group(group)) for thread, group in standstill.blocked)
    ignored = tuple(map(positive, standstill.ignored))
    lead_up = schedule(kernel, witness)
    return node("Hang.Hang", lead_up, len(standstill.started), ignored, standstill.changing, tuple(groups))


def _group(group: Group | None) -> Node:
    if group is None:
        return node("WholeBlock")
    return node("Lanes", group.mask, terms.collective(group.collective, group.site))


def _turns(events: Sequence[Event]) -> list[_Turns]:
    """Coq passes over threads that have returned, so they do not break a run of neighbours."""
    merged: list[_Turns] = []
    returned: set[Thread] = set()
    for turn, last in _single_turns(events):
        if not (merged and _follows(merged[-1], turn.first, returned) and merged[-1].take_in(turn)):
            merged.append(turn)
        if last is Act.RETURN:
            returned.add(turn.first)
    return merged


def _single_turns(events: Sequence[Event]) -> Iterator[tuple[_Turns, Act]]:
    start = 0
    for end, event in enumerate(events, 1):
        pauses = event.act in (Act.ARRIVE, Act.RETURN)
        if pauses or end == len(events) or events[end].thread != event.thread:
            yield _Turns(event.thread, 1, end - start, exact=not pauses), event.act
            start = end


def _follows(turns: _Turns, thread: Thread, returned: set[Thread]) -> bool:
    end = turns.first.rank + turns.count
    return (
        thread.block == turns.first.block
        and thread.rank >= end
        and all(Thread(thread.block, rank) in returned for rank in range(end, thread.rank))
    )


def _stale_reads(events: Sequence[Event], sites: dict[int, Stmt]) -> Iterator[tuple[int, int]]:
    """Each read that misses a write, with the time of the last write that it sees."""
    latest: dict[tuple[int, int], int] = {}
    for position, event in enumerate(events):
        access = access_of(sites[event.site]) if event.site in sites else None
        if access is None or event.act not in (Act.LOAD, Act.STORE, Act.UPDATE):
            continue
        cells = [(access.buffer, event.offset + index) for index in range(access.width)]
        seen = 0 if event.source is None else event.source + 1
        if event.act is not Act.STORE and any(latest.get(cell, 0) > seen for cell in cells):
            yield position, seen
        if event.act is not Act.LOAD:
            latest.update(dict.fromkeys(cells, position + 1))


def _checksum(events: Sequence[Event]) -> int:
    """The sum of the running sums of each event's numbers, as `Witness.Check.checksum` has it."""
    running = total = 0
    for event in (each for each in events if each.act is not Act.FAIL):
        site = 0 if event.act in (Act.LEAVE, Act.RETURN) else event.site + 1
        running += site + event.offset + event.read + event.written + sum(event.operands)
        total += running
    return total
