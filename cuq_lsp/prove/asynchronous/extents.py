"""The stretch of a buffer that accesses keep to in one trip: a stage of a ring, without its swizzle.

Most orders between accesses hold of their whole extents, so one argument serves for all in one place.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import inf

from cuq_lsp.kernel import intervals
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.intervals import ANY, Range
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo
from cuq_lsp.prove.phases.formulas import Renaming
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import named_terms, term_of


def extents(
    pairs: Pairs, steps: Sequence[Description], place_of: Callable[[s.Stmt], int]
) -> dict[Description, tuple[Term, Term]]:
    """For each access that has them, its least and its greatest offset."""
    algebra = Algebra(pairs.formulas)
    groups: dict[tuple[int, int, type, Term], dict[Description, Range]] = {}
    for step in steps:
        access = step.statement
        if isinstance(access, s.MemoryStmt) and (split := _split(pairs, algebra, step, access)):
            key = place_of(access), access.access.buffer, type(access), split[0]
            groups.setdefault(key, {})[step] = split[1]
    found: dict[Description, tuple[Term, Term]] = {}
    for (*_, base), ranges in groups.items():
        low, high = reduce(intervals.hull, ranges.values())
        found |= dict.fromkeys(ranges, (base + int(low), base + int(high)))
    return found


def _split(
    pairs: Pairs, algebra: Algebra, step: Description, access: s.MemoryStmt
) -> tuple[Term, Range] | None:
    """The part of the offset that the trip and the launch decide, and the range of the rest."""
    offset = term_of(step.earlier, pairs.formulas.of(access.access.offset))
    if offset is None:
        return None
    named = named_terms(step.later.facts)
    ranges, paced = _Ranges((*pairs.one_thread, *step.later.facts)), _paced(step)
    base = []
    rest: Range = 0, 0
    for monomial, factor in algebra.polynomial(Renaming(lambda each: named.get(each, each))(offset)):
        part = algebra.term(((monomial, 1),))
        if any(each in paced or _is_of_launch(each) for each in part.unknowns):
            base.append((monomial, factor))
        else:
            rest = intervals.add_multiple(rest, ranges.of(part), factor)
    return (algebra.term(tuple(base)), rest) if rest[0] > -inf and rest[1] < inf else None


def _paced(step: Description) -> set[Term]:
    """The variables that move with the counts."""

    def variables(term: Term) -> set[Term]:
        return {each for each in term.unknowns if isinstance(each.head, Var)}

    paced = {each for key, term in step.earlier.items() if key % 2 for each in variables(term)}
    for fact in (*step.later.facts, *step.later.facts):
        if fact.head in (Op.EQ, Op.EITHER) and not paced.isdisjoint(fact.unknowns):
            paced |= variables(fact)
    return paced


def _is_of_launch(unknown: Term) -> bool:
    head = unknown.head
    return isinstance(head, Param) or (isinstance(head, Special) and head.geometry is Geometry.BLOCK_IDX)


class _Ranges:
    def __init__(self, facts: Iterable[Term]) -> None:
        self._known: dict[Term, Range] = {}
        comparisons = [
            part for fact in facts for part in fact.conjuncts() if part.head in (Op.EQ, Op.LT, Op.LE)
        ]
        for fact in (*comparisons, *comparisons):
            left, right = fact.operands
            if fact.head is Op.EQ and right.head == 0 and left.head in (Op.LT, Op.LE):
                self._order(left.operands[1], left.operands[0], left.head is Op.LE)
            else:
                self._order(left, right, fact.head is Op.LT)
                if fact.head is Op.EQ:
                    self._order(right, left, False)

    def of(self, term: Term) -> Range:
        own: Range = ANY
        match term.head:
            case int(value):
                own = value, value
            case Op() as op:
                own = intervals.of_operation(op, *map(self.of, term.operands))
            case WrapTo(bits, signed):
                inner, whole = self.of(term.operands[0]), intervals.of_type(bits, signed)
                own = inner if intervals.within(inner, whole) else whole
            case head if head is SELECT:
                own = intervals.hull(*map(self.of, term.operands[1:]))
        return intervals.meet(own, self._known.get(term, ANY))

    def _order(self, lesser: Term, greater: Term, is_strict: bool) -> None:
        low, high = self.of(lesser), self.of(greater)
        self._known[lesser] = low[0], min(low[1], high[1] - is_strict)
        self._known[greater] = max(high[0], low[0] + is_strict), high[1]
        if lesser.head is Op.DIV and isinstance(lesser.operands[1].head, int):
            self._order(lesser.operands[0], (greater + int(not is_strict)) * lesser.operands[1], True)
