"""The largest block that a kernel's own constants allow.

Three things call for a bound: an array of fixed size under a thread index, a literal stride, as in
`out[block * 128 + t]`, and the first step of a reduction. The sizes come from the buffers, so no bounds check
needs to be there.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from math import prod

from cuq_lsp.assume.axes import needs_whole_warps
from cuq_lsp.assume.path_conditions import GuardedStatement, constant_term, guarded_statements, linear_terms
from cuq_lsp.assume.reductions import reduced_extents
from cuq_lsp.assume.slices import inside
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.program import MAX_BLOCK, MAX_BLOCK_THREADS, WARP_SIZE, Kernel
from cuq_lsp.kernel.stmt import Assume, Because, Load, Meet, MemoryStmt, Stmt, Store
from cuq_lsp.kernel.walk import expressions, statements, subexpressions, variables

# A loop that steps by less than this walks neighbours; it does not stand in for the block's size.
_SMALLEST_LOOP_STRIDE = 8


class Limit(StrEnum):
    ARRAY = "an array's size"
    STRIDE = "a literal stride"
    REDUCTION = "the first step of a reduction"


@dataclass(frozen=True, order=True)
class Bound:
    extent: int
    site: int
    limit: Limit
    is_doubtful: bool = False  # a slip in a kernel for a larger block looks the same
    rival: int = 0  # the larger block that the kernel's other constants allow, if only doubtful ones say less


def block_bounds(kernel: Kernel, known: Mapping[int, int], wanted: list[int]) -> dict[int, Bound]:
    """For those of the `wanted` axes that have one, given the `known` extents of others."""
    guarded = list(guarded_statements(kernel.body))
    extents = dict(known)
    bounds = {}
    for axis in wanted:
        most = min(MAX_BLOCK[axis], MAX_BLOCK_THREADS // prod(extents.values()))
        found = [
            (bound, bound.limit is Limit.STRIDE and isinstance(place.stmt, Load))
            for place in guarded
            for bound in _bounds_at(kernel, place, axis, extents, most)
        ]
        strided = [bound.site for bound, _ in found if bound.limit is Limit.STRIDE]
        found += ((bound, False) for bound in _written_out(guarded, axis, strided) if bound.extent <= most)
        if (
            axis == 0
            and (reduced := max(reduced_extents(kernel, guarded), default=None))
            and reduced[0] <= most
        ):
            found.append((Bound(*reduced, Limit.REDUCTION, is_doubtful=True), False))
        if axis == 0 and found and all(may_overlap for _, may_overlap in found) and _works_by_lanes(kernel):
            found = [(bound, bound.extent != WARP_SIZE) for bound, _ in found]
        if needed := [bound for bound, may_overlap in found if not may_overlap]:
            # Overlapping reads harm nobody, so their strides only round a bound down to whole warps.
            least = min(needed).extent
            near = [bound for bound, _ in found if bound.extent % WARP_SIZE == 0 and least < 2 * bound.extent]
            bounds[axis] = _with_rival(min(needed + near), [bound for bound, _ in found])
            extents[axis] = bounds[axis].extent
    return bounds


def _with_rival(chosen: Bound, found: Sequence[Bound]) -> Bound:
    plain = min((each.extent for each in found if not each.is_doubtful), default=0) // WARP_SIZE * WARP_SIZE
    return replace(chosen, rival=plain) if chosen.is_doubtful and plain > chosen.extent else chosen


def _bounds_at(
    kernel: Kernel, place: GuardedStatement, axis: int, extents: Mapping[int, int], most: int
) -> Iterator[Bound]:
    stmt, index = place.stmt, Special(Geometry.THREAD_IDX, axis)

    def holds(condition: Expr, position: int) -> bool:
        corner = {other: extent - 1 for other, extent in extents.items()} | {axis: position}
        return evaluate(condition, lambda leaf: _at_corner(leaf, corner, place)) != 0

    def reaches(position: int) -> bool:
        about_index = [guard for guard in place.guards if index in subexpressions(guard)]
        return all(
            holds(guard, position)
            if _is_known(guard, place) and not variables(guard)
            else _grows_with_grid(guard)
            for guard in about_index
        )

    # Under `if t < 128` the kernel has said how many threads of a block take part.
    is_capped = any(_is_upper_limit(guard, index) and not holds(guard, most - 1) for guard in place.guards)
    for site, check in () if is_capped else _index_limits(kernel, stmt):
        if index in subexpressions(check) and _is_known(check, place) and not holds(check, most - 1):
            extent = bisect_left(range(most), True, key=lambda position: not holds(check, position))
            if extent > 1 and reaches(extent):
                yield Bound(extent, site, Limit.ARRAY)
    if isinstance(stmt, Load | Store):
        is_by_warp = _warp(index) in subexpressions(stmt.access.offset)
        for stride in _strides(stmt.access.offset, index, place, not is_capped):
            if 1 < stride <= most and reaches(stride):
                yield Bound(stride, stmt.site, Limit.STRIDE, is_doubtful=is_by_warp)


def _works_by_lanes(kernel: Kernel) -> bool:
    """Where such a kernel reads with a stride of 32, a second warp would repeat the first.

    One that works out which warp it is expects several.
    """
    stmts, warp = list(statements(kernel.body)), _warp(Special(Geometry.THREAD_IDX, 0))
    has_barrier = any(isinstance(stmt, Meet) and stmt.mask is None for stmt in stmts)
    numbers_warps = any(warp in subexpressions(expr) for stmt in stmts for expr in expressions(stmt))
    return not (has_barrier or numbers_warps) and needs_whole_warps(kernel.body)


def _warp(index: Special) -> Expr:
    return Binary(Op.DIV, index, Const(WARP_SIZE))


def _written_out(guarded: Sequence[GuardedStatement], axis: int, strided: Sequence[int]) -> Iterator[Bound]:
    """The stride of a loop that is written out, as in `tile[t] = a; tile[t + 256] = b`.

    Two stores that overlap by mistake look the same. So no barrier may lie between them, and each `strided`
    access must be repeated at that distance too: else a smaller block would leave most of its row untouched.
    """
    index, barriers = Special(Geometry.THREAD_IDX, axis), 0
    rows = defaultdict(list)
    for place in guarded:
        barriers += isinstance(place.stmt, Meet) and place.stmt.mask is None
        is_open = all(_grows_with_grid(guard) for guard in place.guards if index in subexpressions(guard))
        if isinstance(place.stmt, Load | Store) and is_open:
            access, terms = place.stmt.access, next(linear_terms(place.stmt.access.offset))
            if terms.get(index, 0) > 0 and _is_literal(terms, index):
                row = barriers, type(place.stmt), access.buffer, frozenset(terms.items())
                rows[row].append((constant_term(access.offset) / terms[index], place.stmt.site))
    distances: dict[int, set[float]] = {}
    bounds: list[Bound] = []
    for (_, kind, *_), starts in rows.items():
        steps = [(after - before, site) for (before, _), (after, site) in pairwise(sorted(starts))]
        distances |= {site: {step for step, _ in steps} for _, site in starts}
        if kind is Store:
            bounds += (
                Bound(int(step), site, Limit.STRIDE, is_doubtful=not strided)
                for step, site in steps
                if step and not step % WARP_SIZE
            )
    return (each for each in bounds if all(each.extent in distances.get(site, ()) for site in strided))


def _index_limits(kernel: Kernel, stmt: Stmt) -> Iterator[tuple[int, Expr]]:
    """What a statement asks of its thread: to stay in a buffer of known size, or not to panic."""
    if isinstance(stmt, Assume) and stmt.because is Because.PANIC:
        yield stmt.site, stmt.condition
    elif isinstance(stmt, MemoryStmt) and (size := kernel.buffers[stmt.access.buffer].size):
        yield stmt.site, inside(stmt.access, Const(size))


def _strides(offset: Expr, index: Special, place: GuardedStatement, between_blocks: bool) -> Iterator[int]:
    for terms in linear_terms(offset):
        for atom in terms:
            counter = place.counters.get(atom)
            if counter and counter.step >= _SMALLEST_LOOP_STRIDE:
                start = next(linear_terms(counter.start))
                if start.get(index) == 1 and _is_literal(start, index):
                    yield counter.step
                yield from _strides(counter.start, index, place, between_blocks)
        for group, threads in _groups_of(index, terms) if _is_literal(terms, index) else ():
            for rows in _rows(terms, terms[group], place, between_blocks):
                yield rows * threads


def _groups_of(index: Special, terms: Mapping[Expr, int]) -> Iterator[tuple[Expr, int]]:
    """The terms that number the threads or the warps of a block, each with its threads for one number."""
    for group, threads in ((index, 1), (_warp(index), WARP_SIZE)):
        if terms.get(group, 0) > 0:
            yield group, threads


def _rows(
    terms: Mapping[Expr, int], unit: int, place: GuardedStatement, between_blocks: bool
) -> Iterator[int]:
    """How many units lie between one value of another index or counter and the next."""
    for atom, factor in terms.items():
        if _is_about_grid(atom) and not between_blocks:
            continue
        step = 1 if isinstance(atom, Special) else place.counters[atom].step if atom in place.counters else 0
        is_long = isinstance(atom, Special) or factor * step >= unit * _SMALLEST_LOOP_STRIDE
        if factor * step % unit == 0 and is_long and factor * step > unit:
            yield factor * step // unit


def _is_upper_limit(guard: Expr, index: Special) -> bool:
    match guard:
        case Binary(Op.LT | Op.LE, left, Const()) | Binary(
            Op.EQ, Binary(Op.LT | Op.LE, Const(), left), Const(0)
        ):
            return left == index
    return False


def _is_literal(terms: Mapping[Expr, int], index: Special) -> bool:
    size = Special(Geometry.BLOCK_DIM, index.axis)
    return all(size not in subexpressions(atom) for atom in terms)


def _is_known(condition: Expr, place: GuardedStatement) -> bool:
    """Whether a thread's position in its block decides the condition, on the first trip of loops."""
    return all(
        _is_known(place.counters[part].start, place)
        if part in place.counters
        else not isinstance(part, Var | Param) and not _is_about_grid(part)
        for part in subexpressions(condition)
    )


def _grows_with_grid(guard: Expr) -> bool:
    """`block * size + t < n` lets every thread of some block through; `t < n` may not."""
    return any(map(_is_about_grid, subexpressions(guard)))


def _is_about_grid(expr: Expr) -> bool:
    return isinstance(expr, Special) and expr.geometry in (Geometry.BLOCK_IDX, Geometry.GRID_DIM)


def _at_corner(leaf: Expr, corner: Mapping[int, int], place: GuardedStatement) -> int:
    """The value for the last thread of a block that ends at `corner`."""
    if isinstance(leaf, Special):
        return corner.get(leaf.axis, 0) + (leaf.geometry is Geometry.BLOCK_DIM)
    return evaluate(place.counters[leaf].start, lambda inner: _at_corner(inner, corner, place))
