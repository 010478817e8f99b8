"""What the crate already says about a launch: contracts, constant launch sites and statics."""

import contextlib
from functools import reduce

from cuq_lsp.assume.comments import InvalidComment
from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.conditions import ConditionReader, parse_condition
from cuq_lsp.assume.preconditions import Preconditions, Size, axis_name
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import BLOCK, GRID, Binary, Const, Expr, Op, Special
from cuq_lsp.kernel.naming import cell_name
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Initially
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.report.findings import Assumption
from cuq_lsp.rust import KernelSource, StatedLaunch

CONTRACT = "from the launch contract"
LAUNCHES = "as the crate launches it"


def adopt_contracts(preconditions: Preconditions, source: KernelSource, reader: ConditionReader) -> None:
    """A condition that cannot be read is left out, which only makes the check stricter."""
    declared = set(preconditions.sizes)
    for condition, span in reader.lowered.contracts:
        match condition:
            case Binary(Op.EQ, Special() as axis, Const(value)):
                preconditions.pin(axis, Size(value, CONTRACT, span))
            case _ if not declared.intersection(subexpressions(condition)):
                preconditions.limit(condition, Assumption(condition_text(condition), CONTRACT, span))
    if source.is_cooperative:
        preconditions.declare_cooperative("from `#[cooperative_launch]`")
    for text in source.requires:
        with contextlib.suppress(InvalidComment):
            preconditions.require(reader.requirements(parse_condition(text)), Assumption(text, CONTRACT))


def adopt_launches(preconditions: Preconditions, launches: tuple[StatedLaunch, ...]) -> None:
    """A size counts only if it is a constant at every launch site."""
    if not launches:
        return
    if all(launch.values.is_cooperative for launch in launches):
        preconditions.declare_cooperative(LAUNCHES, launches[0].span)
    sizes_by_site = [(*launch.block, *launch.grid) for launch in launches]
    for axis, sizes in zip(BLOCK + GRID, zip(*sizes_by_site, strict=True), strict=True):
        if preconditions.is_unsettled(axis) and all(sizes):
            _adopt_sizes(preconditions, axis, sorted(set(sizes)), launches[0].span)


def adopt_statics(preconditions: Preconditions, lowered: Lowered) -> None:
    """A comment may say otherwise, as an earlier launch could have changed them."""
    declared = {cell.buffer for cell in preconditions.initially}
    for cell in lowered.kernel.initially:
        if cell.buffer not in declared:
            span = lowered.buffer_origins[cell.buffer].span
            preconditions.require(
                [cell], Assumption(starting_value(lowered, cell), "its initial value", span)
            )


def starting_value(lowered: Lowered, cell: Initially) -> str:
    origin = lowered.buffer_origins[cell.buffer]
    name = (
        f"{origin.name}[..]"
        if cell.offset is None
        else cell_name(origin, cell.offset, cell.width, alone=True)
    )
    return f"{name} == {cell.value} at launch"


def _adopt_sizes(preconditions: Preconditions, axis: Special, sizes: list[int], span: Span) -> None:
    if len(sizes) == 1:
        preconditions.pin(axis, Size(sizes[0], LAUNCHES, span))
        return
    options: list[Expr] = [Binary(Op.EQ, axis, Const(size)) for size in sizes]
    text = f"{axis_name(axis)} is {' or '.join(map(str, sizes))}"
    preconditions.require(
        [reduce(lambda a, b: Binary(Op.EITHER, a, b), options)], Assumption(text, LAUNCHES, span)
    )
