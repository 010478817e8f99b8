"""Limits on time and memory, which long computations check as they go."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar

import psutil

from cuq_lsp.base.clock import Clock, Times, thread_clock

_T = TypeVar("_T")

# Work that only waits uses no processor time, so it may last this many times its limit and no longer.
WALL_FACTOR = 10

_SET_UP_SECONDS = 1800.0
_MEGABYTE = 1 << 20
_SECONDS_BETWEEN_READINGS = 0.01
_SECONDS_BETWEEN_WEIGHINGS = 0.1


class OutOfTime(Exception):
    """The clock ran out. Unlike a counted limit this depends on the machine, so it is never cached."""


class OutOfMemory(Exception):
    """The process grew by more than the budget allows. Never cached either."""


class Cancelled(BaseException):
    """A newer request replaced this one. Not an Exception, so that fault handlers let it pass."""


class _Stopwatch:
    """Starts on each thread when that thread first reads it."""

    def __init__(self) -> None:
        self.read_at = float("-inf")
        self._starts: dict[Clock, tuple[int, Times]] = {}
        self._spent: dict[Clock, Times] = {}
        self._start(thread_clock())

    def read(self) -> Times:
        clock = thread_clock()
        depth, start = self._starts.get(clock) or self._start(clock)
        own = self._spent[clock] = clock.read(depth) - start
        self.read_at = time.monotonic()
        return Times(sum(each.processor for each in list(self._spent.values())), own.wall)

    def _start(self, clock: Clock) -> tuple[int, Times]:
        return self._starts.setdefault(clock, (clock.depth, clock.read(clock.depth)))


@dataclass(frozen=True)
class Budget:
    """Limits the processor time of each thread that checks it, and of their child processes, together.

    Searches count their own steps, so that results repeat; time is only a backstop.
    """

    seconds: float = 60.0
    cancelled: Callable[[], bool] = lambda: False
    started: float = field(default_factory=time.monotonic)
    _stopwatch: _Stopwatch = field(default_factory=_Stopwatch)

    def remaining(self) -> float:
        return self.left().processor

    def left(self) -> Times:
        return Times(self.seconds, WALL_FACTOR * self.seconds) - self._stopwatch.read()

    def check(self) -> None:
        """Call every few milliseconds of work, and while waiting for a child process."""
        if self.cancelled():
            raise Cancelled
        if time.monotonic() - self._stopwatch.read_at > _SECONDS_BETWEEN_READINGS:
            self.check_time()

    def check_time(self) -> None:
        left = self.left()
        if left.processor <= 0 or left.wall <= 0:
            self._stopwatch.read_at = float("-inf")  # so that every later check fails too
            raise OutOfTime(out_of_time(self.seconds, waiting=left.processor > 0))

    @contextlib.contextmanager
    def off_the_clock(self, seconds: float = _SET_UP_SECONDS) -> Iterator["Budget"]:
        """For set-up that happens once, such as a build: `with budget.off_the_clock() as set_up:`.

        The block counts against no budget made before it. It gets one of its own, cancelled with this one.
        """
        with thread_clock().paused():
            yield Budget(seconds, self.cancelled)


def out_of_time(seconds: float, *, waiting: bool) -> str:
    if waiting:
        return f"it was still waiting after {WALL_FACTOR} times the time limit of {seconds:g} s"
    return f"the time limit of {seconds:g} s was reached"


@dataclass
class _Meter:
    weighed: float = float("-inf")  # when
    first_size: int | None = None


@dataclass(frozen=True)
class KernelBudget(Budget):
    """Also limits how much this process may grow."""

    megabytes: int = 1024
    _meter: _Meter = field(default_factory=_Meter)

    def check(self) -> None:
        super().check()
        meter, now = self._meter, time.monotonic()
        if now - meter.weighed > _SECONDS_BETWEEN_WEIGHINGS:
            size = psutil.Process().memory_info().rss
            meter.weighed, meter.first_size = now, meter.first_size or size
            if size - meter.first_size > self.megabytes * _MEGABYTE:
                raise OutOfMemory(f"the memory limit of {self.megabytes} MB was reached")

    def wait_for(self, future: Future[_T]) -> _T:
        """The other thread counts its own time, and may first have to do a build that happens once."""
        with self.off_the_clock():
            return future.result()
