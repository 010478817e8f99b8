"""Waits for one's turn, as in a ticket lock: each thread waits for a number of its own, and writes the next.

A cell that has stopped changing holds the highest number written. That is not above the waiter's, which
nobody else passes on. Nor is it below, since the thread whose number it is has gone ahead and written more.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Special
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.trip import COMPARISONS
from cuq_lsp.prove.progress.polls import VALUE, Poll
from cuq_lsp.prove.progress.resting import WAITER, BlockedAt, WaitContext
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.counters import Counter
from cuq_lsp.prove.protocols.history import last_value, mark_of, visits
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim

_NOT_PASSED_ON = "could not show that each thread passes the turn on to the next"


@dataclass(frozen=True)
class Turns:
    context: WaitContext
    poll: s.Load
    number: Term  # that the poll waits for, in the variables of its condition
    give: s.Store | s.Update
    ticket: s.Update | None  # which gives the number, unless the thread's place does
    blocked_at: BlockedAt

    @staticmethod
    def of(context: WaitContext, poll: Poll, blocked_at: BlockedAt) -> "Turns | None":
        roles, formulas, cell = context.roles, context.say.formulas, context.roles.cell_of(poll.read)
        gives: list[s.Store | s.Update] = [*cell.stores, *cell.updates]
        value = formulas.variable(VALUE)
        tests = (
            part for part in poll.fails.subterms() if part.head in COMPARISONS and value in part.operands
        )
        number = next(
            (each for test in tests for each in test.operands if each is not value and each.unknowns), None
        )
        if number is None or len(gives) != 1 or cell.roots or not isinstance(poll.read, s.Load):
            return None
        tickets = (each for each in roles.reads if last_value(mark_of(each)) in formulas.variables(number))
        ticket = next((each for each in tickets if isinstance(each, s.Update)), None)
        is_passed_on = roles.precedes(poll.read, gives[0]) and (not ticket or roles.seldom_wraps(ticket))
        return Turns(context, poll.read, number, gives[0], ticket, blocked_at) if is_passed_on else None

    def refute(self, branch: Branch) -> None:
        """For a branch in which the waiter keeps failing at the poll."""
        say = self.context.say
        past, early = branch.fork(self.context.rules.cases(self._of(WAITER) < say.of(Q.VALUE, WAITER)))
        for each, source in self._sources(past, WAITER):
            each.cite(self._never_skipped(), source, WAITER).close()
        if self.ticket:
            early, own = events.latest(early, WAITER, self.ticket)
            return early.cite(self._all_served(self.ticket), own, WAITER).close()
        served, leader = say.of(Q.VALUE, WAITER), blocks.leader_rank(self.context, self.give)
        block, ahead = say.of(Q.BLOCK_NUMBER, WAITER), self._of(WAITER) - served
        place = (block, served) if leader is None else (block - ahead * self._stride(), leader)
        return self._has_gone_ahead(early, WAITER, WAITER, *place)

    def _stride(self) -> Term:
        """How far apart the numbers of two blocks are that follow each other along the axis of the turns."""
        say, leaves = self.context.say, (each.head for each in self.number.unknowns)
        axes = [
            leaf.axis for leaf in leaves if isinstance(leaf, Special) and leaf.geometry is Geometry.BLOCK_IDX
        ]
        sizes = (say.formulas.make(Special(Geometry.GRID_DIM, axis)) for axis in range(min(axes, default=0)))
        return reduce(Term.__mul__, (say.within(WAITER, size) for size in sizes), say.number(1))

    def _of(self, event: Event) -> Term:
        return self.context.rules.at_event(self.number, event)

    def _gives(self, event: Event) -> Term:
        return self.context.say.bears(mark_of(self.give), event)

    def _is_final(self, event: Event) -> list[Term]:
        say = self.context.say
        return [say.bears(mark_of(self.poll), event), say.has(P.CURRENT, event)]

    def _lemma(self, impossible: list[Term], measure: Term | None, *steps: s.Stmt) -> Callable[..., Claim]:
        """Proves it by the decorated tactic, which starts with the events described as these statements."""

        def proved_by(tactic: Callable[[Branch], None]) -> Claim:
            def prove(branch: Branch) -> None:
                for event, statement in enumerate(steps):
                    branch = events.described_as(branch, event, statement)
                tactic(branch)

            return self.context.lemma(impossible, prove, measure)

        return proved_by

    def _sources(self, branch: Branch, read: Event) -> Iterator[tuple[Branch, Event]]:
        """Closes the case of the value at launch."""
        fresh, source, fed = chains.origins(branch, read, self.context.roles.cell_of(self.poll))
        fresh.close(reason=_NOT_PASSED_ON)
        return ((each.cite(self._writes_next(), source), source) for each in fed)

    def _unwrapped(self, branch: Branch, event: Event) -> Branch:
        if self.ticket is None:
            return branch
        branch, own = events.latest(branch, event, self.ticket)
        return branch.assuming_no_wrap(
            self.ticket.site, self.context.rules.no_wrap(own, mark_of(self.ticket))
        )

    def _in_order(self, branch: Branch, first: Event, second: Event, *statements: s.Stmt | None) -> Branch:
        marks = [mark_of(each) for each in statements if each]
        pairs = ((first, second), (second, first))
        rules, mark = self.context.rules, partial(self.context.say.of, Q.MARK)
        return branch.add(*(rules.ordered(i, j, *marks) for i, j in pairs), rules.alike(first, second, mark))

    def _tickets_apart(self, branch: Branch, first: Event, second: Event, ticket: s.Update) -> Branch:
        counter = Counter.at(self.context, self.context.roles.cell_of(ticket))
        return counter.apart(events.compared(branch, first, second), first, second)

    def _one_thread(self, branch: Branch, give: Event, other: Event, statement: s.Stmt) -> Branch:
        """Two events with one number are of the same thread, in the same turn."""
        say, turn = self.context.say, partial(self.context.say.ghost, visits(mark_of(self.give)))
        differ = negation(say.same_thread(0, 1) & turn(0).eq(turn(1)))
        impossible = [
            self._gives(0),
            say.bears(mark_of(statement), 1),
            self._of(0).eq(self._of(1)),
            say.same_cell(0, 1),
            differ,
        ]

        def prove(branch: Branch) -> None:
            if self.ticket:
                branch, first = events.latest(branch, 0, self.ticket)
                branch, second = events.latest(branch, 1, self.ticket)
                branch = self._tickets_apart(branch, first, second, self.ticket)
            branch.close(reason="could not show that no two threads wait for the same turn")

        claim = self._lemma(impossible, None, self.give, statement)(prove)
        return self._in_order(branch.cite(claim, give, other), give, other, self.give)

    def _writes_next(self) -> Claim:
        say = self.context.say
        impossible = [self._gives(0), negation(say.of(Q.WRITTEN, 0).eq(self._of(0) + 1))]

        def prove(branch: Branch) -> None:
            if isinstance(self.give, s.Update):
                branch = branch.cite(self._adds_in_turn(), 0, 0)
            self._unwrapped(branch, 0).close(reason=_NOT_PASSED_ON)

        return self._lemma(impossible, None, self.give)(prove)

    def _adds_in_turn(self) -> Claim:
        """An addition finds its thread's number, and any later one has a higher number."""
        say, cell = self.context.say, self.context.roles.cell_of(self.poll)
        own, later = range(2)
        misses = say.of(Q.VALUE, own).ne(self._of(own))
        overtakes = negation(say.same_event(own, later)) & (self._of(later) <= self._of(own))
        impossible = [
            self._gives(own),
            self._gives(later),
            say.same_cell(own, later),
            say.no_later(own, later),
            misses | overtakes,
        ]

        def origins(branch: Branch, read: Event, of: Event) -> Iterator[tuple[Branch, Event | None]]:
            fresh, source, fed = chains.origins(branch, read, cell)
            yield fresh, None
            for each in fed:
                yield events.timed(self._unwrapped(each, source), source, of).descend(source, of), source

        def prove(root: Branch) -> None:
            root, seen = events.latest(self._one_thread(root, own, later, self.give), own, self.poll)
            wrong, right = root.fork(self.context.rules.cases(misses))
            for each, _ in origins(right, seen, later):
                each.close(reason=_NOT_PASSED_ON)
            for polled, source in origins(wrong, seen, own):
                if source is not None:
                    polled = Counter.at(self.context, cell).apart(polled, source, own)
                for each, _ in origins(polled, own, own):
                    each.close(reason=_NOT_PASSED_ON)

        return self._lemma(impossible, say.of(Q.TIME, own), self.give, self.give)(prove)

    def _never_skipped(self) -> Claim:
        """No thread with the waiter's number, or a higher one, has had its turn."""
        say, (give, waiter) = self.context.say, range(2)
        waits = [*self.context.is_polling(waiter), say.bears(mark_of(self.poll), waiter)]
        impossible = [
            self._gives(give),
            *waits,
            say.same_cell(give, waiter),
            self._of(waiter) <= self._of(give),
        ]

        def prove(root: Branch) -> None:
            root = self._one_thread(root, give, waiter, self.poll).add(
                self.context.rules.closing(waiter, give)
            )
            for each, source in self._sources(*events.latest(root, give, self.poll)):
                each.descend(source, waiter).close(reason=_NOT_PASSED_ON)

        return self._lemma(impossible, say.of(Q.TIME, give), self.give, self.poll)(prove)

    def _highest(self) -> Claim:
        """A read that overlooks no change finds at least what any thread wrote."""
        say, rules, (read, give) = self.context.say, self.context.rules, range(2)
        impossible = [
            *self._is_final(read),
            self._gives(give),
            say.same_cell(read, give),
            say.of(Q.VALUE, read) < say.of(Q.WRITTEN, give),
        ]

        def prove(root: Branch) -> None:
            root = root.cite(self._writes_next(), give).add(rules.undisturbed(give, read, give))
            for found, last in self._sources(root, read):
                found, seen = events.latest(found.add(rules.undisturbed(give, read, last)), give, self.poll)
                for each, source in self._sources(found, seen):
                    each = self._one_thread(each.descend(read, source), last, source, self.give).add(
                        rules.onward(source, seen, give),
                        rules.alike(last, source, lambda event: say.bit(P.PRECEDES, event, give)),
                        rules.alike(last, give, partial(say.of, Q.WRITTEN)),
                    )
                    each.close(reason=_NOT_PASSED_ON)

        return self._lemma(impossible, say.of(Q.TIME, give), self.poll, self.give)(prove)

    def _agree(self) -> Claim:
        say = self.context.say
        impossible = [
            *self._is_final(0),
            *self._is_final(1),
            say.same_cell(0, 1),
            say.of(Q.VALUE, 0) < say.of(Q.VALUE, 1),
        ]

        def prove(root: Branch) -> None:
            for each, source in self._sources(root, 1):
                each.cite(self._highest(), 0, source).close()

        return self._lemma(impossible, None, self.poll, self.poll)(prove)

    def _all_served(self, ticket: s.Update) -> Claim:
        """Every ticket that was drawn is below the final value."""
        say, (drawn, read) = self.context.say, range(2)
        value, served = say.of(Q.VALUE, drawn), say.of(Q.VALUE, read)
        impossible = [say.bears(mark_of(ticket), drawn), *self._is_final(read), served <= value]

        def prove(root: Branch) -> None:
            later, next_ = root.fork(self.context.rules.cases(served < value))
            fresh, source, fed = chains.origins(later, drawn, self.context.roles.cell_of(ticket))
            fresh.close(reason="could not show that the tickets start where the turns do")
            for each in fed:
                each.descend(source, read).close()
            self._has_gone_ahead(next_, read, drawn, say.of(Q.BLOCK_NUMBER, drawn), say.of(Q.RANK, drawn))

        return self._lemma(impossible, value, ticket, self.poll)(prove)

    def _rising(self, ticket: s.Update) -> Claim:
        """A thread's turn has the number of its latest ticket, which is no lower than an earlier one."""
        say, (drawn, give) = self.context.say, range(2)
        lower = self._of(give) < say.of(Q.VALUE, drawn)
        impossible = [say.bears(mark_of(ticket), drawn), self._gives(give), say.before(drawn, give), lower]

        def prove(root: Branch) -> None:
            root, latest = events.latest(self._in_order(root, drawn, give, ticket), give, ticket)
            self._tickets_apart(root, drawn, latest, ticket).close()

        return self._lemma(impossible, None, ticket, self.give)(prove)

    def _has_gone_ahead(self, branch: Branch, read: Event, started: Event, block: Term, rank: Term) -> None:
        """The thread whose number `read` found has had its turn, wherever it rests."""
        rules, last = self.context.rules, branch.size
        absent, found = branch.fork(rules.final(started, block, rank, last))
        absent.close(reason=_NOT_PASSED_ON)
        for resting in self.context.standing(
            found.add(rules.running(last), rules.closing(last, started)), last
        ):
            spinner = resting.size - 1
            if resting.statement(last) is self.poll:
                resting = resting.cite(self._agree(), read, last).cite(self._agree(), last, read)
            for each in self._turns_had(resting, read, started, last):
                if not each.closes():
                    self.blocked_at(each, last, spinner)

    def _turns_had(self, branch: Branch, read: Event, drawn: Event, last: Event) -> Iterator[Branch]:
        ticket, value = self.ticket, partial(self.context.say.of, Q.VALUE)
        if ticket:
            branch = self._in_order(branch, drawn, last, ticket, self.give)
            never, branch, latest = events.latest_if_any(branch, last, ticket)
            never.close()
            branch = self._in_order(branch, drawn, latest, ticket).add(
                self.context.rules.alike(drawn, latest, value)
            )
        if not events.may_have_passed(branch, last, self.give):
            yield branch
            return
        never, branch, give = events.latest_if_any(branch, last, self.give)
        yield never
        branch = branch.cite(self._writes_next(), give).cite(self._highest(), read, give)
        if ticket:
            branch = self._in_order(
                branch.cite(self._rising(ticket), drawn, give), drawn, give, ticket, self.give
            )
        yield branch
