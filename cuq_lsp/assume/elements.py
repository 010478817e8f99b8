"""Conditions that hold of every element of a buffer, such as `order[..] < rows`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Var, Wrap
from cuq_lsp.kernel.origin import BufferOrigin, Lowered, Shape
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Load, Stmt, Store, Update
from cuq_lsp.kernel.walk import assigned, rewrite, statements, substitute, variables

# The element's value in its own type, so below 0 if that is signed. No register has this number.
ELEMENT = Var(0)


@dataclass(frozen=True)
class EveryElement:
    buffer: int
    condition: Expr  # over `ELEMENT`, arguments and launch sizes


def element_shape(origin: BufferOrigin) -> Shape | None:
    return integer_shape(origin.shape)


def integer_shape(shape: Shape) -> Shape | None:
    """That of the integers which fill a value, if it holds nothing else."""
    while shape.element or (len(shape.fields) == 1 and shape.fields[0][2].size == shape.size):
        shape = shape.element or shape.fields[0][2]
    return shape if shape.size and not (shape.fields or shape.is_float) else None


def is_written(kernel: Kernel, buffer: int) -> bool:
    return any(
        isinstance(stmt, Store | Update) and stmt.access.buffer == buffer for stmt in statements(kernel.body)
    )


def assuming_elements(lowered: Lowered, required: Iterable[EveryElement]) -> Lowered:
    """Assumes each after every load of whole elements. Its buffer must hold integers that nobody writes."""
    for each in required:
        lowered = replace(lowered, kernel=_assuming(lowered, each))
    return lowered


def _assuming(lowered: Lowered, required: EveryElement) -> Kernel:
    kernel, shape = lowered.kernel, element_shape(lowered.buffer_origins[required.buffer])
    if shape is None or is_written(kernel, required.buffer):
        raise ValueError("only integers that the kernel leaves alone keep to a condition")
    size, signed = shape.size, shape.signed
    spare = max(assigned(kernel.body), default=0) + 1

    def followed(stmt: Stmt) -> Iterator[Stmt]:
        if not isinstance(stmt, Load) or stmt.access.buffer != required.buffer or stmt.access.width % size:
            yield stmt
            return
        offset = stmt.access.offset
        if stmt.target in variables(offset):
            yield Assign(spare, offset)
            offset = Var(spare)
        yield stmt
        straddles = Binary(Op.NE, Binary(Op.MOD, offset, Const(size)), ZERO)
        for start in range(0, stmt.access.width, size):
            bits: Expr = (
                Binary(Op.DIV, Var(stmt.target), Const(1 << 8 * start)) if start else Var(stmt.target)
            )
            value = Wrap(8 * size, signed, bits) if signed or stmt.access.width > size else bits
            holds = substitute(required.condition, {ELEMENT: value})
            yield Assume(stmt.site, Binary(Op.EITHER, straddles, holds), Because.ELEMENTS)

    return replace(kernel, body=rewrite(kernel.body, followed))
