"""Two threads of one launch in one formula. Mirrors `coq/Proof/Pairs.v` exactly."""

from cuq_lsp.kernel.expr import INDEX_GEOMETRIES, Geometry, Param, Special, Var
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, MAX_THREADS, WARP_SIZE, Kernel
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Formulas, Renaming, negation

AXES = range(3)


class Pairs:
    """The first thread keeps the indices; those of the second become variables."""

    def __init__(self, kernel: Kernel, formulas: Formulas) -> None:
        self.formulas = formulas
        self.first, self.second = Renaming(self._of_first), Renaming(self._of_second)

        self.index_facts = indices = self._index_facts()
        self.one_thread = (*self._requirements(kernel), *self._size_facts(), *indices)
        self.two_threads = (*self.one_thread, *map(self.second, indices))

        same_thread, same_block = (
            [self.alike(index) for index in self.axes(each)] for each in INDEX_GEOMETRIES
        )
        self.in_one_block = (negation(formulas.conjunction(same_thread)), *same_block)
        self.in_two_blocks = (negation(formulas.conjunction(same_block)),)

        (x, y, z), (width, height, _) = self.axes(Geometry.THREAD_IDX), self.axes(Geometry.BLOCK_DIM)
        self.rank = x + width * (y + height * z)
        self.warp, self.lane = self.rank // WARP_SIZE, self.rank % WARP_SIZE

    def alike(self, term: Term) -> Term:
        return self.second(term).eq(self.first(term))

    def axes(self, geometry: Geometry) -> list[Term]:
        return [self.formulas.make(Special(geometry, axis)) for axis in AXES]

    def _of_first(self, unknown: Term) -> Term:
        return self.formulas.variable(2 * unknown.head.index) if isinstance(unknown.head, Var) else unknown

    def _of_second(self, unknown: Term) -> Term:
        match unknown.head:
            case Var(index):
                return self.formulas.variable(4 * index + 1)
            case Special(geometry, axis) if geometry in INDEX_GEOMETRIES:
                return self.formulas.variable(8 * (axis + 1) + (3 if geometry is Geometry.THREAD_IDX else 7))
        return unknown

    def _requirements(self, kernel: Kernel) -> list[Term]:
        make = self.formulas.make
        ranges = [
            bound
            for index, scalar in enumerate(kernel.params)
            for bound in (make(scalar.lowest) <= make(Param(index)), make(Param(index)) <= scalar.highest)
        ]
        at_origin = Renaming(
            lambda unknown: unknown if self.second(unknown) is unknown else self.formulas.false
        )
        return [*ranges, *(at_origin(self.formulas.of(required)) for required in kernel.requires)]

    def _size_facts(self) -> list[Term]:
        block, grid, limit = self.axes(Geometry.BLOCK_DIM), self.axes(Geometry.GRID_DIM), MAX_THREADS + 1
        facts = [
            fact
            for threads, blocks in zip(block, grid, strict=True)
            for fact in (threads <= MAX_BLOCK_THREADS, blocks < limit, blocks * threads < limit)
        ]
        threads, blocks = (x * y * z for x, y, z in (block, grid))
        return [*facts, threads <= MAX_BLOCK_THREADS, blocks * threads < limit]

    def _index_facts(self) -> list[Term]:
        ranges = [(Geometry.THREAD_IDX, Geometry.BLOCK_DIM), (Geometry.BLOCK_IDX, Geometry.GRID_DIM)]
        return [
            fact
            for axis in AXES
            for index, size in ranges
            for fact in (
                self.formulas.false <= self.axes(index)[axis],
                self.axes(index)[axis] < self.axes(size)[axis],
            )
        ]
