"""Global buffers in which each block or thread keeps to its own region. Mirrors `coq/Proof/Regions.v`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum

from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import term_of


class Owner(Enum):
    """With the index that tells two neighbours apart."""

    BLOCK = Geometry.BLOCK_IDX
    THREAD = Geometry.THREAD_IDX


_MANY_ACCESSES = {Owner.BLOCK: 6, Owner.THREAD: 24}  # with fewer, comparing each two of them is as quick


def find_regions(
    kernel: Kernel,
    pairs: Pairs,
    owner: Owner,
    steps: Sequence[Description],
    is_refuted: Callable[[Goal], bool],
) -> dict[int, int]:
    """The bytes that an owner has of each such buffer. The guess is what an offset gains per index."""
    offsets: dict[int, list[Term | None]] = defaultdict(list)
    for step in steps:
        if isinstance(step.statement, MemoryStmt):
            access = step.statement.access
            offsets[access.buffer].append(term_of(step.earlier, pairs.formulas.of(access.offset)))
    index, found = (pairs.axes(owner.value)[0].number,), {}
    for buffer, (offset, *others) in offsets.items():
        if offset and len(others) >= _MANY_ACCESSES[owner] and kernel.buffers[buffer].space is Space.GLOBAL:
            size = dict(Algebra().polynomial(offset)).get(index)
            if size and all(map(is_refuted, region_goals(pairs, owner, {buffer: size}, steps))):
                found[buffer] = size
    return found


def region_goals(
    pairs: Pairs, owner: Owner, regions: Mapping[int, int], steps: Sequence[Description]
) -> Iterator[Goal]:
    (x, y, z), (width, height, _) = pairs.axes(Geometry.BLOCK_IDX), pairs.axes(Geometry.GRID_DIM)
    number = x + width * (y + height * z)
    if owner is Owner.THREAD:
        columns, rows, layers = pairs.axes(Geometry.BLOCK_DIM)
        number = number * (columns * rows * layers) + pairs.rank
    for step in steps:
        if isinstance(step.statement, MemoryStmt) and (access := step.statement.access).buffer in regions:
            size, outside = regions[access.buffer], []
            if offset := term_of(step.earlier, pairs.formulas.of(access.offset)):
                within = offset - number * size
                outside.append((within < 0) | (pairs.formulas.make(size - access.width) < within))
            yield Goal(Purpose.REGION, tuple(outside), step.later.facts[::-1], pairs.one_thread, (step,))
