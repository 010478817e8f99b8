"""What is stated about a kernel's cluster, its tensor maps, its elections and the grid before it."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from cuq_lsp.assume.axes import axes_needed, axes_read
from cuq_lsp.assume.comments import InvalidComment, Node, nodes, parse_comment, text_of, tokens
from cuq_lsp.assume.conditions import ConditionReader
from cuq_lsp.assume.inference import UNREAD
from cuq_lsp.assume.preconditions import Preconditions, Size
from cuq_lsp.assume.stated import LAUNCHES
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.expr import GRID, ZERO, Binary, Const, Op
from cuq_lsp.kernel.origin import ELECTION, Lowered
from cuq_lsp.kernel.program import EVERY_LANE, MAX_CLUSTER, Box, Kernel, Space
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import Assign, AwaitPrevious, Body, Load, Meet, Operate, Stmt
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.report.findings import Assumption
from cuq_lsp.rust import KernelSource

_ELEMENT = re.compile(r"(?:[iuf]|bf|tf)(8|16|32|64)")
_NO_KERNEL = Lowered(Kernel((), (), ()), {}, (), ())


def for_lowering(source: KernelSource, definition_of: Callable[[str], str | None]) -> KernelSource:
    """With what its comments and launches say that the lowering needs. Their faults are reported later."""
    reader, cluster, boxes = ConditionReader(_NO_KERNEL, definition_of), None, dict[str, Box]()
    for directive, body in _directives(source):
        with contextlib.suppress(InvalidComment):
            if directive.data == "cluster":
                cluster = cluster or cluster_size(directive, reader)
            elif directive.data == "box":
                boxes.setdefault(*declared_box(directive, body, reader))
    return replace(source, cluster=cluster, boxes=tuple((_launched_boxes(source) | boxes).items()))


def _directives(source: KernelSource) -> Iterator[tuple[Node, str]]:
    for comment in source.comments:
        with contextlib.suppress(InvalidComment):
            yield from ((each, comment.body) for each in parse_comment(comment.body))


def declared_box(directive: Node, body: str, reader: ConditionReader) -> tuple[str, Box]:
    name, *extents = nodes(directive)
    element = _ELEMENT.fullmatch(tokens(directive)[-1])
    if not element:
        raise InvalidComment("a box is of a type such as `u8`, `f16`, `bf16` or `f32`")
    box = Box(tuple(map(reader.constant, extents)), int(element[1]) // 8, is_total=len(extents) == 1)
    if not box.is_valid:
        raise InvalidComment(
            f"a box has up to {Box.MOST_AXES} axes of 1 to 256 elements, "
            "and the first spans a multiple of 16 bytes"
        )
    return text_of(name, body), box


def _launched_boxes(source: KernelSource) -> dict[str, Box]:
    """Those on which all launch sites agree."""
    passed = zip(source.parameters, *(launch.values.boxes for launch in source.launches), strict=False)
    return {parameter.name: boxes[0] for parameter, *boxes in passed if len(set(boxes)) == 1 and boxes[0]}


def adopt_boxes(preconditions: Preconditions, source: KernelSource) -> None:
    declared = {text_of(nodes(each)[0], body) for each, body in _directives(source) if each.data == "box"}
    for name, box in _launched_boxes(source).items():
        if name not in declared:
            preconditions.shown.append(Assumption(box_text(name, box), LAUNCHES, source.launches[0].span))


def box_text(name: str, box: Box) -> str:
    return f"the box of `{name}` is {' x '.join(map(str, box.extents))} elements of {8 * box.element} bits"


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
    """Marks what that may still be writing: the caller's buffers, and the statics that can change."""
    kernel = lowered.kernel
    operations = (stmt.operation for stmt in statements(kernel.body) if isinstance(stmt, Operate))
    if not preconditions.is_dependent and AwaitPrevious() not in operations:
        return lowered
    buffers, loads = (
        list(kernel.buffers),
        (each for each in statements(kernel.body) if isinstance(each, Load)),
    )
    made_up = {each.access.buffer for each in loads if lowered.origins[each.site].operation == ELECTION}
    for index, (buffer, origin) in enumerate(zip(buffers, lowered.buffer_origins, strict=True)):
        is_global = buffer.space is Space.GLOBAL and not buffer.share and index not in made_up
        buffers[index] = replace(buffer, unready=is_global and origin.name not in preconditions.ready)
    return replace(lowered, kernel=replace(kernel, buffers=tuple(buffers)))


def electing_first_lanes(preconditions: Preconditions, lowered: Lowered, budget: Budget) -> Lowered:
    """A proof about asynchronous code has to know which thread issues what."""
    body = lowered.kernel.body
    sites = {site for site, origin in lowered.origins.items() if origin.operation == ELECTION}
    masks = {stmt.mask for stmt in statements(body) if isinstance(stmt, Meet) and stmt.site in sites}
    if masks != {EVERY_LANE} or not is_asynchronous(lowered.kernel):
        return lowered

    def settled(stmt: Stmt) -> Body:
        if isinstance(stmt, Meet) and stmt.site in sites and stmt.target is not None:
            return replace(stmt, target=None), Assign(stmt.target, Const(1))
        return (Assign(stmt.target, ZERO),) if isinstance(stmt, Load) and stmt.site in sites else (stmt,)

    place = lowered.origins[min(sites)].frames[-1]
    preconditions.shown.append(Assumption("`elect.sync` chooses lane 0", "as the hardware does", place))
    return simplify(replace(lowered, kernel=replace(lowered.kernel, body=rewrite(body, settled))), budget)
