"""What the analysis of a kernel's bounds gives, as plain data that can be cached."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cuq_lsp.assume.elements import EveryElement
from cuq_lsp.coq.data import Data
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.layout import Allocation, Layout
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.stmt import Assert, MemoryStmt
from cuq_lsp.prove.bounds.aspect import Aspect

LARGEST_BUFFER = 2**48 - 1  # bytes
REAL_MEMORY = 256 << 30  # an overflow that needs a larger stated buffer is only listed

Requirement = Expr | EveryElement


@dataclass(frozen=True)
class OpenClaim:
    stmt: MemoryStmt | Assert
    aspect: Aspect
    is_reportable: bool  # an execution that breaks it breaks something that was stated
    cure: tuple[Requirement, ...] = ()  # conditions under which it would probably hold
    by_contents: bool = False  # its index comes from memory, and the kernel does not test that


@dataclass(frozen=True)
class Analysis:
    lowered: Lowered  # with every length, and with the needs imposed
    layout: Layout
    needs: tuple[Requirement, ...]
    open: tuple[OpenClaim, ...]
    wrapped: tuple[MemoryStmt | Assert, ...]  # no length sufficed for these, whose index may go below zero
    proof: tuple[Data, Data] | None  # the view and the refutations
    limits_sizes: bool  # it supposes that no buffer has 2^48 bytes

    def with_origins_of(self, lowered: Lowered) -> "Analysis":
        """A cached one may come from a text whose lines have moved since."""
        moved = replace(self.lowered, origins=lowered.origins, buffer_origins=lowered.buffer_origins)
        return replace(self, lowered=moved)


def at_most(size: int, allocations: Iterable[Allocation]) -> tuple[Expr, ...]:
    """That none of those whose length is an argument has more bytes."""
    return tuple(
        Binary(Op.LE, each.length, Const(size // each.element))
        for each in allocations
        if isinstance(each.length, Param)
    )
