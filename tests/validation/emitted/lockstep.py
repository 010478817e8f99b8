"""Runs a launch of a lowered kernel and of its PTX side by side, over one memory.

A thread takes a turn on both sides, up to its next synchronising action. The two footprints are compared,
and then that action happens once, for both. So the sides see the same values whatever the schedule.
"""

import operator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from math import prod

from cuq_lsp.kernel.program import WARP_SIZE, Thread
from cuq_lsp.kernel.stmt import Collective
from tests.validation.emitted.footprint import Footprint, Mismatch, compare, describe, satisfies
from tests.validation.emitted.lowered_thread import LoweredThread
from tests.validation.ptx.actions import Access, End, Fence, Meeting, NotModelled
from tests.validation.ptx.thread import PtxThread

_FOLDS = {
    Collective.SUM: operator.add,
    Collective.MIN: min,
    Collective.MAX: max,
    Collective.AND: operator.and_,
    Collective.OR: operator.or_,
    Collective.XOR: operator.xor,
}
_ENDINGS = End("returns"), End("panics")


class _OutOfSteps(Exception):
    pass


class _Side:
    def __init__(self, code, region_of, block):
        self._code, self._region_of, self._block = code, region_of, block
        self.action = None  # the one that it waits at
        self.answer = None

    def advance(self, footprint, stops_at):
        """Up to a meeting, its end, or a synchronising action that it `stops_at`."""
        while True:
            action, self.answer = self._code.send(self.answer), None
            if isinstance(action, Access):
                action = replace(action, buffer=self._region_of(action.buffer, self._block))
            if isinstance(action, Meeting | End) or (footprint.synchronises(action) and stops_at(action)):
                self.action = action
                return
            if not isinstance(action, Fence):
                self.answer = footprint.perform(action)


class Lockstep:
    def __init__(self, kernel, module, entry, trial, memory, most_steps):
        self._memory, self._steps_left = memory, most_steps
        self.accesses = 0  # how many bytes that the PTX touched were found covered
        self.doubt = None  # why some thread could not be followed to its end
        launch = trial.launch
        threads = [Thread(b, rank) for b in range(prod(launch.grid)) for rank in range(prod(launch.block))]
        self._live = {
            thread: (
                _Side(
                    LoweredThread(kernel, launch, thread, self._count).run(),
                    memory.lowered_region,
                    thread.block,
                ),
                _Side(
                    PtxThread(module, launch, thread, self._count).run(entry, trial.parameters),
                    memory.ptx_region,
                    thread.block,
                ),
            )
            for thread in threads
        }
        self._waiting, self._stopped = set(), set()

    def run(self):
        """Until no thread can go on, or the steps are spent. Raises `Mismatch`."""
        with suppress(_OutOfSteps):
            while ready := [t for t in self._live if t not in self._waiting and t not in self._stopped]:
                for thread in ready:
                    try:
                        self._turn(thread)
                    except Mismatch as mismatch:
                        raise Mismatch(f"thread {thread.rank} of block {thread.block}: {mismatch}") from None
                self._release_meetings()

    def _count(self):
        self._steps_left -= 1
        if self._steps_left < 0:
            raise _OutOfSteps

    def _turn(self, thread):
        sides = lowered, ptx = self._live[thread]
        footprints = Footprint(self._memory), Footprint(self._memory)
        lowered.advance(footprints[0], lambda _: True)
        claimed = lowered.action
        if isinstance(claimed, End) and claimed not in _ENDINGS:
            self.doubt = claimed.how
            self._stopped.add(thread)
            return
        if isinstance(claimed, Access) and claimed.kind == "update" and claimed.width < 4:
            raise NotModelled("a narrow atomic update, which the PTX makes with a loop on the word around it")
        ptx.advance(footprints[1], lambda emitted: satisfies(emitted, claimed))
        # A panic handler may end its thread with `exit`.
        if not (
            satisfies(ptx.action, claimed)
            or (claimed in _ENDINGS and ptx.action in (claimed, End("returns")))
        ):
            raise Mismatch(f"the PTX has {describe(ptx.action)} in place of {describe(claimed)}")
        self._settle(footprints)
        if isinstance(claimed, Access):
            footprints = Footprint(self._memory), Footprint(self._memory)
            for side, footprint in zip(sides, footprints, strict=True):
                side.answer = footprint.perform(side.action)
            self._settle(footprints)
        elif isinstance(claimed, Meeting):
            self._waiting.add(thread)
        elif claimed == End("returns"):
            del self._live[thread]
        elif isinstance(claimed, End):
            self._stopped.add(thread)

    def _settle(self, footprints):
        compare(*footprints)
        footprints[1].commit()
        self.accesses += len(footprints[1].touched)

    def _release_meetings(self):
        groups = {}
        for thread in sorted(self._waiting):
            mask = self._live[thread][0].action.mask
            warp = None if mask is None else thread.rank // WARP_SIZE
            groups.setdefault((thread.block, warp, mask), []).append(thread)
        for (block, warp, mask), members in groups.items():
            named = [
                thread
                for thread in self._live
                if thread.block == block
                and (
                    mask is None or (thread.rank // WARP_SIZE == warp and mask >> thread.rank % WARP_SIZE & 1)
                )
            ]
            if named == members:
                self._waiting -= set(members)
                for sides in zip(*(self._live[thread] for thread in members), strict=True):
                    offers = {
                        thread.rank: side.action.offer for thread, side in zip(members, sides, strict=True)
                    }
                    for side in sides:
                        side.answer = _received(side.action, offers, (warp or 0) * WARP_SIZE)


def _received(meeting, offers, first_rank):
    if meeting.collective is Collective.SYNC:
        return 0
    if meeting.collective is Collective.SHUFFLE:
        return None if meeting.lane is None else offers.get(first_rank + meeting.lane)
    if None in offers.values():
        return None
    if meeting.collective in _FOLDS:
        return reduce(_FOLDS[meeting.collective], offers.values())
    is_ballot = meeting.collective is Collective.BALLOT
    chosen = (rank for rank, offer in offers.items() if (offer != 0 if is_ballot else offer == meeting.offer))
    return sum(1 << rank % WARP_SIZE for rank in chosen)
