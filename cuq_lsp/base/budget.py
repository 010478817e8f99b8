"""Limits on time and memory, which long computations check as they go."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from cuq_lsp.base.clock import Clock, Times, thread_clock

if TYPE_CHECKING:
    from concurrent.futures import Future

    import psutil

_T = TypeVar("_T")

# Work that only waits uses no processor time, so it may last this many times its limit and no longer.
WALL_FACTOR = 10

MEGABYTE = 1 << 20
SET_UP_MEGABYTES = 4096

_SET_UP_SECONDS = 1800.0
# How far past its limits a process may go before it counts as not looking at them.
_GRACE = Times(processor=1.5, wall=5.0)
_GRACE_BYTES = 128 * MEGABYTE
_SECONDS_BETWEEN_READINGS = 0.01
_SECONDS_BETWEEN_MEMORY_READINGS = 0.1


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
            raise OutOfTime(_out_of_time(self.seconds, waiting=left.processor > 0))

    @contextlib.contextmanager
    def off_the_clock(self, seconds: float = _SET_UP_SECONDS) -> Iterator["Budget"]:
        """For set-up that happens once, such as a build: `with budget.off_the_clock() as set_up:`.

        The block counts against no budget made before it. It gets one of its own, cancelled with this one.
        """
        with thread_clock().paused():
            yield Budget(seconds, self.cancelled)


@dataclass(frozen=True)
class Limits:
    """A budget as a supervising process can enforce it. Children are left to the process that polls them."""

    seconds: float
    megabytes: int
    last_process_time: float
    wall_seconds: float  # from when these limits were announced
    most_bytes: int

    def overrun_by(self, process: "psutil.Process", waited: float) -> str | None:
        used = process.cpu_times()
        if used.user + used.system > self.last_process_time + _GRACE.processor:
            return _out_of_time(self.seconds, waiting=False)
        if waited > self.wall_seconds + _GRACE.wall:
            return _out_of_time(self.seconds, waiting=True)
        if process.memory_info().rss > self.most_bytes + _GRACE_BYTES:
            return _out_of_memory(self.megabytes)
        return None


def resident_bytes() -> int:
    import psutil  # a check from stored reports does without

    return int(psutil.Process().memory_info().rss)


@dataclass
class _MemoryMeter:
    baseline: int = field(default_factory=resident_bytes)
    read_at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class KernelBudget(Budget):
    """Also limits how much this process may grow, and announces its limits whenever they change."""

    megabytes: int = 1024
    announce: Callable[[Limits], None] = lambda limits: None
    _memory: _MemoryMeter = field(default_factory=_MemoryMeter)

    def __post_init__(self) -> None:
        self._announce()

    def check(self) -> None:
        super().check()
        if time.monotonic() - self._memory.read_at > _SECONDS_BETWEEN_MEMORY_READINGS:
            if resident_bytes() > self._most_bytes():
                raise OutOfMemory(_out_of_memory(self.megabytes))
            self._memory.read_at = time.monotonic()

    @contextlib.contextmanager
    def off_the_clock(self, seconds: float = _SET_UP_SECONDS) -> Iterator[Budget]:
        """What the process grows by is excused too."""
        if threading.current_thread() is not threading.main_thread():
            with super().off_the_clock(seconds) as set_up:  # the kernel's own work goes on meanwhile
                yield set_up
            return
        before = resident_bytes()
        try:
            with thread_clock().paused():
                megabytes = max(self.megabytes, SET_UP_MEGABYTES)
                yield KernelBudget(seconds, self.cancelled, megabytes=megabytes, announce=self.announce)
        finally:
            self._memory.baseline += max(0, resident_bytes() - before)
            self._announce()

    def wait_for(self, future: "Future[_T]") -> _T:
        """The other thread counts its own time, and may first have to do a build that happens once."""
        with self.off_the_clock():
            return future.result()

    def _most_bytes(self) -> int:
        return self._memory.baseline + self.megabytes * MEGABYTE

    def _announce(self) -> None:
        left = self.left()
        last = time.process_time() + max(0.0, left.processor)
        self.announce(Limits(self.seconds, self.megabytes, last, max(0.0, left.wall), self._most_bytes()))


def _out_of_time(seconds: float, *, waiting: bool) -> str:
    if waiting:
        return f"it was still waiting after {WALL_FACTOR} times the time limit of {seconds:g} s"
    return f"the time limit of {seconds:g} s was reached"


def _out_of_memory(megabytes: int) -> str:
    return f"the memory limit of {megabytes} MB was reached"
