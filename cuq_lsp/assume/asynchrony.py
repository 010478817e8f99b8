"""What is stated about a kernel's cluster, its tensor maps and the grid before it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from cuq_lsp.assume.allow import is_allow
from cuq_lsp.assume.axes import axes_needed, axes_read
from cuq_lsp.assume.comments import InvalidComment, Node, nodes, parse_comment
from cuq_lsp.assume.conditions import ConditionReader
from cuq_lsp.assume.elements import is_written
from cuq_lsp.assume.inference import UNREAD
from cuq_lsp.assume.preconditions import GRID, Preconditions, Size
from cuq_lsp.kernel.expr import ZERO, Binary, Const, Op
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import MAX_CLUSTER, Kernel, Space
from cuq_lsp.kernel.stmt import AwaitPrevious, Operate
from cuq_lsp.kernel.walk import statements
from cuq_lsp.report.findings import Assumption
from cuq_lsp.rust import KernelSource

_NO_KERNEL = Lowered(Kernel((), (), ()), {}, (), ())


def for_lowering(source: KernelSource, definition_of: Callable[[str], str | None]) -> KernelSource:
    """With what its comments say that the lowering needs. Their faults are reported later."""
    reader = ConditionReader(_NO_KERNEL, definition_of)
    for directive in _directives(source):
        with contextlib.suppress(InvalidComment):
            if directive.data == "cluster":
                source = replace(source, cluster=source.cluster or cluster_size(directive, reader))
    return source


def _directives(source: KernelSource) -> Iterator[Node]:
    for comment in source.comments:
        with contextlib.suppress(InvalidComment):
            yield from () if is_allow(comment) else parse_comment(comment.body)


def cluster_size(directive: Node, reader: ConditionReader) -> int:
    width, *others = (reader.constant(node) for node in nodes(directive))
    if len(others) > 2 or not 1 <= width <= MAX_CLUSTER:
        raise InvalidComment(f"a cluster has 1 to {MAX_CLUSTER} blocks, on at most three axes")
    if set(others) - {1}:
        raise InvalidComment("only a cluster whose blocks lie along x is modelled")
    return width


def adopt_cluster(preconditions: Preconditions, kernel: Kernel) -> None:
    """A kernel that tells blocks apart only by their rank is meant for one cluster."""
    size, width = kernel.cluster, GRID[0]
    if size == 1:
        return
    if not preconditions.declares_cluster:
        preconditions.shown.append(Assumption(f"cluster = {size}", "from `#[cluster_launch]`"))
    if preconditions.is_open(width) and width not in axes_read(kernel.body, size) | axes_needed(kernel):
        preconditions.pin(width, Size(size, UNREAD, inferred=True))
    elif width not in preconditions.sizes or preconditions.sizes[width].value % size:
        whole = Binary(Op.EQ, Binary(Op.MOD, width, Const(size)), ZERO)
        preconditions.require(
            [whole], Assumption(f"grid.x % {size} == 0", "a grid is made of whole clusters")
        )


def after_previous_grid(preconditions: Preconditions, lowered: Lowered) -> Lowered:
    """Marks what that may still be writing: the caller's buffers, and the statics that this kernel writes."""
    kernel = lowered.kernel
    operations = (stmt.operation for stmt in statements(kernel.body) if isinstance(stmt, Operate))
    if not preconditions.is_dependent and AwaitPrevious() not in operations:
        return lowered
    buffers = list(kernel.buffers)
    for index, (buffer, origin) in enumerate(zip(buffers, lowered.buffer_origins, strict=True)):
        is_global = buffer.space is Space.GLOBAL and not buffer.share
        may_change = origin.alignment is None or is_written(kernel, index)
        buffers[index] = replace(
            buffer, unready=is_global and may_change and index not in preconditions.ready
        )
    return replace(lowered, kernel=replace(kernel, buffers=tuple(buffers)))
