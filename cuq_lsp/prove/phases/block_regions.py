"""Global buffers of which each block uses only its own region. Mirrors `coq/Proof/BlockRegions.v`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import term_of

_MANY_ACCESSES = 6  # with fewer, comparing each two of them is as quick


def find_block_regions(
    kernel: Kernel, pairs: Pairs, steps: Sequence[Description], is_refuted: Callable[[Goal], bool]
) -> dict[int, int]:
    """The bytes that a block has of each such buffer. The guess is what an offset gains per block."""
    offsets: dict[int, list[Term | None]] = defaultdict(list)
    for step in steps:
        if isinstance(step.statement, MemoryStmt):
            access = step.statement.access
            offsets[access.buffer].append(term_of(step.earlier, pairs.formulas.of(access.offset)))
    block_index, found = (pairs.axes(Geometry.BLOCK_IDX)[0].number,), {}
    for buffer, (offset, *others) in offsets.items():
        if offset and len(others) >= _MANY_ACCESSES and kernel.buffers[buffer].space is Space.GLOBAL:
            size = dict(Algebra().polynomial(offset)).get(block_index)
            if size and all(map(is_refuted, region_goals(pairs, {buffer: size}, steps))):
                found[buffer] = size
    return found


def region_goals(
    pairs: Pairs, block_regions: Mapping[int, int], steps: Sequence[Description]
) -> Iterator[Goal]:
    (x, y, z), (width, height, _) = pairs.axes(Geometry.BLOCK_IDX), pairs.axes(Geometry.GRID_DIM)
    block = x + width * (y + height * z)
    for step in steps:
        if (
            isinstance(step.statement, MemoryStmt)
            and (access := step.statement.access).buffer in block_regions
        ):
            size, strays = block_regions[access.buffer], []
            if offset := term_of(step.earlier, pairs.formulas.of(access.offset)):
                within = offset - block * size
                strays.append((within < 0) | (pairs.formulas.make(size - access.width) < within))
            yield Goal(Purpose.BLOCK_REGION, tuple(strays), step.later.facts[::-1], pairs.one_thread, (step,))
