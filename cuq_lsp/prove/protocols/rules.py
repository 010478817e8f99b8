"""The inference rules about events. Mirrors `coq/Protocol/Rules.v`. `new` is the first free position."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cuq_lsp.coq import terms as coq
from cuq_lsp.coq.data import Data, Node, node, positive
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import register_key
from cuq_lsp.prove.protocols.history import RETURNING, Mark, last_offset, last_value, mark_of, stamp, visits
from cuq_lsp.prove.protocols.logic import Event, both, either, implies
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.predicates import Predicates, collective_code

# Stands for the event that a rule's operand is about.
SUBJECT: Event = 200

About = Callable[[Event], Term]


class RuleInstance(NamedTuple):
    command: Node
    alternatives: Sequence[Sequence[Term]]


class Rules:
    def __init__(self, predicates: Predicates, one_thread: Sequence[Term]) -> None:
        self._say = predicates
        self._one_thread = one_thread

    def cases(self, condition: Term) -> RuleInstance:
        return _step("Cases", [self._say.data(condition)], [condition], [negation(condition)])

    def launching(self, i: Event) -> RuleInstance:
        return _step("Launching", [i], [self._say.within(i, fact) for fact in self._one_thread])

    def running(self, i: Event) -> RuleInstance:
        say, zero = self._say, self._say.number(0)
        rank, block = say.of(Q.RANK, i), say.of(Q.BLOCK_NUMBER, i)
        placed = [
            zero <= rank,
            rank < say.volume(Geometry.BLOCK_DIM),
            zero <= block,
            block < say.volume(Geometry.GRID_DIM),
        ]
        return _step("Running", [i], [*placed, zero <= say.of(Q.INDEX, i), zero <= say.of(Q.TIME, i)])

    def describe_marked(self, i: Event, marks: Sequence[Mark], steps: Iterable[Description]) -> RuleInstance:
        return self._describe(i, node("Rules.Marked", _marks(marks)), self._say.bears_one_of(marks, i), steps)

    def describe_writer(self, i: Event, buffer: int, steps: Iterable[Description]) -> RuleInstance:
        selected = self._say.has(P.WRITES, i) & self._say.in_buffer(buffer, i)
        return self._describe(i, node("Rules.Writing", coq.buffer(buffer, self._say.kernel)), selected, steps)

    def describe_in_warp(self, i: Event, steps: Iterable[Description]) -> RuleInstance:
        selected = self._say.positive(self._say.of(Q.COLLECTIVE, i))
        return self._describe(i, node("Rules.InWarp"), selected, steps)

    def alike(self, i: Event, j: Event, *about: About) -> RuleInstance:
        equal = self._say.all_of(each(i).eq(each(j)) for each in about)
        operands = tuple(map(self._about, about))
        return _step("Alike", [i, j, operands], [implies(self._say.same_event(i, j), equal)])

    def ordered(self, i: Event, j: Event, *marks: Mark) -> RuleInstance:
        say = self._say
        facts = [implies(say.before(i, j), say.sooner(i, j))]
        for mark in marks:
            (count, last), (later_count, later_last) = (
                [say.ghost(g(mark), e) for g in (visits, stamp)] for e in (i, j)
            )
            facts += [
                implies(say.not_after(i, j), (count <= later_count) & (last <= later_last)),
                implies(
                    say.before(i, j) & say.bears(mark, i),
                    (count < later_count) & (say.of(Q.INDEX, i) < later_last),
                ),
            ]
        return _step("Ordered", [i, j, _marks(marks)], facts)

    def latest(self, i: Event, mark: Mark, new: Event) -> RuleInstance:
        say = self._say
        found = [
            say.same(Q.BLOCK_NUMBER, new, i),
            say.same(Q.RANK, new, i),
            say.bears(mark, new),
            say.of(Q.INDEX, new) < say.of(Q.INDEX, i),
            say.sooner(new, i),
            (say.of(Q.INDEX, new) + 1).eq(say.ghost(stamp(mark), i)),
            (say.ghost(visits(mark), new) + 1).eq(say.ghost(visits(mark), i)),
            say.of(Q.OFFSET, new).eq(say.ghost(last_offset(mark), i)),
            say.of(Q.VALUE, new).eq(say.ghost(last_value(mark), i)),
        ]
        return _step("Latest", [i, positive(mark)], [say.ghost(stamp(mark), i) <= 0], found)

    def source(self, r: Event, new: Event) -> RuleInstance:
        say = self._say
        return _step(
            "Source", [r], [negation(self._can_trace(r)) | say.all_of(say.at_launch(r))], say.supplied(new, r)
        )

    def since(self, r: Event, condition: About, new: Event) -> RuleInstance:
        say, first = self._say, new + 1
        found = [condition(first), *say.in_chain(first, r)]
        return _step(
            "Since",
            [r, self._about(condition)],
            [negation(both(self._can_trace(r), say.has(P.WRITES, r), condition(r)))],
            [*found, *say.at_launch(first)],
            [negation(say.continues(new, first) & condition(new)), *found, *say.supplied(new, first)],
        )

    def relay(self, i: Event, j: Event, k: Event) -> RuleInstance:
        first, second, whole = (self._say.has(P.OBSERVES, *pair) for pair in ((i, j), (j, k), (i, k)))
        return _step("Relay", [i, j, k], [implies(first & second, whole)])

    def successor(self, a: Event, b: Event, source: Event, other_source: Event) -> RuleInstance:
        say = self._say
        fed = both(
            say.has(P.FEEDS, source, a),
            say.has(P.FEEDS, other_source, b),
            say.same_event(source, other_source),
            say.whole_source(source, a),
            say.whole_source(other_source, b),
        )
        premise = both(
            say.has(P.WRITES, a),
            say.has(P.WRITES, b),
            say.same_cell(a, b),
            say.early(a),
            say.early(b),
            (say.has(P.FRESH, a) & say.has(P.FRESH, b)) | fed,
        )
        return _step("Successor", [a, b, source, other_source], [implies(premise, say.same_event(a, b))])

    def not_stale(self, w: Event, r: Event, source: Event) -> RuleInstance:
        say = self._say
        known = both(
            say.has(P.WRITES, w),
            say.same_cell(w, r),
            say.has(P.PRECEDES, w, r),
            negation(say.same_event(w, r)),
        )
        return _step("NotStale", [w, r, source], [implies(known, self._is_newer(w, r, source))])

    def tally(
        self, last: Event, change: int, number: About, limit: Term, wanted: Term, new: Event
    ) -> RuleInstance:
        """`change` is the most that one operation adds to the cell, or if negative takes from it."""
        say, other, zero = self._say, new + 1, self._say.number(0)
        direction, stride = 1 if change > 0 else -1, say.number(abs(change))

        def scaled(quantity: Q, event: Event) -> Term:
            return say.number(direction) * say.of(quantity, event)

        sized = say.positive(say.of(Q.WIDTH, last))
        short = scaled(Q.VALUE, last) <= scaled(Q.VALUE, other) + stride * (limit - 2)
        exceeds_stride = say.sooner(new, last) & (scaled(Q.VALUE, new) + stride < scaled(Q.WRITTEN, new))
        mine, chain = number(new), say.in_chain(new, last)
        return _step(
            "Tally",
            [
                last,
                direction,
                say.data(stride),
                self._about(number),
                say.data(limit),
                say.data(wanted),
            ],
            [
                negation(
                    both(
                        say.atomic(last),
                        say.early(last),
                        sized,
                        zero <= stride,
                        zero <= wanted,
                        wanted < limit,
                    )
                )
            ],
            [short, *say.in_chain(other, last), *say.at_launch(other)],
            [
                short,
                negation(say.continues(new, other)),
                *say.in_chain(other, last),
                *say.supplied(new, other),
            ],
            [either(mine.eq(wanted), mine < 0, limit <= mine, exceeds_stride), *chain],
            [
                negation(say.same_event(new, other)),
                mine.eq(number(other)),
                *chain,
                *say.in_chain(other, last),
            ],
        )

    def no_wrap(self, i: Event, mark: Mark) -> RuleInstance:
        grows = self._say.of(Q.VALUE, i) <= self._say.of(Q.WRITTEN, i)
        return _step("NoWrap", [i, positive(mark // 2)], [implies(self._say.bears(mark, i), grows)])

    def onward(self, w: Event, i: Event, j: Event) -> RuleInstance:
        say = self._say
        knows = (say.same_event(w, i) | say.has(P.PRECEDES, w, i)) & say.not_after(i, j)
        saw = say.has(P.OBSERVES, w, i) & say.before(i, j)
        return _step("Onward", [w, i, j], [implies(knows | saw, say.has(P.PRECEDES, w, j))])

    def hand_over(self, w: Event, first: Event, write: Event, read: Event, last: Event) -> RuleInstance:
        say = self._say
        premise = both(
            say.has(P.PRECEDES, w, first),
            say.release_by(first, write),
            say.has(P.OBSERVES, write, read),
            say.acquire_by(read, last),
            say.mutual(first, last),
            either(say.has(P.FENCES, first), say.has(P.FENCES, last), say.same_cell(first, last)),
        )
        return _step(
            "HandOver", [w, first, write, read, last], [implies(premise, say.has(P.PRECEDES, w, last))]
        )

    def partner(self, w: Event, i: Event, barrier: s.Meet, rank: Term, new: Event) -> RuleInstance:
        say, mark = self._say, mark_of(barrier)
        mine, theirs = say.ghost(visits(mark), i), say.ghost(visits(mark), new)
        placed = [say.same(Q.BLOCK_NUMBER, new, i), say.of(Q.RANK, new).eq(rank)]
        tells = implies(say.has(P.PRECEDES, w, new), say.has(P.PRECEDES, w, i))
        return _step(
            "Partner",
            [w, i, coq.site(barrier.site), say.data(rank)],
            [
                negation(
                    both(say.positive(mine), say.number(0) <= rank, rank < say.volume(Geometry.BLOCK_DIM))
                )
            ],
            [*placed, say.bears(mark, new), (theirs + 1).eq(mine), say.sooner(new, i), tells],
            [*placed, say.bears(RETURNING, new), theirs < mine, say.sooner(new, i)],
        )

    def serial(self, v: Event, w: Event, f: Event, g: Event) -> RuleInstance:
        say = self._say
        fences = (say.has(P.SERIALISES, f), say.has(P.SERIALISES, g), say.mutual(f, g))
        premise = both(*fences, say.has(P.PRECEDES, v, f), say.has(P.PRECEDES, w, g))
        return _step(
            "Serial", [v, w, f, g], [implies(premise, say.has(P.PRECEDES, v, g) | say.has(P.PRECEDES, w, f))]
        )

    def unchanged(self, r: Event, other: Event, new: Event) -> RuleInstance:
        say = self._say
        premise = both(self._can_trace(r), self._can_trace(other), say.same_cell(r, other))
        return _step(
            "Unchanged",
            [r, other],
            [implies(premise, say.same(Q.VALUE, r, other))],
            [say.has(P.WRITES, new), say.same_place(new, r)],
        )

    def neighbour(
        self, w: Event, a: Event, i: Event, meeting: s.Meet, marks: Sequence[Mark], rank: Term, new: Event
    ) -> RuleInstance:
        """`a` is an arrival at the meeting, and `marks` are those of its group, each once."""
        say, mask = self._say, self._say.of(Q.MASK, a)
        applies = both(
            say.of(Q.COLLECTIVE, a).eq(collective_code(meeting)),
            say.before(a, i),
            say.number(0) <= rank,
            rank < say.volume(Geometry.BLOCK_DIM),
            (rank // WARP_SIZE).eq(say.of(Q.RANK, a) // WARP_SIZE),
            mask.eq((1 << WARP_SIZE) - 1) | say.has_bit(mask, rank),
        )
        placed = [say.same(Q.BLOCK_NUMBER, new, a), say.of(Q.RANK, new).eq(rank), say.sooner(new, i)]
        mine, theirs = say.visits_to(marks, a), say.visits_to(marks, new)
        exchanged = say.exchanged(meeting.collective, w, a, i, new)
        return _step(
            "Neighbour",
            [w, a, i, coq.collective(meeting.collective, meeting.site), _marks(marks), say.data(rank)],
            [negation(applies)],
            [say.is_misgrouped(marks, new, a)],
            [*placed, say.bears_one_of(marks, new), theirs.eq(mine), *exchanged],
            [*placed, say.bears(RETURNING, new), theirs <= mine],
        )

    def received(self, a: Event, i: Event, meeting: s.Meet, step: Description) -> RuleInstance:
        """Nothing else may write the meeting's target, and `step` is the one description with `i`'s mark."""
        assert meeting.target is not None
        say, mark = self._say, mark_of(step.statement)
        is_last = say.same_thread(a, i) & (say.of(Q.INDEX, a) + 1).eq(say.ghost(stamp(mark_of(meeting)), i))
        result = say.within(i, step.earlier[register_key(meeting.target)])
        return _step(
            "Received",
            [a, i, coq.site(meeting.site), positive(meeting.target), positive(mark)],
            [negation(say.bears(mark, i))],
            [implies(is_last, say.has(P.DEPARTS, a) & say.of(Q.RESULT, a).eq(result))],
        )

    def _is_newer(self, w: Event, r: Event, source: Event) -> Term:
        """What `r` read is not from before `w`."""
        say = self._say
        older = say.has(P.OBSERVES, source, w) | (
            say.has(P.PRECEDES, source, w) & negation(say.same_event(source, w))
        )
        return negation(say.has(P.FRESH, r)) & negation(say.has(P.FEEDS, source, r) & older)

    def _can_trace(self, r: Event) -> Term:
        return both(
            self._say.has(P.READS, r), self._say.early(r), self._say.positive(self._say.of(Q.WIDTH, r))
        )

    def _describe(
        self, i: Event, selector: Node, selected: Term, steps: Iterable[Description]
    ) -> RuleInstance:
        fitting = (self._say.fits_description(step, i) for step in steps)
        return _step("Describe", [i, selector], [negation(selected)], *fitting)

    def _about(self, about: About) -> Node:
        return self._say.data(
            self._say.relocate(about(SUBJECT), lambda event: 0 if event == SUBJECT else event + 1)
        )


def _step(rule: str, operands: Iterable[Data], *alternatives: Sequence[Term]) -> RuleInstance:
    return RuleInstance(node("Script.Apply", node(f"Rules.{rule}", *operands)), alternatives)


def _marks(marks: Iterable[Mark]) -> Data:
    return tuple(map(positive, marks))
