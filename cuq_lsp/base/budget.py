"""Limits on the work spent on one kernel."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import psutil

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


@dataclass(frozen=True)
class KernelBudget(Budget):
    """Also limits how much this process may grow."""

    megabytes: int = 1024
    # When the process was last weighed, and its size at the first weighing.
    _scale: dict[str, float] = field(default_factory=dict)

    def check(self) -> None:
        super().check()
        now = time.monotonic()
        if now - self._scale.get("when", 0) > _SECONDS_BETWEEN_WEIGHINGS:
            size = psutil.Process().memory_info().rss
            self._scale["when"] = now
            if size - self._scale.setdefault("first", size) > self.megabytes * _MEGABYTE:
                raise OutOfMemory(f"the memory limit of {self.megabytes} MB was reached")
