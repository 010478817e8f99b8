"""What a running thread shows to the others. A thread is a generator that yields these."""

from collections.abc import Callable
from dataclasses import dataclass

from cuq_lsp.kernel.stmt import Collective, Strong


class NotModelled(Exception):
    """The kernel uses something that the comparison does not know."""


@dataclass(frozen=True)
class Access:
    """The thread is sent what it reads. A value is None where the lowering calls it arbitrary."""

    kind: str  # "load", "store" or "update"
    buffer: object
    offset: int
    width: int
    strong: Strong | None
    # From the value that was there.
    written: Callable[[int], int | None] | None = None


@dataclass(frozen=True)
class Fence:
    strong: Strong


@dataclass(frozen=True)
class Meeting:
    """Of the block, or of the lanes in a mask. The thread is sent what the collective gives it."""

    mask: int | None
    collective: Collective = Collective.SYNC
    offer: int | None = 0
    lane: int | None = 0

    @property
    def orders(self):
        return self.mask is None or self.collective is Collective.SYNC


@dataclass(frozen=True)
class End:
    how: str  # "returns", "panics", or why the thread cannot be followed
