"""Processor time and wall time as one thread has spent them, with that of its child processes."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from cuq_lsp.base.process_tree import ProcessTree


@dataclass(frozen=True)
class Times:
    processor: float = 0.0
    wall: float = 0.0

    def __sub__(self, other: Self) -> "Times":
        return Times(self.processor - other.processor, self.wall - other.wall)


class Clock:
    """Each thread has its own, so a build in the background is charged to no kernel."""

    def __init__(self) -> None:
        self._children: dict[int, ProcessTree] = {}
        self._children_seconds = 0.0
        self._excused = Times()
        self._pauses: list[Times] = []  # the reading at which each open pause began

    @property
    def depth(self) -> int:
        """How many pauses are open."""
        return len(self._pauses)

    def read(self, depth: int) -> Times:
        """Stands still during any pause that began at this depth."""
        return self._pauses[depth] if depth < self.depth else self._total() - self._excused

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses.append(self.read(self.depth))
        try:
            yield
        finally:
            self._excused = self._total() - self._pauses.pop()

    def follow(self, pid: int) -> None:
        """Counts a child and its descendants for as long as it lives."""
        from cuq_lsp.base.process_tree import ProcessTree  # a check from stored reports starts none

        self._children[pid] = ProcessTree(pid)

    def _total(self) -> Times:
        for pid, tree in list(self._children.items()):
            if (seconds := tree.new_seconds()) is None:
                del self._children[pid]
            else:
                self._children_seconds += seconds
        return Times(time.thread_time() + self._children_seconds, time.monotonic())


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.clock = Clock()


_per_thread = _PerThread()


def thread_clock() -> Clock:
    return _per_thread.clock
