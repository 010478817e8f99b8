"""Candidate preconditions on arguments, contents or sizes that might rule a violation out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product, takewhile
from math import prod

from cuq_lsp.kernel.dataflow import BufferValue, Source
from cuq_lsp.kernel.expr import BLOCK, GRID, Binary, Const, Expr, Geometry, Op, Param, Special
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, WARP_SIZE, Extent, Launch, Space
from cuq_lsp.kernel.stmt import Loop, MemoryStmt, Store
from cuq_lsp.kernel.walk import expressions, statements, subexpressions
from cuq_lsp.search.launches import constants
from cuq_lsp.search.launches.requirements import holds, launch_with, values_of
from cuq_lsp.search.machine.contents import Filling, Pattern
from cuq_lsp.search.outcome import Condition, Need
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.witness import Violation, Witness

_MOST_BLOCK_SHAPES = 24
_MOST_RELATIONS = 24
_FEWEST_THREADS = 8  # in a smaller block a fault may merely lack the room to show
_ROLES = (2, 3, 4)
_DISTINCT = (Pattern((1,), 1), Pattern((0,), 1), Pattern((1,), 2))
_SPACED = (Pattern((0,), 64), Pattern((64,), 64))
_SHORT = Pattern((2,))


@dataclass(frozen=True)
class Precondition:
    condition: Condition
    requires: tuple[Expr, ...] = ()
    fillings: Sequence[Filling] = ()  # the only contents to try, if there are any


def first_trips(problem: SearchProblem, launch: Launch) -> Iterator[Precondition]:
    """What a pipeline does before or after its loop may count on one trip."""
    values = values_of(launch)
    for index in problem.inputs.sizes:
        for least in map(Const, sorted(constants.divisors(problem.facts, Param(index))) or [1]):
            if holds(short := Binary(Op.LT, Param(index), least), values):
                requires = Binary(Op.LE, least, Param(index))
                yield Precondition(Condition(Need.RELATION, short, requires), (requires,))


class PreconditionCandidates:
    """For the violation that `witness` shows."""

    def __init__(self, problem: SearchProblem, witness: Witness) -> None:
        self._problem, self._witness = problem, witness
        self._facts = facts = problem.facts
        self._inputs = problem.inputs
        self._requirements = problem.requirements
        culprits = (facts.sites[witness.events[at].site] for at in witness.culprits)
        self._accesses = [stmt for stmt in culprits if isinstance(stmt, MemoryStmt)]
        self._behind_addresses = facts.behind_addresses(self._accesses)

    def __iter__(self) -> Iterator[Precondition]:
        if self._witness.violation is Violation.AFTER_EXIT:
            yield from first_trips(self._problem, self._witness.launch)
        yield from self._contents()
        yield from self._relations()
        yield from self._blocks()
        yield from self._grids()

    def _contents(self) -> Iterator[Precondition]:
        """Distinct indices; or ranges that keep apart, where other buffers hold their lengths."""
        stated = {each.elements.buffer for each in self._facts.kernel.arrangements}
        free = (each for each in self._inputs.buffers if each not in stated)
        indices = [each for each in free if BufferValue(each) in self._behind_addresses]
        if not indices or self._expects_collisions():
            return
        distinct = [self._inputs.filled_with(pattern) for pattern in _DISTINCT]
        yield Precondition(Condition(Need.CONTENTS, buffer=indices[0]), fillings=distinct)
        for buffer in indices:
            spaced = [{**self._inputs.filled_with(_SHORT), buffer: pattern} for pattern in _SPACED]
            yield Precondition(Condition(Need.CONTENTS, buffer=buffer), fillings=spaced)

    def _expects_collisions(self) -> bool:
        """A kernel that uses atomics on a location means several threads to come there."""
        events = self._witness.events
        return any(stmt.access.strong for stmt in self._accesses) or any(
            event.source is not None
            and events[event.source].thread != event.thread
            and self._facts.is_scheduled(self._facts.sites[event.site])
            for event in events
        )

    def _relations(self) -> Iterator[Precondition]:
        """An argument that spaces the threads out may be too small. None is ever too large."""
        arguments = [Param(index) for index in self._inputs.sizes]
        values = values_of(self._witness.launch)
        wanted = (
            (spacing, bound)
            for bounds in self._lower_bounds(arguments)
            for spacing in arguments
            if spacing in self._behind_addresses
            for bound in bounds
            if spacing != bound and not (isinstance(bound, Binary) and spacing in (bound.left, bound.right))
        )
        broken = [pair for pair in wanted if holds(Binary(Op.LT, *pair), values)]
        for spacing, bound in broken[:_MOST_RELATIONS]:
            requires = Binary(Op.LE, bound, spacing)
            yield Precondition(Condition(Need.RELATION, Binary(Op.LT, spacing, bound), requires), (requires,))

    def _lower_bounds(self, arguments: list[Param]) -> Iterator[Sequence[Expr]]:
        """The simplest first."""
        sizes = [size for size in (*BLOCK, *GRID) if self._requirements.pinned.get(size) != 1]
        yield [Const(1)]
        yield arguments
        yield [size for size in sizes if size in BLOCK]
        yield [Const(value) for value in sorted({2, 3, 4, *constants.sizes(self._facts)})[:6]]
        yield [Binary(Op.MUL, *pair) for pair in combinations_with_replacement(arguments, 2)]
        yield [Binary(Op.MUL, grid, block) for grid, block in zip(GRID, BLOCK, strict=True) if grid in sizes]

    def _blocks(self) -> Iterator[Precondition]:
        """The shapes that the kernel's constants suggest come first, and of those the largest."""
        suggested = {*constants.sizes(self._facts), self._widest_block()}
        has_roles = self._takes_roles(Geometry.THREAD_IDX)
        strides, least = constants.block_strides(self._facts), self._threads_to_fill_arrays()
        shapes = [
            shape
            for shape in self._extents(BLOCK, sorted({WARP_SIZE, *suggested, *(_ROLES if has_roles else ())}))
            if prod(shape) >= least
            if prod(shape) >= _FEWEST_THREADS
            or (prod(shape) > 1 and (has_roles or set(shape) <= {1, *strides}))
        ]
        shapes.sort(key=lambda shape: (len(set(shape) - {1, *suggested}), -prod(shape), shape[1:]))
        for shape in shapes[:_MOST_BLOCK_SHAPES]:
            yield Precondition(Condition(Need.LAUNCH, block=shape), _pins(BLOCK, shape))

    def _grids(self) -> Iterator[Precondition]:
        """More blocks are only "large enough", unless each block has a part of its own to play."""
        if self._takes_roles(Geometry.BLOCK_IDX):
            for shape in self._extents(GRID, _ROLES):
                yield Precondition(Condition(Need.LAUNCH, grid=shape), _pins(GRID, shape))

    def _threads_to_fill_arrays(self) -> int:
        """Fewer leave over half of a shared array unwritten when it is first read. An array may have spare
        cells for a kernel that asks the size of its block."""
        facts, least = self._facts, 1
        read = (
            part for stmt in facts.statements for expr in expressions(stmt) for part in subexpressions(expr)
        )
        adapts = not set(BLOCK).isdisjoint(read)
        looped = {
            id(inner)
            for stmt in facts.statements
            if isinstance(stmt, Loop)
            for inner in statements(stmt.body)
        }
        for index, buffer in enumerate(facts.kernel.buffers):
            accesses = (stmt for stmt in facts.accesses if stmt.access.buffer == index)
            stores = list(takewhile(lambda stmt: isinstance(stmt, Store), accesses))
            is_plain = stores and not adapts and looped.isdisjoint(map(id, stores))
            if buffer.space is Space.SHARED and buffer.size and is_plain:
                least = max(least, buffer.size // (2 * sum(stmt.access.width for stmt in stores)) + 1)
        return least

    def _takes_roles(self, geometry: Geometry) -> bool:
        """Whether this index decides branches and yet no address."""

        def uses(sources: set[Source]) -> bool:
            return any(isinstance(source, Special) and source.geometry is geometry for source in sources)

        addresses = self._facts.behind_addresses(self._facts.accesses)
        return uses(self._facts.steering.values) and not uses(addresses)

    def _widest_block(self) -> int:
        """What the assumptions allow, if they set a limit."""
        fitted = self._requirements.fit_sizes((1, 1, 1), (MAX_BLOCK_THREADS, 1, 1))
        return WARP_SIZE if fitted is None or fitted[1][0] == MAX_BLOCK_THREADS else fitted[1][0]

    def _extents(self, sizes: tuple[Special, ...], candidates: Sequence[int]) -> Iterator[Extent]:
        """Those that the assumptions allow, other than the witness's own."""
        pinned = self._requirements.pinned
        launch = self._witness.launch
        for x, y, z in product(*([pinned[size]] if size in pinned else candidates for size in sizes)):
            moved = launch_with(launch, dict(zip(sizes, (x, y, z), strict=True)))
            if (
                moved != launch
                and x * y * z <= MAX_BLOCK_THREADS
                and self._requirements.admits_sizes(moved.grid, moved.block)
            ):
                yield x, y, z


def _pins(sizes: tuple[Special, ...], extent: Extent) -> tuple[Expr, ...]:
    return tuple(Binary(Op.EQ, size, Const(value)) for size, value in zip(sizes, extent, strict=True))
