"""The buffers behind the pointers that a kernel finds in global memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op
from cuq_lsp.kernel.naming import field_path
from cuq_lsp.kernel.origin import BufferOrigin, Shape
from cuq_lsp.kernel.stmt import Body, Store, Update
from cuq_lsp.kernel.walk import statements

POINTER_BYTES = 8
_DEEPEST_ARRAY = 2  # of arrays of pointers to arrays of pointers


@dataclass
class StoredPointers:
    """Those at fixed places count as further arguments. Those at computed places share one buffer.

    That holds only while the kernel never overwrites them, which is checked once it is lowered.
    """

    distrusted: set[str] = field(default_factory=set)  # the names of buffers
    arrays: set[str] = field(default_factory=set)  # likewise, those with a pointer at a computed place
    followed: set[tuple[int, int]] = field(default_factory=set)  # buffer and offset
    numbers: set[tuple[int, int]] = field(default_factory=set)  # likewise, the words read as numbers
    also_numbers: set[tuple[str, int]] = field(default_factory=set)  # both, by the buffer's name

    def learn(self, body: Body, origins: Sequence[BufferOrigin]) -> bool:
        """True if the kernel has to be lowered again."""
        stmts = statements(body) if self.followed or self.arrays else ()
        writes = [stmt.access for stmt in stmts if isinstance(stmt, Store | Update)]
        overwritten = {
            origins[buffer].name
            for access in writes
            for buffer, offset in self.followed
            if access.buffer == buffer
            and (not isinstance(access.offset, Const) or -access.width < access.offset.value - offset < 8)
        }
        overwritten |= self.arrays & {origins[access.buffer].name for access in writes} - self.distrusted
        both = {(origins[buffer].name, offset) for buffer, offset in self.followed & self.numbers}
        # `ys[0]` was taken for an argument before `ys[i]` showed that it is one of an array.
        is_split = any(origins[buffer].name in self.arrays for buffer, _ in self.followed)
        is_news = bool(overwritten or both - self.also_numbers or is_split)
        self.distrusted |= overwritten
        self.also_numbers |= both
        self.followed.clear()
        self.numbers.clear()
        return is_news


def element_name(origin: BufferOrigin, offset: int) -> str:
    name, shape = origin.name, origin.shape
    if origin.indexed and (offset >= shape.size or not shape.fields):
        shape = Shape(0, element=shape)
    while shape.element or shape.fields:
        if shape.element:
            index, offset = divmod(offset, max(shape.element.size, 1))
            name, shape = f"{name}[{index}]", shape.element
        else:
            field_name, start, shape = max(shape.fields, key=lambda each: (each[1] <= offset, each[1]))
            name, offset = f"{name}.{field_name}", offset - start
    return name


def array_name(table: BufferOrigin, offset: Expr, pointee: Shape) -> str | None:
    """For all pointers in the same field of any element: `jobs[..].out`.

    None if the field is not known, and for a linked structure, whose nodes are met at several depths.
    """
    if table.has_allocations and (pointee == table.shape or table.name.count("[..]") >= _DEEPEST_ARRAY):
        return None
    if not (table.indexed and len(table.shape.fields) > 1):
        return f"{table.name}[..]"
    start = _remainder(offset, table.shape.size)
    return None if start is None else f"{table.name}[..]{field_path(table, start, POINTER_BYTES)}"


def _remainder(offset: Expr, size: int) -> int | None:
    match offset:
        case Const(value):
            return value % size
        case Binary(Op.MUL, left, right) if 0 in (_remainder(left, size), _remainder(right, size)):
            return 0
        case Binary(Op.ADD, left, right):
            first, second = _remainder(left, size), _remainder(right, size)
            return None if first is None or second is None else (first + second) % size
    return None
