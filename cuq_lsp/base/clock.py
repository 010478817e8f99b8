"""Processor time and wall time as one thread has spent them, with that of its child processes."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import psutil

_SECONDS_BETWEEN_SCANS = 0.5  # finding descendants means reading the whole process table


@dataclass(frozen=True)
class Times:
    processor: float = 0.0
    wall: float = 0.0

    def __sub__(self, other: Self) -> "Times":
        return Times(self.processor - other.processor, self.wall - other.wall)


class Clock:
    """Each thread has its own, so a build in the background is charged to no kernel."""

    def __init__(self) -> None:
        self._children: dict[int, _ProcessTree] = {}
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
        with contextlib.suppress(psutil.Error):
            self._children[pid] = _ProcessTree(pid)

    def _total(self) -> Times:
        for pid, tree in list(self._children.items()):
            try:
                self._children_seconds += tree.new_seconds()
            except psutil.Error:
                del self._children[pid]
        return Times(time.thread_time() + self._children_seconds, time.monotonic())


class _ProcessTree:
    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._descendants: list[psutil.Process] = []
        self._scanned = time.monotonic()
        self._seconds = 0.0

    def new_seconds(self) -> float:
        """Since the last call. Raises once the root has gone."""
        if time.monotonic() - self._scanned > _SECONDS_BETWEEN_SCANS:
            self._descendants, self._scanned = self._root.children(recursive=True), time.monotonic()
        seconds = _processor_seconds(self._root)
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                seconds += _processor_seconds(process)
        before, self._seconds = self._seconds, max(seconds, self._seconds)
        return self._seconds - before


def _processor_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.clock = Clock()


_per_thread = _PerThread()


def thread_clock() -> Clock:
    return _per_thread.clock
