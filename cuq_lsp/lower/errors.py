"""The ways in which lowering stops short."""

from cuq_lsp.base.spans import Span


class CannotLower(Exception):
    """The kernel as a whole cannot be lowered."""

    def __init__(self, reason: str, span: Span | None = None) -> None:
        super().__init__(reason, span)
        self.reason = reason
        self.span = span

    def __str__(self) -> str:
        return self.reason


class Disagreement(CannotLower):
    """What was lowered is not what rustc compiled."""

    def __init__(self, how: str) -> None:
        super().__init__(f"{how}, a fault in Cuq")


class Unmodelled(Exception):
    """The path being lowered ends in `Unsupported`. The message names the construct, for the user."""


class Stopped(Exception):
    """No thread gets further along the path being lowered, and the path has been closed."""


class Spill(Exception):
    """A local does not fit in registers, so lowering starts again with it in local memory."""

    def __init__(self, slot: tuple[int, int]) -> None:
        super().__init__(slot)
        self.slot = slot
