"""Predicates on events, such as "same thread". Mirrors the first half of `coq/Protocol/Rules.v`."""

from collections.abc import Iterable, Iterator, Sequence

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.program import WARP_SIZE, Initially, Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.formulas import negation, substitute
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import term_of
from cuq_lsp.prove.protocols.history import (
    CLOCK,
    Mark,
    is_in_warp,
    mark_of,
    offset_term,
    strength_of,
    value_term,
    visits,
)
from cuq_lsp.prove.protocols.logic import Event, Logic, both, either, implies
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q

_SPACES = {Space.GLOBAL: 0, Space.SHARED: 1, Space.LOCAL: 2}


class Predicates(Logic):
    def all_of(self, parts: Iterable[Term]) -> Term:
        return both(*parts, self.formulas.true)

    def any_of(self, parts: Iterable[Term]) -> Term:
        return either(*parts, self.formulas.false)

    def same(self, quantity: Q, i: Event, j: Event) -> Term:
        return self.of(quantity, i).eq(self.of(quantity, j))

    def same_thread(self, i: Event, j: Event) -> Term:
        return self.same(Q.BLOCK_NUMBER, i, j) & self.same(Q.RANK, i, j)

    def same_event(self, i: Event, j: Event) -> Term:
        return self.same_thread(i, j) & self.same(Q.INDEX, i, j)

    def before(self, i: Event, j: Event) -> Term:
        return self.same_thread(i, j) & (self.of(Q.INDEX, i) < self.of(Q.INDEX, j))

    def not_after(self, i: Event, j: Event) -> Term:
        return self.same_thread(i, j) & (self.of(Q.INDEX, i) <= self.of(Q.INDEX, j))

    def sooner(self, i: Event, j: Event) -> Term:
        return self.of(Q.TIME, i) < self.of(Q.TIME, j)

    def no_later(self, i: Event, j: Event) -> Term:
        return self.of(Q.TIME, i) <= self.of(Q.TIME, j)

    def early(self, i: Event) -> Term:
        return self.of(Q.TIME, i) < self.of(Q.HORIZON, i)

    def positive(self, term: Term) -> Term:
        return self.formulas.false < term

    def bears(self, mark: Mark, i: Event) -> Term:
        return self.of(Q.MARK, i).eq(mark)

    def bears_one_of(self, marks: Iterable[Mark], i: Event) -> Term:
        return self.any_of(self.bears(mark, i) for mark in marks)

    def atomic(self, i: Event) -> Term:
        return self.has(P.READS, i) & self.has(P.WRITES, i)

    def same_place(self, i: Event, j: Event) -> Term:
        return both(
            self.same(Q.SPACE, i, j),
            self.same(Q.BUFFER_NUMBER, i, j),
            (self.of(Q.SPACE, i) < 1) | self.same(Q.BLOCK_NUMBER, i, j),
            (self.of(Q.SPACE, i) < 2) | self.same(Q.RANK, i, j),
        )

    def same_cell(self, i: Event, j: Event) -> Term:
        return both(self.same_place(i, j), self.same(Q.OFFSET, i, j), self.same(Q.WIDTH, i, j))

    def overlaps(self, i: Event, j: Event) -> Term:
        starts = (
            self.of(Q.OFFSET, a) < self.of(Q.OFFSET, b) + self.of(Q.WIDTH, b) for a, b in ((i, j), (j, i))
        )
        return both(self.same_place(i, j), *starts)

    def reaches(self, i: Event, j: Event) -> Term:
        reach = self.of(Q.REACH, i)
        return (self.formulas.true < reach) | (self.positive(reach) & self.same(Q.BLOCK_NUMBER, i, j))

    def mutual(self, i: Event, j: Event) -> Term:
        return (self.reaches(i, j) & self.reaches(j, i)) | self.same_thread(i, j)

    def first_race(self, i: Event, j: Event) -> list[Term]:
        return [
            negation(self.same_thread(i, j)),
            self.overlaps(i, j),
            self.has(P.WRITES, i) | self.has(P.WRITES, j),
            negation(self.same_cell(i, j) & self.mutual(i, j)),
            negation(self.has(P.PRECEDES, i, j)),
            negation(self.has(P.PRECEDES, j, i)),
            *(self.of(Q.TIME, each) <= self.of(Q.HORIZON, each) for each in (i, j)),
        ]

    def in_buffer(self, buffer: int, i: Event) -> Term:
        space = _SPACES[self.kernel.buffers[buffer].space]
        return self.of(Q.SPACE, i).eq(space) & self.of(Q.BUFFER_NUMBER, i).eq(buffer)

    def at_launch(self, r: Event) -> list[Term]:
        return [self.has(P.FRESH, r), *(self._starts_as(r, cell) for cell in self.kernel.initially)]

    def whole_source(self, w: Event, r: Event) -> Term:
        ordered = either(self.mutual(w, r), self.has(P.PRECEDES, w, r), negation(self.has(P.WRITES, r)))
        return self.same_cell(w, r) & ordered

    def supplied(self, w: Event, r: Event) -> list[Term]:
        whole = both(
            self.has(P.FEEDS, w, r),
            self.of(Q.WRITTEN, w).eq(self.of(Q.VALUE, r)),
            implies(self.mutual(w, r), self.has(P.OBSERVES, w, r)),
        )
        return [
            self.has(P.WRITES, w),
            self.overlaps(w, r),
            self.sooner(w, r),
            implies(self.whole_source(w, r), whole),
        ]

    def continues(self, w: Event, r: Event) -> Term:
        return both(self.has(P.READS, w), self.same_cell(w, r), self.mutual(w, r))

    def leads_to(self, i: Event, last: Event) -> Term:
        return self.same_event(i, last) | (self.has(P.OBSERVES, i, last) & self.sooner(i, last))

    def in_chain(self, i: Event, last: Event) -> list[Term]:
        return [self.has(P.READS, i), self.has(P.WRITES, i), self.same_cell(i, last), self.leads_to(i, last)]

    def release_by(self, first: Event, write: Event) -> Term:
        return both(
            self.has(P.RELEASES, first),
            self.has(P.WRITES, write),
            self.positive(self.of(Q.REACH, write)),
            self.same_event(first, write) | (self.before(first, write) & self.has(P.FENCES, first)),
        )

    def acquire_by(self, read: Event, last: Event) -> Term:
        return both(
            self.has(P.ACQUIRES, last),
            self.has(P.READS, read),
            self.positive(self.of(Q.REACH, read)),
            negation(self.has(P.REDUCES, read)),
            self.same_event(read, last) | (self.before(read, last) & self.has(P.FENCES, last)),
        )

    def has_bit(self, bits: Term, rank: Term) -> Term:
        return (bits.apply(Op.SHR, rank % WARP_SIZE) % 2).eq(1)

    def visits_to(self, marks: Sequence[Mark], i: Event) -> Term:
        return self.ghost(visits(marks[0]), i) + self.visits_to(marks[1:], i) if marks else self.number(0)

    def is_misgrouped(self, marks: Sequence[Mark], i: Event, arrival: Event) -> Term:
        """`i` shows that the marks are not just those of the arrival's group."""
        alike = self.same(Q.COLLECTIVE, i, arrival) & self.same(Q.MASK, i, arrival)
        listed = self.bears_one_of(marks, i)
        return (alike & negation(listed)) | (negation(alike) & listed)

    def exchanged(self, what: s.Collective, w: Event, a: Event, i: Event, b: Event) -> list[Term]:
        """What arrival `a`, which `i` follows, gets from arrival `b` at the same meeting."""
        result = self.of(Q.RESULT, a)

        def vote(own: Term, other: Term, alike: Term) -> list[Term]:
            return [
                self.number(0) <= result,
                result < 1 << WARP_SIZE,
                implies(own, self.has_bit(result, self.of(Q.RANK, a))),
                implies(other, self.has_bit(result, self.of(Q.RANK, b))),
                implies(self.has(P.DEPARTS, b) & alike, self.same(Q.RESULT, b, a)),
            ]

        match what:
            case s.Collective.SYNC:
                return [implies(self.has(P.PRECEDES, w, b), self.has(P.PRECEDES, w, i))]
            case s.Collective.SHUFFLE:
                is_source = self.of(Q.LANE, a).eq(self.of(Q.RANK, b) % WARP_SIZE)
                return [implies(is_source, result.eq(self.of(Q.VALUE, b)))]
            case s.Collective.BALLOT:
                own, other = (negation(self.of(Q.VALUE, each).eq(0)) for each in (a, b))
                return vote(own, other, self.number(1))
            case s.Collective.MATCH:
                return vote(self.same(Q.VALUE, a, a), self.same(Q.VALUE, a, b), self.same(Q.VALUE, a, b))
        return []

    def fits_description(self, step: Description, i: Event) -> list[Term]:
        return [
            *(self.of(quantity, i).eq(value) for quantity, value in self._fixed_quantities(step.statement)),
            *(self.bit(wanted, i).eq(int(value)) for wanted, value in _fixed_properties(step.statement)),
            *(
                unknown.eq(self.within(i, term))
                for unknown, term in self._varying(step, i)
                if term is not None
            ),
            *(self.within(i, fact) for fact in reversed(step.later.facts)),
        ]

    def _starts_as(self, r: Event, cell: Initially) -> Term:
        offset = self.of(Q.OFFSET, r)
        there = both(
            self.of(Q.SPACE, r).eq(0) & self.of(Q.BUFFER_NUMBER, r).eq(cell.buffer),
            self.of(Q.WIDTH, r).eq(cell.width),
            (offset % cell.width).eq(0) if cell.offset is None else offset.eq(cell.offset),
        )
        return implies(there, self.of(Q.VALUE, r).eq(cell.value % (1 << 8 * cell.width)))

    def _fixed_quantities(self, statement: s.Stmt | None) -> Iterator[tuple[Q, int]]:
        access, strong = statement and access_of(statement), strength_of(statement)
        yield Q.MARK, mark_of(statement)
        yield Q.SPACE, _SPACES[self.kernel.buffers[access.buffer].space] if access else 0
        yield Q.BUFFER_NUMBER, access.buffer if access else 0
        yield Q.WIDTH, access.width if access else 0
        yield Q.REACH, 0 if strong is None else 2 if strong.scope.covers(s.Scope.GPU) else 1
        yield Q.COLLECTIVE, collective_code(statement) if is_in_warp(statement) else 0

    def _varying(self, step: Description, i: Event) -> Iterator[tuple[Term, Term | None]]:
        def look(index: int) -> Term | None:
            return (step.earlier if index % 2 else step.later.known).get(index // 2)

        formulas, statement = self.formulas, step.statement
        yield self.of(Q.OFFSET, i), substitute(offset_term(formulas, statement), look)
        yield self.of(Q.VALUE, i), substitute(value_term(formulas, statement), look)
        if isinstance(statement, s.Store | s.Update):
            written = formulas.make(WrapTo(8 * statement.access.width, False), formulas.of(statement.value))
            known = step.earlier if isinstance(statement, s.Store) else step.later.known
            yield self.of(Q.WRITTEN, i), term_of(known, written)
        if isinstance(statement, s.Meet) and statement.mask is not None:
            yield self.of(Q.MASK, i), term_of(step.earlier, formulas.of(statement.mask))
            yield self.of(Q.LANE, i), term_of(step.earlier, formulas.of(statement.lane))
        for key, term in step.earlier.items():
            if key % 2:
                yield self.of(Q.INDEX, i) if key // 2 == CLOCK else self.ghost(key // 2, i), term


def collective_code(meeting: s.Meet) -> int:
    code = list(s.Collective).index(meeting.collective) + 1
    return code + meeting.site if s.is_aligned(meeting) else code


def _fixed_properties(statement: s.Stmt | None) -> Iterator[tuple[P, bool]]:
    strong = strength_of(statement)
    yield P.READS, isinstance(statement, s.Load | s.Update)
    yield P.WRITES, isinstance(statement, MemoryStmt) and not isinstance(statement, s.Load)
    yield P.REDUCES, isinstance(statement, s.Update) and statement.reduction
    yield P.FENCES, isinstance(statement, s.Fence)
    yield P.ACQUIRES, strong is not None and strong.order.acquires
    yield P.RELEASES, strong is not None and strong.order.releases
    yield P.SERIALISES, isinstance(statement, s.Fence) and statement.strong.order is s.Order.SC
