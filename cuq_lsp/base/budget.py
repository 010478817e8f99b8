"""Limits on the work spent on one kernel."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeVar

import psutil

_T = TypeVar("_T")

_MEGABYTE = 1 << 20
_SECONDS_BETWEEN_WEIGHINGS = 0.1


class OutOfTime(Exception):
    """The clock ran out. Unlike a counted limit this depends on the machine, so it is never cached."""


class OutOfMemory(Exception):
    """The process grew by more than the budget allows. Never cached either."""


class Cancelled(BaseException):
    """A newer request replaced this one. Not an Exception, so that fault handlers let it pass."""


@dataclass(frozen=True)
class Budget:
    """Searches count their own steps, so that results repeat; the clock is only a backstop."""

    seconds: float = 60.0
    cancelled: Callable[[], bool] = lambda: False
    started: float = field(default_factory=time.monotonic)

    def remaining(self) -> float:
        return self.seconds - (time.monotonic() - self.started)

    def check(self) -> None:
        """Call every few milliseconds of work, and while waiting for a child process."""
        if self.cancelled():
            raise Cancelled
        if self.remaining() <= 0:
            raise OutOfTime(f"the time limit of {self.seconds:g} s was reached")


@dataclass
class _Meter:
    excused: float = 0.0  # seconds
    weighed: float = float("-inf")  # when
    first_size: int | None = None


@dataclass(frozen=True)
class KernelBudget(Budget):
    """Also limits how much this process may grow."""

    megabytes: int = 1024
    _meter: _Meter = field(default_factory=_Meter)

    def remaining(self) -> float:
        return super().remaining() + self._meter.excused

    def check(self) -> None:
        super().check()
        meter, now = self._meter, time.monotonic()
        if now - meter.weighed > _SECONDS_BETWEEN_WEIGHINGS:
            size = psutil.Process().memory_info().rss
            meter.weighed, meter.first_size = now, meter.first_size or size
            if size - meter.first_size > self.megabytes * _MEGABYTE:
                raise OutOfMemory(f"the memory limit of {self.megabytes} MB was reached")

    def wait_for(self, future: Future[_T]) -> _T:
        """Not counted: such work keeps its own time, and may include a build that happens once."""
        since = time.monotonic()
        try:
            return future.result()
        finally:
            self._meter.excused += time.monotonic() - since
