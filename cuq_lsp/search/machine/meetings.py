"""Barriers and warp operations of one block, as `coq/Kernel/Execution.v` defines them."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce

from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Collective
from cuq_lsp.search.machine.poison import Poison, Unknown, lifted, shadow
from cuq_lsp.search.machine.runner import Arrival, Runner

_FOLDS: dict[Collective, Callable[[int, int], int]] = {
    Collective.SUM: operator.add,
    Collective.MIN: lifted(min),
    Collective.MAX: lifted(max),
    Collective.AND: operator.and_,
    Collective.OR: operator.or_,
    Collective.XOR: operator.xor,
}


class Meeting:
    """`awaited` has every launched thread that it names, even those that have returned."""

    __slots__ = ("awaited", "is_aligned", "members", "missing", "named", "orders_memory", "present")

    def __init__(self, awaited: list[Runner], warp: int, arrival: Arrival) -> None:
        self.awaited = awaited
        self.orders_memory = arrival.mask is None or arrival.point.collective is Collective.SYNC
        self.is_aligned = arrival.point.collective is Collective.ALIGNED
        self.members: list[Runner] = []
        self.missing = sum([not runner.returned for runner in awaited])
        # Sets of ranks.
        self.named = -1 if arrival.mask is None else arrival.mask % (1 << WARP_SIZE) << warp * WARP_SIZE
        self.present = 0

    def exchange(self, unknown: Unknown) -> None:
        """Gives each member what it receives."""
        arrivals = [(member, member.arrival) for member in self.members if member.arrival]
        collective = arrivals[0][1].point.collective
        offers = [(member.rank % WARP_SIZE, arrival.offer) for member, arrival in arrivals]
        if collective is Collective.SHUFFLE:
            by_lane = dict(offers)
            for member, arrival in arrivals:
                member.received = _shuffled(by_lane, arrival, unknown)
        elif collective is Collective.MATCH:
            for member, arrival in arrivals:
                member.received = _lanes((lane, offer == arrival.offer) for lane, offer in offers)
        else:
            result = _combined(collective, offers)
            for member in self.members:
                member.received = result


class Meetings:
    """`runners` are by rank. They must include every thread that a meeting will name."""

    def __init__(self, runners: dict[int, Runner]) -> None:
        self._runners = runners
        self._open: dict[object, Meeting] = {}

    def arrive(self, runner: Runner, arrival: Arrival) -> Meeting:
        """Lanes may meet at different sites, except at a matrix instruction; a block may not."""
        point, mask, warp = arrival.point, arrival.mask, runner.rank // WARP_SIZE
        kind = point.site if point.collective is Collective.ALIGNED else point.collective
        key = point.site if mask is None else (warp, mask, kind)
        meeting = self._open.get(key)
        if meeting is None:
            meeting = self._open[key] = Meeting(self._named(warp, mask), warp, arrival)
        meeting.members.append(runner)
        meeting.present |= 1 << runner.rank
        meeting.missing -= 1
        if not meeting.missing:
            del self._open[key]
        return meeting

    def diverging(self, runner: Runner, meeting: Meeting) -> list[Runner]:
        """From each other meeting that waits for `runner`, a thread that `runner` waits for."""
        if len(self._open) == 1:  # its own
            return []
        return [
            next(member for member in other.members if meeting.named >> member.rank & 1)
            for other in self._open.values()
            if other is not meeting and other.present & meeting.named and other.named >> runner.rank & 1
        ]

    def deserted_by(self, runner: Runner) -> list[Runner]:
        """From each matrix instruction that waits for `runner`, a thread that is there."""
        return [
            meeting.members[0]
            for meeting in self._open.values()
            if meeting.is_aligned and meeting.named >> runner.rank & 1
        ]

    def stop_awaiting(self, runner: Runner) -> list[Meeting]:
        """Nobody waits for a thread that has returned. Gives the meetings that this completes."""
        if not self._open:
            return []
        for meeting in self._open.values():
            meeting.missing -= meeting.named >> runner.rank & 1
        return [self._open.pop(key) for key, meeting in list(self._open.items()) if not meeting.missing]

    def _named(self, warp: int, mask: int | None) -> list[Runner]:
        if mask is None:
            return list(self._runners.values())
        ranks = (warp * WARP_SIZE + lane for lane in range(WARP_SIZE) if mask >> lane & 1)
        return [self._runners[rank] for rank in ranks if rank in self._runners]


def _shuffled(offers: dict[int, int], arrival: Arrival, unknown: Unknown) -> int:
    value = offers.get(shadow(arrival.lane))
    if arrival.point.steers and (value is None or isinstance(arrival.lane, Poison)):
        return unknown(shadow(0 if value is None else value), arrival.point.site)
    return 0 if value is None else value


def _combined(collective: Collective, offers: list[tuple[int, int]]) -> int:
    if collective in (Collective.SYNC, Collective.ALIGNED):
        return 0
    if collective is Collective.BALLOT:
        return _lanes((lane, offer != 0) for lane, offer in offers)
    return reduce(_FOLDS[collective], (offer for _, offer in offers))


def _lanes(votes: Iterable[tuple[int, int]]) -> int:
    return reduce(operator.or_, (vote << lane for lane, vote in votes), 0)
