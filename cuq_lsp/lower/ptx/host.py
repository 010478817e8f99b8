"""What inline PTX needs from the lowering of the code around it."""

from dataclasses import dataclass
from typing import Protocol

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.kernel.program import Buffer
from cuq_lsp.kernel.stmt import Stmt


@dataclass(frozen=True, slots=True)
class Address:
    buffer: int
    offset: Expr


Value = Expr | Address


class Host(Protocol):
    def register(self) -> int:
        """A register that nothing else uses."""

    def emit(self, stmt: Stmt) -> None: ...

    def site(self, operation: str, ptx: str = "", attributes: Attribute = Attribute.NONE) -> int:
        """A new site, whose origin is the inline PTX being lowered."""

    def shared(self, name: str, size: int | None) -> int:
        """A new shared buffer or, given no size, the one that holds all dynamic shared memory."""

    def unspecified(self, name: str, size: int) -> int:
        """A global buffer of bytes that the hardware chooses and nothing writes."""

    def buffer(self, index: int) -> Buffer: ...


class NotModelled(Exception):
    """The message names the construct, for the user."""
