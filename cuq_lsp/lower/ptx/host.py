"""What inline PTX needs from the lowering of the code around it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.kernel.program import Box, Buffer
from cuq_lsp.kernel.stmt import Stmt
from cuq_lsp.lower.encoding import Encoding


@dataclass(frozen=True, slots=True)
class Address:
    buffer: int
    offset: Expr
    in_window: bool = False  # it counts from the start of shared or local memory, so is not generic
    encoding: Encoding | None = None  # if it is on its way into a descriptor


Value = Expr | Address


@dataclass(frozen=True, slots=True)
class Variable:
    """A shared array. All those without a size are the dynamic shared memory."""

    name: str
    size: int | None
    alignment: int = field(default=1, compare=False)


class Host(Protocol):
    shows_operands: bool  # whether a result that is not modelled is to depend on its operands
    unfollowed: list[Expr]  # the operands of such results
    cluster: int | None  # the blocks in one, where that is stated

    @property
    def mapped(self) -> Mapping[int, int]:
        """For each buffer that `mapping` gave, the shared one."""

    @property
    def marks_registers(self) -> bool:
        """Whether a register may hold a result that is still in flight."""

    def start_marking(self) -> None: ...

    def mapping(self, buffer: int) -> int:
        """The buffer that stands for a shared one in all the blocks of the cluster."""

    def lasting_register(self, buffer: int, position: int) -> int:
        """One of a few that all pieces of PTX share, for what they know of a buffer."""

    def token_register(self) -> int:
        """One that all pieces of PTX share, and that starts with any 64 bits."""

    def tensor(self, tensor_map: int, filled: int | None) -> tuple[Box, int]:
        """For the buffer that holds a tensor map: its box, and the buffer that stands for its tensor.

        `filled` is the buffer that a load goes to.
        """

    def misalignment(self, buffer: int, boundary: int) -> Expr:
        """How far a shared buffer starts past a multiple of the boundary."""

    def tensor_memory(self, name: str, size: int) -> int:
        """The shared buffer that stands for it, or for something that belongs to it."""

    def doubt(self, reason: str) -> None:
        """Keeps `races` from being proved, though the kernel is searched as usual."""

    def register(self) -> int:
        """A register that nothing else uses."""

    def emit(self, stmt: Stmt) -> None: ...

    def site(self, operation: str, ptx: str = "", attributes: Attribute = Attribute.NONE) -> int:
        """A new site, whose origin is the inline PTX being lowered."""

    def declare(self, variable: Variable, in_braces: bool) -> int:
        """The buffer of a declaration. Later pieces of PTX may name one that is not in braces."""

    def lookup(self, name: str) -> int | None:
        """The buffer of a shared variable that is declared elsewhere."""

    def unspecified(self, name: str, size: int) -> int:
        """A global buffer of bytes that the hardware chooses and nothing writes."""

    def buffer(self, index: int) -> Buffer: ...


class NotModelled(Exception):
    """The message names the construct, for the user."""
