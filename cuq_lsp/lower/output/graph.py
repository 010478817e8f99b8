"""The lowered code before it is given a structure: runs of statements joined by jumps."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.kernel.stmt import Because, Stmt
from cuq_lsp.lower.values.model import Slot, Value
from cuq_lsp.lower.values.path_ranges import PathRanges


@dataclass(eq=False, slots=True)
class Node:
    code: list[Stmt] = field(default_factory=list)
    end: "Node | Branch | Stop | None" = None  # None returns from the kernel
    loop_site: int | None = None


@dataclass(frozen=True, slots=True)
class Branch:
    site: int
    condition: Expr
    negated: Expr
    then: Node
    otherwise: Node


@dataclass(frozen=True, slots=True)
class Stop:
    site: int
    because: Because


@dataclass(eq=False, slots=True)
class OpenPath:
    """The open end of a path, and what is known there."""

    node: Node
    slots: dict[Slot, Value]
    ranges: PathRanges
    matched: tuple[tuple[Hashable, OrderingUse], ...] = ()  # the last two orderings, by their place

    @property
    def orderings(self) -> list[OrderingUse]:
        """Those that the path last matched on. One that is not a constant has an empty name."""
        return [use for _, use in self.matched]

    def fork(self) -> "OpenPath":
        """A copy at a new node, which nothing leads to yet."""
        return OpenPath(Node(), self.slots.copy(), self.ranges.copy(), self.matched)


def successors(node: Node) -> tuple[Node, ...]:
    if isinstance(node.end, Branch):
        return node.end.then, node.end.otherwise
    return (node.end,) if isinstance(node.end, Node) else ()
