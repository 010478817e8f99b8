"""Asynchronous accesses and the async proxy. Mirrors `finished` and `ordered` in `coq/Kernel/Asynchrony.v`.

Such an access is made where it is issued, but in a segment that is in no view until a wait finishes it.
So it races with whatever touches its bytes before then, even in its own thread.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Drain, ProxyFence, Queue
from cuq_lsp.search.machine.causality import Causality
from cuq_lsp.search.machine.runner import Runner


@dataclass(slots=True)
class _Group:
    """Both are indexed by whether the accesses write."""

    segments: list[int] = field(default_factory=lambda: [0, 0])  # sets of all that it has had
    current: list[int | None] = field(default_factory=lambda: [None, None])


@dataclass(slots=True)
class _Issuer:
    """One thread's use of one queue."""

    groups: defaultdict[int, _Group]
    committed: int = 0
    issued: int = 0  # the segments that its next deferred signal stands for


class Queues:
    def __init__(self, causality: Causality) -> None:
        self._causality = causality
        self._issuers: dict[tuple[int, Queue], _Issuer] = {}
        self._warps: dict[tuple[int, int], defaultdict[int, _Group]] = {}
        self._in_proxy = 0  # the segments of the async proxy
        self._fences: dict[int, tuple[ProxyFence, int]] = {}  # by segment, with the view that each covers
        self._fence_segments = 0
        self._covered: dict[tuple[int, bool], tuple[int, int]] = {}  # by runner and space, with their fences

    def segment(self, runner: Runner, queue: Queue, writes: bool) -> int:
        """Of an access that is issued now."""
        issuer = self._issuer(runner, queue)
        segment = self._segment(issuer.groups[issuer.committed], queue, writes)
        issuer.issued |= 3 << segment
        return segment

    def commit(self, runner: Runner, queue: Queue) -> None:
        self._issuer(runner, queue).committed += 1

    def drain(self, runner: Runner, drain: Drain) -> None:
        issuer = self._issuer(runner, drain.queue)
        for number in range(issuer.committed - drain.pending):
            group = issuer.groups[number]
            for writes in (False,) if drain.reads_only else (False, True):
                if drain.queue is Queue.MATRIX:  # the lane that issues it may not have run yet
                    self._segment(group, drain.queue, writes)
                runner.view |= group.segments[writes]

    def signalled(self, runner: Runner, queue: Queue) -> int:
        """The segments that a deferred signal stands for: one bulk load, or all of any other queue."""
        issuer = self._issuer(runner, queue)
        issued = issuer.issued
        issuer.groups[issuer.committed].current = [None, None]
        if queue is Queue.BULK_LOADS:
            issuer.issued = 0
        return issued

    def fence(self, runner: Runner, fence: ProxyFence) -> None:
        self._causality.open_segment(runner)
        self._fences[runner.segment] = fence, runner.view
        self._fence_segments |= 1 << runner.segment
        self._causality.open_segment(runner)

    def proxy_view(self, runner: Runner, is_shared: bool) -> int:
        """What is ordered before an access in the async proxy. A fence in any block counts."""
        known = runner.view & self._fence_segments
        merged, covered = self._covered.get((runner.index, is_shared), (0, 0))
        if new := known ^ merged:
            while new:
                segment = new.bit_length() - 1
                new ^= 1 << segment
                fence, view = self._fences[segment]
                if fence.shared if is_shared else fence.global_:
                    covered |= view
                    new &= ~view if fence.shared and fence.global_ else -1
            self._covered[runner.index, is_shared] = known, covered
        return covered | runner.view & self._in_proxy

    def _segment(self, group: _Group, queue: Queue, writes: bool) -> int:
        segment = group.current[writes]
        if segment is None:
            segment = group.current[writes] = self._causality.timed_segment()
            group.segments[writes] |= 3 << segment
            self._in_proxy |= queue.in_async_proxy << segment
        return segment

    def _issuer(self, runner: Runner, queue: Queue) -> _Issuer:
        issuer = self._issuers.get((runner.index, queue))
        if issuer is None:
            groups: defaultdict[int, _Group] = defaultdict(_Group)
            if queue is Queue.MATRIX:
                groups = self._warps.setdefault((runner.block, runner.rank // WARP_SIZE), groups)
            issuer = self._issuers[runner.index, queue] = _Issuer(groups)
        return issuer
