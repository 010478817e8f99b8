"""Limits on the work spent on one kernel."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


class OutOfTime(Exception):
    """The clock ran out. Unlike a counted limit this depends on the machine, so it is never cached."""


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
