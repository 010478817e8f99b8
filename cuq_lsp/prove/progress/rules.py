"""The rules that hold once every thread has come to rest. Mirrors `coq/Progress/Waits.v`."""

from collections.abc import Iterable, Sequence
from functools import reduce

from cuq_lsp.coq.data import Data, node, positive
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op, Var
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Renaming, negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.progress.polls import INDEX, MARGIN, OFFSET, VALUE, Poll, Polling
from cuq_lsp.prove.protocols.history import RETURNING, Mark, mark_of, visits
from cuq_lsp.prove.protocols.logic import Event, both, implies
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.predicates import Predicates
from cuq_lsp.prove.protocols.rules import RuleInstance, Rules

_OWN = {VALUE: Q.VALUE, OFFSET: Q.OFFSET, INDEX: Q.INDEX}


class RestingRules(Rules):
    def __init__(
        self, say: Predicates, one_thread: Sequence[Term], polling: Polling, promise: Residency
    ) -> None:
        super().__init__(say, one_thread)
        self._polling, self._promise = polling, promise

    def running(self, i: Event) -> RuleInstance:
        command, [facts] = super().running(i)
        return RuleInstance(command, [[self._say.early(i), *facts]])

    def only_reads(self, i: Event) -> Term:
        say = self._say
        polled = say.bears_one_of((mark_of(poll.read) for poll in self._polling.polls.values()), i)
        kept = self._level(Q.VALUE, i).eq(self._level(Q.WRITTEN, i))
        return say.has(P.READS, i) & (negation(say.has(P.WRITES, i)) | (polled & kept))

    def alters(self, i: Event) -> Term:
        return self._say.has(P.WRITES, i) & negation(self.only_reads(i))

    def final(self, i: Event, block: Term, rank: Term, new: Event) -> RuleInstance:
        say, own = self._say, self._say.of(Q.BLOCK_NUMBER, i)
        started = {
            Residency.ANY_ORDER: block.eq(own),
            Residency.IN_ORDER: (say.number(0) <= block) & (block <= own),
            Residency.TOGETHER: (say.number(0) <= block) & (block < say.volume(Geometry.GRID_DIM)),
        }
        found = [say.of(Q.BLOCK_NUMBER, new).eq(block), say.of(Q.RANK, new).eq(rank), say.has(P.RESTS, new)]
        absent = negation(both(started[self._promise], *self._is_rank(rank)))
        return _step("Final", [i, say.data(block), say.data(rank)], [absent], found)

    def standing(self, i: Event, meetings: Iterable[Description], new: Event) -> RuleInstance:
        say = self._say
        returned = [say.bears(RETURNING, i), negation(say.has(P.READS, i))]
        failing = (self._failing(i, poll) for poll in self._polling.polls.values())
        blocked_at = (self._blocked_at(i, step, new) for step in meetings)
        return _step("Standing", [i], [negation(say.has(P.RESTS, i))], returned, *failing, *blocked_at)

    def recent(self, last: Event, i: Event) -> RuleInstance:
        say = self._say
        near = say.of(Q.INDEX, last) <= say.of(Q.INDEX, i) + MARGIN
        premise = both(
            say.has(P.RESTS, last),
            say.has(P.READS, last),
            say.same_thread(last, i),
            near,
            say.has(P.READS, i),
        )
        return _step("Recent", [last, i], [implies(premise, say.has(P.CURRENT, i) & self.only_reads(i))])

    def closing(self, last: Event, i: Event) -> RuleInstance:
        say = self._say
        idle = say.has(P.READS, last) & (say.has(P.FENCES, i) | self.only_reads(i))
        premise = say.has(P.RESTS, last) & say.same_thread(last, i)
        return _step("Closing", [last, i], [implies(premise, say.not_after(i, last) | idle)])

    def lasting(self, r: Event, new: Event) -> RuleInstance:
        say, first = self._say, new + 1
        alike = self._level(Q.VALUE, first).eq(self._level(Q.VALUE, r))
        found = [say.has(P.CURRENT, first), self.only_reads(first), alike, *self._behind(first, r)]
        return _step(
            "Lasting",
            [r],
            [negation(both(*self._is_final_poll(r)))],
            [*found, *say.at_launch(first)],
            [negation(say.continues(new, first) & self.only_reads(new)), *found, *say.supplied(new, first)],
        )

    def undisturbed(self, w: Event, r: Event, source: Event) -> RuleInstance:
        say = self._say
        premise = both(say.has(P.CURRENT, r), self.alters(w), say.same_cell(w, r), self.only_reads(r))
        return _step("Undisturbed", [w, r, source], [implies(premise, self._is_newer(w, r, source))])

    def alone(self, r: Event, source: Event, other: Event, other_source: Event) -> RuleInstance:
        say = self._say
        finals = (
            both(say.has(P.CURRENT, read), say.has(P.FEEDS, w, read), self.alters(w), say.same_cell(w, read))
            for read, w in ((r, source), (other, other_source))
        )
        premise = both(*finals, say.same_cell(r, other), self.only_reads(r), self.only_reads(other))
        return _step(
            "Alone",
            [r, source, other, other_source],
            [implies(premise, say.same_event(source, other_source))],
        )

    def all_visits(self, marks: Sequence[Mark], i: Event) -> Term:
        counts = (self._say.ghost(visits(mark), i) for mark in reversed(marks))
        return reduce(lambda total, count: count + total, counts, self._say.number(0))

    def counted(self, r: Event, marks: Sequence[Mark], rank: Term, each: Term, new: Event) -> RuleInstance:
        assert self._promise is Residency.TOGETHER
        say, first = self._say, new + 1
        value, written = say.of(Q.VALUE, new), say.of(Q.WRITTEN, new)
        earlier = self._behind(first, r)
        enough = say.of(Q.VALUE, first) + each * say.volume(Geometry.GRID_DIM) <= say.of(Q.VALUE, r)
        return _step(
            "Counted",
            [r, tuple(map(positive, marks)), say.data(rank), say.data(each)],
            [negation(both(*self._is_final_poll(r), *self._is_rank(rank)))],
            [say.has(P.RESTS, new), say.of(Q.RANK, new).eq(rank), self.all_visits(marks, new) < each],
            [
                say.bears_one_of(marks, new),
                negation(both(self.alters(new), say.same_cell(new, r), value < written)),
            ],
            [enough, *earlier, *say.at_launch(first)],
            [negation(say.continues(new, first) & (value <= written)), *earlier, *say.supplied(new, first)],
        )

    def at_event(self, condition: Term, i: Event) -> Term:
        """A poll's condition, or a part of it, said of an event."""
        say = self._say

        def meaning(unknown: Term) -> Term:
            if not isinstance(unknown.head, Var):
                return say.within(i, unknown)
            index = unknown.head.index
            return say.of(_OWN[index], i) if index in _OWN else say.ghost(index, i)

        return Renaming(meaning)(condition)

    def _failing(self, i: Event, poll: Poll) -> list[Term]:
        polls = [self._say.bears(mark_of(poll.read), i), self.only_reads(i), self._say.has(P.CURRENT, i)]
        return [*polls, self.at_event(poll.fails, i)]

    def _blocked_at(self, i: Event, step: Description, new: Event) -> list[Term]:
        say = self._say
        facts = [say.has(P.RESTS, new), say.has(P.READS, new), say.same(Q.BLOCK_NUMBER, new, i)]
        if isinstance(step.statement, s.Meet) and step.statement.mask is None:
            passed = visits(mark_of(step.statement))
            facts.append(say.ghost(passed, new) <= say.ghost(passed, i))
        return facts + say.fits_description(step, i)

    def _behind(self, i: Event, r: Event) -> list[Term]:
        say = self._say
        return [say.has(P.READS, i), say.same_cell(i, r), say.has(P.WRITES, i) | say.same_event(i, r)]

    def _is_final_poll(self, r: Event) -> list[Term]:
        return [self._can_trace(r), self._say.has(P.CURRENT, r), self.only_reads(r)]

    def _is_rank(self, rank: Term) -> list[Term]:
        return [self._say.number(0) <= rank, rank < self._say.volume(Geometry.BLOCK_DIM)]

    def _level(self, quantity: Q, i: Event) -> Term:
        return self._say.of(quantity, i).apply(Op.MIN, self._polling.ceiling)


def _step(rule: str, operands: Iterable[Data], *alternatives: Sequence[Term]) -> RuleInstance:
    return RuleInstance(
        node("Script.Apply", node("Rules.AtRest", node(f"Rules.{rule}", *operands))), alternatives
    )
