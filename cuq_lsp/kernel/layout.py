"""The sizes and alignments that a kernel's accesses must respect. Mirrors `coq/Kernel/Bounds.v`."""

from collections.abc import Mapping
from dataclasses import dataclass

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param


@dataclass(frozen=True, slots=True)
class Allocation:
    """`length` elements of `element` bytes, from a multiple of `boundary`."""

    length: Const | Param
    element: int
    boundary: int
    base: Expr | None = None  # its address, if the kernel looks at that

    @property
    def bytes(self) -> Expr:
        return Binary(Op.MUL, self.length, Const(self.element))


Layout = Mapping[int, Allocation]  # by buffer; each access carries the alignment that it needs
