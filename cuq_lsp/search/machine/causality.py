"""PTX causality order (`coq/Ptx/Model.v`), kept up to date as an execution grows.

A thread's events are cut into segments, and a set of segments is an integer with a bit for each. A
thread's view holds the segments that come before its next event in causality order. A strong write
is a segment by itself, because reading it puts that write, and nothing earlier, in the reader's view.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Order, Scope, Strong


class ReleasedViews(NamedTuple):
    """The views of some release operations, sorted by who may acquire them."""

    anywhere: int
    by_block: Mapping[int, int]

    def join(self, other: "ReleasedViews") -> "ReleasedViews":
        if other is NO_VIEWS or other is self:
            return self
        if self is NO_VIEWS:
            return other
        by_block = dict(self.by_block)
        for block, view in other.by_block.items():
            by_block[block] = by_block.get(block, 0) | view
        return ReleasedViews(self.anywhere | other.anywhere, by_block)


NO_VIEWS = ReleasedViews(0, {})


class Message(NamedTuple):
    """What a morally strong read of a write learns."""

    writes: int  # that write, and those observed through it by a chain of atomics
    offer: ReleasedViews


NO_MESSAGE = Message(0, NO_VIEWS)
# The events of a long witness share these, which makes it quicker to record, compare and store.
_thread = lru_cache(maxsize=4096)(Thread)


class ThreadView:
    """One thread's place in the order."""

    __slots__ = ("block", "fenced", "heard", "heard_at", "rank", "released_at", "segment", "view")

    def __init__(self, block: int, rank: int) -> None:
        self.block, self.rank = block, rank
        self.segment = self.view = 0
        self.fenced = NO_VIEWS  # by its release fences, for any later strong write
        self.heard = NO_VIEWS  # by its strong reads, for a later acquire fence
        self.released_at: dict[Hashable, ReleasedViews] = {}  # for a later write of the same location
        self.heard_at: dict[Hashable, ReleasedViews] = {}  # for a later acquire read of the same location

    @property
    def thread(self) -> Thread:
        return _thread(self.block, self.rank)

    def knows(self, segment: int) -> bool:
        return bool(self.view >> segment & 1)

    def offer(self, scope: Scope) -> ReleasedViews:
        return ReleasedViews(self.view if scope.covers(Scope.GPU) else 0, {self.block: self.view})

    def acquire(self, offer: ReleasedViews, scope: Scope) -> None:
        self.view |= offer.by_block.get(self.block, 0) | (offer.anywhere if scope.covers(Scope.GPU) else 0)

    def hear(self, offer: ReleasedViews, location: Hashable, strong: Strong) -> None:
        """A strong read, other than that of a reduction, found this offer."""
        self.heard = self.heard.join(offer)
        self.heard_at[location] = here = self.heard_at.get(location, NO_VIEWS).join(offer)
        if strong.order.acquires:
            self.acquire(here, strong.scope)


class Causality:
    def __init__(self) -> None:
        self._segments: Iterator[int] = count()
        self._sc_fences = NO_VIEWS
        self.timed = 0  # the segments that say only what came earlier in time, and pass relaxed gates too

    def segment(self) -> int:
        """A new one, which is in no view yet."""
        return next(self._segments)

    def moment(self) -> int:
        """The set of one new segment that is `timed`."""
        moment = 1 << next(self._segments)
        self.timed |= moment
        return moment

    def timed_segment(self) -> int:
        """A new one. The next after it is `timed`, and stands for the same events."""
        segment = self.segment()
        self.moment()
        return segment

    def open_segment(self, thread: ThreadView) -> None:
        thread.segment = segment = next(self._segments)
        thread.view |= 1 << segment

    def publish(self, writer: ThreadView, location: Hashable, strong: Strong, read: Message) -> Message:
        """Ends the segment of a strong write. An atomic passes on the message that it `read`."""
        released = writer.released_at.get(location, NO_VIEWS)
        if strong.order.releases:
            writer.released_at[location] = released = released.join(writer.offer(strong.scope))
        message = Message(read.writes | 1 << writer.segment, read.offer.join(writer.fenced).join(released))
        self.open_segment(writer)
        return message

    def fence(self, thread: ThreadView, strong: Strong) -> None:
        if strong.order.acquires:
            thread.acquire(thread.heard, strong.scope)
        if strong.order is Order.SC:
            thread.acquire(self._sc_fences, strong.scope)
            self._sc_fences = self._sc_fences.join(thread.offer(strong.scope))
        if strong.order.releases:
            thread.fenced = thread.fenced.join(thread.offer(strong.scope))
            self.open_segment(thread)

    def meet(self, threads: Sequence[ThreadView]) -> None:
        view = 0
        for thread in threads:
            view |= thread.view
        for thread, segment in zip(threads, self._segments, strict=False):
            thread.segment = segment
            thread.view = view | 1 << segment


def in_each_others_scope(
    first: ThreadView, first_scope: Scope, second: ThreadView, second_scope: Scope
) -> bool:
    distance = Scope.between(first.block == second.block)
    return first_scope.covers(distance) and second_scope.covers(distance)
