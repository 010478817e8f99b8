"""Global buffers that are cut into equal stretches, one for each block. Mirrors `coq/Proof/Territories.v`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from cuq_lsp.arith.formula import Algebra
from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.prove.generator import Description
from cuq_lsp.prove.knowledge import term_of
from cuq_lsp.prove.obligations import Accessing, Goal, Purpose
from cuq_lsp.prove.pairs import Pairs

_MANY_ACCESSES = 6  # with fewer, comparing each two of them is as quick


def find_territories(
    kernel: Kernel, pairs: Pairs, steps: Sequence[Description], is_refuted: Callable[[Goal], bool]
) -> dict[int, int]:
    """The bytes that a block has of each such buffer. The guess is what an offset gains per block."""
    offsets: dict[int, list[Term | None]] = defaultdict(list)
    for step in steps:
        if isinstance(step.statement, Accessing):
            access = step.statement.access
            offsets[access.buffer].append(term_of(step.earlier, pairs.formulas.of(access.offset)))
    block_index, found = (pairs.axes(Geometry.BLOCK_IDX)[0].number,), {}
    for buffer, (offset, *others) in offsets.items():
        if offset and len(others) >= _MANY_ACCESSES and kernel.buffers[buffer].space is Space.GLOBAL:
            stretch = dict(Algebra().polynomial(offset)).get(block_index)
            if stretch and all(map(is_refuted, territory_goals(pairs, {buffer: stretch}, steps))):
                found[buffer] = stretch
    return found


def territory_goals(
    pairs: Pairs, territories: Mapping[int, int], steps: Sequence[Description]
) -> Iterator[Goal]:
    (x, y, z), (width, height, _) = pairs.axes(Geometry.BLOCK_IDX), pairs.axes(Geometry.GRID_DIM)
    block = x + width * (y + height * z)
    for step in steps:
        if isinstance(step.statement, Accessing) and (access := step.statement.access).buffer in territories:
            stretch, strays = territories[access.buffer], []
            if offset := term_of(step.earlier, pairs.formulas.of(access.offset)):
                within = offset - block * stretch
                strays.append((within < 0) | (pairs.formulas.make(stretch - access.width) < within))
            yield Goal(Purpose.TERRITORY, tuple(strays), step.later.facts[::-1], pairs.one_thread, (step,))
