"""Guesses, from the shape of an index, the conditions under which different digits give different cells.

In `row * pitch + col`, all that stands below `pitch` must fit within it. Whether that is enough is for a
proof to say.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from math import gcd
from typing import NamedTuple

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.allocations import ALLOCATION_STRIDE
from cuq_lsp.kernel.expr import BitCount, Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Load, MemoryStmt
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.bounds.elements import Elements, Need
from cuq_lsp.prove.bounds.maximum import Maximiser, spelled
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.invariants import infer_invariants
from cuq_lsp.prove.phases.symbolic_state import register_key, term_of
from cuq_lsp.prove.phases.views import View
from cuq_lsp.search.launches.requirements import Requirements

# Two accesses that lie this many elements apart are in different rows, and not neighbours.
_LEAST_ROW = 256
_WIDE_BITS = 32


@dataclass(frozen=True)
class _Index:
    """An offset, as the digit that multiplies each product of arguments."""

    digits: dict[Monomial, Polynomial]
    width: int
    facts: tuple[Term, ...]  # the innermost first


class Guess(NamedTuple):
    need: Need
    is_doubtful: bool = False  # a bug would suggest it too, so only a proof speaks for it


def stride_conditions(
    kernel: Kernel, sites: Collection[int], lengths: Container[Param], tables: Container[int], budget: Budget
) -> list[Guess]:
    """For the accesses at these sites, together with every write to their buffer.

    A condition may speak of the elements of `tables`. It speaks of `lengths` only if nothing else will do.
    """
    return _Guesser(ProofContext(kernel, budget), lengths, tables).conditions(sites)


class _Guesser:
    def __init__(self, context: ProofContext, lengths: Container[Param], tables: Container[int]) -> None:
        self._context, self._formulas = context, context.formulas
        self._lengths, self._tables = lengths, tables
        self._elements = Elements(self._formulas)
        self._doubtful: set[Term] = set()
        self._rooms: dict[Term, Polynomial] = {}  # for each inequality, what it says is not negative
        self._algebra, self._atoms = Algebra(context.formulas), context.formulas.numbered
        pinned = Requirements(context.kernel).pinned
        self._plain = {
            self._formulas.make(leaf): self._formulas.make(value)
            for leaf, value in pinned.items()
            if isinstance(leaf, Special)
        }
        ranges = list(map(self._exact, context.pairs.index_facts))
        self._maximiser = Maximiser(self._algebra, ranges, self._elements.__contains__)
        self._maxima: dict[tuple[Polynomial, tuple[Term, ...]], tuple[Polynomial, ...]] = {}

    def conditions(self, sites: Collection[int]) -> list[Guess]:
        offsets = list(self._offsets(sites))
        indices = [_Index(self._digits(offset), width, facts) for offset, width, facts in offsets]
        found = [*self._between_arguments(indices), *self._within_constants(indices)]
        for offset, _, facts in offsets:
            found += self._for_masks(offset, facts)
        found = [each for each in dict.fromkeys(found) if self._elements.count_in(each) < 2]
        found = [each for each in found if not any(map(_unpacks, each.subterms()))]
        kept = (each for each in found if not any(self._is_weaker(each, other) for other in found))
        return [Guess(self._elements.need(each), each in self._doubtful) for each in kept]

    def _is_weaker(self, one: Term, other: Term) -> bool:
        if one is other or not {one, other} <= self._rooms.keys():
            return False
        return all(k > 0 for _, k in poly.subtract(self._rooms[one], self._rooms[other]))

    def _offsets(self, sites: Collection[int]) -> Iterator[tuple[Term, int, tuple[Term, ...]]]:
        context = self._context
        view = View(frozenset(map(register_key, context.relevance.followed)), infer_invariants(context))
        steps = [
            (step, step.statement)
            for step in context.describe(view).steps
            if isinstance(step.statement, MemoryStmt)
        ]
        buffers = {stmt.access.buffer for _, stmt in steps if stmt.site in sites}
        self._elements.note_loads((step for step, _ in steps), self._tables)
        for step, stmt in steps:
            if stmt.site in sites or (stmt.access.buffer in buffers and not isinstance(stmt, Load)):
                offset = term_of(step.earlier, self._formulas.of(stmt.access.offset))
                facts = tuple(map(self._exact, reversed(step.later.facts)))
                yield from [(self._exact(offset), stmt.access.width, facts)] if offset else ()

    def _exact(self, term: Term) -> Term:
        """As if no wide integer wrapped, and with the sizes that are fixed filled in."""
        if term not in self._plain:
            parts = [*map(self._exact, term.operands)]
            is_wide = isinstance(term.head, WrapTo) and term.head.bits >= _WIDE_BITS
            is_wide &= term not in self._elements
            self._plain[term] = parts[0] if is_wide else self._formulas.make(term.head, *parts)
        return self._plain[term]

    def _digits(self, offset: Term) -> dict[Monomial, Polynomial]:
        digits = defaultdict(list)
        for monomial, k in self._with_remainders(self._algebra.polynomial(offset)):
            stride = tuple(atom for atom in monomial if self._is_of_arguments(atom))
            if abs(k) < ALLOCATION_STRIDE:
                digits[stride].append((tuple(atom for atom in monomial if atom not in stride), k))
        return {stride: poly.total(summands) for stride, summands in digits.items()}

    def _with_remainders(self, p: Polynomial) -> Polynomial:
        """Reads `i - i / n * n` as `i % n`."""
        for atom in sorted(self._maximiser.atoms_of(p), key=hash):
            if atom.head is Op.DIV:
                number, divisor = map(self._algebra.polynomial, atom.operands)
                whole = poly.multiply(divisor, self._algebra.polynomial(atom))
                times = poly.quotient(tuple(each for each in p if each[1] < 0), whole) if whole else ()
                remainder = self._algebra.polynomial(atom.operands[0] % atom.operands[1])
                p = poly.add(p, poly.multiply(times, poly.subtract(number, poly.add(whole, remainder))))
        return p

    def _between_arguments(self, indices: Sequence[_Index]) -> Iterator[Term]:
        strides = {stride for index in indices for stride in index.digits}
        levels = [stride for stride in strides if _unit(index.digits.get(stride, ()) for index in indices)]
        levels.sort(key=lambda stride: self._rank(stride, indices))
        if starts := self._starts_within_rows(levels, indices):
            yield from self._side_by_side(starts, indices)
            joined = [_with_starts(index, starts) for index in indices]
            yield from self._nested([each for each in levels if each not in starts], joined)
        elif len(levels) == 2 and poly.cofactor(levels[1], levels[0]) is None:
            # Rows and columns both have a stride, and either may be the smaller.
            ways = [list(self._nested(order, indices)) for order in (levels, levels[::-1])]
            if all(ways):
                yield reduce(Term.__or__, map(self._formulas.conjunction, ways))
        elif levels:
            yield from self._nested(levels, indices)

    def _starts_within_rows(self, levels: Sequence[Monomial], indices: Sequence[_Index]) -> list[Monomial]:
        """Those that no index multiplies and no rows lie within: `half` in `row * pitch + half + i`."""
        varying = {each for index in indices for each, digit in index.digits.items() if poly.varying(digit)}
        rows = [each for each in levels if each and each in varying]
        if not rows or () not in levels:
            return []

        def bounding(level: Monomial) -> set[Term]:
            maxima = (self._maximum(poly.varying(each.digits.get(level, ())), each.facts) for each in indices)
            return {atom for cases in maxima for case in cases for atom in self._maximiser.atoms_of(case)}

        has_no_last_row = not (most := bounding(rows[-1])) or any(
            isinstance(each.head, Special) for each in most
        )
        widths = {atom.number for atom in bounding(())}
        return [
            each
            for each in levels
            if each and each not in varying and all(poly.cofactor(each, row) is None for row in rows)
            if has_no_last_row or widths.issuperset(each)
        ]

    def _side_by_side(self, starts: Sequence[Monomial], indices: Sequence[_Index]) -> Iterator[Term]:
        """Each part of a row ends before the next starts. They lie as their arguments are declared."""
        parts = defaultdict(list)
        for index in indices:
            parts[_start(index, starts)].append((index.digits.get((), ()), index.width, index))
        order = sorted(parts, key=lambda start: (len(start), [(self._declared(m), k) for m, k in start]))
        for before, after in pairwise(order):
            for extent in self._extents(parts[before]):
                yield from self._at_most(poly.add(before, extent), after)

    def _declared(self, stride: Monomial) -> int:
        arguments = (each.head for atom in stride for each in self._atoms[atom].unknowns)
        return max((each.index for each in arguments if isinstance(each, Param)), default=0)

    def _rank(self, stride: Monomial, indices: Sequence[_Index]) -> tuple[int, bool, int]:
        """Blocks take the outer dimensions, and the strides of those are declared first."""
        atoms = (atom for index in indices for atom in self._maximiser.atoms_of(index.digits.get(stride, ())))
        is_inner = any(
            isinstance(each.head, Var) or getattr(each.head, "geometry", None) is Geometry.THREAD_IDX
            for atom in atoms
            for each in atom.unknowns
        )
        return len(stride), not is_inner, -self._declared(stride)

    def _nested(self, levels: Sequence[Monomial], indices: Sequence[_Index]) -> Iterator[Term]:
        if levels[0]:
            yield from self._at_most(poly.constant(1), poly.single(levels[0]))
        for inner, outer in pairwise(levels):
            units = [_unit(index.digits.get(level, ()) for index in indices) for level in (inner, outer)]
            digits = [
                (index.digits.get(inner, ()), units[0] if inner else index.width, index) for index in indices
            ]
            for extent in self._extents(digits):
                needed, row = poly.multiply(extent, poly.single(inner)), poly.single(outer)
                yield from self._at_most(needed, poly.scale(row, units[1]))
                yield from self._whole_tiles(row, units[1], needed)

    def _whole_tiles(self, row: Polynomial, unit: int, needed: Polynomial) -> Iterator[Term]:
        """A guard on the first of four elements lets the last lie three past the row, unless 4 divides it."""
        overrun = poly.subtract(needed, poly.scale(row, unit))
        if not poly.varying(overrun) and (size := poly.constant_of(overrun) // unit + 1) > 1:
            self._doubtful.add(condition := (spelled(self._algebra, row) % size).eq(0))
            yield condition

    def _within_constants(self, indices: Sequence[_Index]) -> Iterator[Term]:
        """Literal strides, such as the 4096 of `token * 4096 + row`, even once its loop is unrolled."""
        digits = [(index.digits.get((), ()), index) for index in indices]
        starts = sorted({poly.constant_of(digit) for digit, _ in digits})
        least_row = _LEAST_ROW * max((index.width for index in indices), default=1)
        rows = (after - starts[0] for before, after in pairwise(starts) if after - before >= least_row)
        factors = {abs(k) for digit, _ in digits for _, k in poly.varying(digit)}
        for stride in sorted({*factors, *list(rows)[:1]})[1:]:
            below = [
                (
                    poly.add(
                        tuple(each for each in poly.varying(digit) if abs(each[1]) < stride),
                        poly.constant((poly.constant_of(digit) - starts[0]) % stride),
                    ),
                    index.width,
                    index,
                )
                for digit, index in digits
            ]
            for extent in self._extents(below):
                yield from self._at_most(extent, poly.constant(stride))

    def _for_masks(self, offset: Term, facts: tuple[Term, ...]) -> Iterator[Term]:
        """`i & (size - 1)` is `i % size` for a power of two."""
        for part in dict.fromkeys(offset.subterms()):
            for number, mask in (part.operands, part.operands[::-1]) if part.head is Op.AND else ():
                if mask.unknowns and all(map(_is_uniform, mask.unknowns)):
                    size = poly.add(self._algebra.polynomial(mask), poly.constant(1))
                    yield self._formulas.make(BitCount.ONES, spelled(self._algebra, size)).eq(1)
                    for extent in self._extents(
                        [(self._algebra.polynomial(number), 1, _Index({}, 1, facts))]
                    ):
                        yield from self._at_most(extent, size)

    def _extents(self, digits: Iterable[tuple[Polynomial, int, _Index]]) -> list[Polynomial]:
        """From the least of these digits to the end of the greatest, given the size of each; in cases."""
        ends: dict[Polynomial, int] = {}
        starts = []
        for digit, size, index in digits:
            starts.append(self._least(digit))
            if not (cases := self._maximum(poly.varying(digit), index.facts)):
                return []
            for case in cases:
                end = poly.constant_of(case) + poly.constant_of(digit) + size
                ends[poly.varying(case)] = max(end, ends.get(poly.varying(case), end))
        return [poly.add(most, poly.constant(end - min(starts))) for most, end in ends.items()]

    def _least(self, digit: Polynomial) -> int:
        """Its constant, unless sizes make up for that: `width - 1 - t` counts down to 0."""
        constant, terms = poly.constant_of(digit), poly.varying(digit)
        sizes = (
            k
            for monomial, k in terms
            if k > 0 and all(_is_uniform(each) for atom in monomial for each in self._atoms[atom].unknowns)
        )
        counts_down = constant < 0 and any(k < 0 for _, k in terms)
        return min(constant + sum(sizes), 0) if counts_down else constant

    def _maximum(self, p: Polynomial, facts: tuple[Term, ...]) -> tuple[Polynomial, ...]:
        if (p, facts) not in self._maxima:
            self._context.budget.check()
            own = tuple(
                fact for fact in facts if all(each.head not in self._lengths for each in fact.unknowns)
            )
            bounds = (
                self._maximiser.maximum(p, each, takes_minimum=False) for each in dict.fromkeys([own, facts])
            )
            bound = min(filter(None, bounds), key=lambda each: each.slack, default=None)
            self._maxima[p, facts] = bound.cases if bound else ()
        return self._maxima[p, facts]

    def _at_most(self, low: Polynomial, high: Polynomial) -> Iterator[Term]:
        """In lowest terms. Nothing if it always holds, or if it leaves no room for a real launch."""
        room = poly.subtract(high, low)
        while room and (common := set.intersection(*(set(monomial) for monomial, _ in room))):
            room = poly.quotient(room, poly.single((min(common),)))
        room = self._without_quotient(poly.tighten(room))
        gains, losses = ([(m, sign * k) for m, k in room if sign * k > 0] for sign in (1, -1))
        may_grow = any(monomial for monomial, _ in gains) or sum(k * 2 ** len(m) for m, k in room) >= 0
        if losses and poly.varying(room) and may_grow:
            is_strict = len(losses) > 1 and losses[0] == ((), 1)
            low_term, high_term = spelled(self._algebra, losses[is_strict:]), spelled(self._algebra, gains)
            condition = low_term < high_term if is_strict else low_term <= high_term
            self._rooms[condition] = room
            yield condition

    def _without_quotient(self, room: Polynomial) -> Polynomial:
        """`n / 2 >= width` is `n >= 2 * width`."""
        for monomial, k in room:
            atom = self._atoms[monomial[0]] if k == 1 and len(monomial) == 1 else None
            if atom is not None and atom.head is Op.DIV:
                number, divisor = map(self._algebra.polynomial, atom.operands)
                if not poly.varying(divisor) and poly.constant_of(divisor) > 0:
                    return poly.add(
                        number, poly.multiply(divisor, poly.subtract(room, poly.single(monomial)))
                    )
        return room

    def _is_of_arguments(self, atom: int) -> bool:
        return all(isinstance(each.head, Param) for each in self._atoms[atom].unknowns)


def _start(index: _Index, starts: Sequence[Monomial]) -> Polynomial:
    return poly.total((each, poly.constant_of(index.digits.get(each, ()))) for each in starts)


def _with_starts(index: _Index, starts: Sequence[Monomial]) -> _Index:
    """With those counted in its lowest digit."""
    lowest = poly.add(index.digits.get((), ()), _start(index, starts))
    return replace(index, digits=index.digits | {(): lowest})


def _unit(digits: Iterable[Polynomial]) -> int:
    """The least step between two values of these digits. 0 if they are all one constant."""
    first, *others = digits
    return gcd(
        poly.content(poly.varying(first)), *(poly.content(poly.subtract(each, first)) for each in others)
    )


def _unpacks(term: Term) -> bool:
    """Half of a 64-bit argument. The search is too slow at finding launches that meet a condition on one."""
    return term.head in (Op.DIV, Op.MOD) and term.operands[1].head == 1 << _WIDE_BITS


def _is_uniform(unknown: Term) -> bool:
    sizes = (Geometry.BLOCK_DIM, Geometry.GRID_DIM)
    return isinstance(unknown.head, Param) or (
        isinstance(unknown.head, Special) and unknown.head.geometry in sizes
    )
