"""Tactics that stay within a block: program order, barriers, leaders and what they tell the others.

A tactic that "orders `w` before `i`" is given a branch that is contradictory once `w` precedes `i`.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const, Geometry
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import events, warps
from cuq_lsp.prove.protocols.events import Found
from cuq_lsp.prove.protocols.history import RETURNING, mark_of, visits
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck, first_that_works

_LARGEST_RANK = 1023
_BARRIERS_TRIED = 2


def order_in_block(branch: Branch, w: Event, i: Event) -> None:
    """Orders `w` before `i` by program order or by a barrier."""
    branch = unless_own(branch, w, i)
    if not branch.closes():
        order_by_barrier(branch, w, i)


def unless_own(branch: Branch, w: Event, i: Event) -> Branch:
    rules = branch.context.rules
    return branch.add(rules.onward(w, w, i), rules.ordered(i, w, mark_of(branch.statement(i))))


def order_by_barrier(branch: Branch, w: Event, i: Event) -> None:
    if negation(branch.context.say.same(Q.BLOCK_NUMBER, *sorted((w, i)))) in branch.supposed:
        raise Stuck
    start = branch.statement(w)
    meetings = (*barriers_between(branch, start, i), *warp_barriers_between(branch, start, i))
    first_that_works(partial(order_at, branch, w, i, barrier) for barrier in meetings)


def order_at(branch: Branch, w: Event, i: Event, barrier: s.Meet) -> None:
    met, arrival = partner(branch, w, i, barrier, branch.context.say.of(Q.RANK, w))
    unless_own(met, w, arrival).close()


def barriers_between(branch: Branch, start: s.Stmt | None, event: Event) -> list[s.Meet]:
    return _between(branch, branch.context.roles.barriers, start, event)


def warp_barriers_between(branch: Branch, start: s.Stmt | None, event: Event) -> list[s.Meet]:
    return _between(branch, branch.context.roles.warp_barriers, start, event)


def _between(branch: Branch, barriers: list[s.Meet], start: s.Stmt | None, event: Event) -> list[s.Meet]:
    """The earliest is the one that threads are most surely at."""
    roles = branch.context.roles
    passed = (each for each in barriers if events.may_have_passed(branch, event, each))
    possible = [each for each in passed if roles.may_lead_to(start, each)]
    between = [each for each in possible if roles.precedes(start, each) or roles.share_loop(start, each)]
    return roles.nearest_after(between, start)[:_BARRIERS_TRIED]


def partner(branch: Branch, w: Event, i: Event, barrier: s.Meet, rank: Term) -> Found:
    """The arrival of another thread of `i`'s block at the barrier. If `w` precedes it, `w` precedes `i`."""
    if barrier.mask is not None:
        branch, own = events.latest(branch, i, barrier)
        return warps.neighbour(branch, w, own, i, rank)
    rules, arrival = branch.context.rules, branch.size
    never, came, returned = branch.fork(rules.partner(w, i, barrier, rank, arrival))
    never.close(w, i)
    for each in events.returns(returned, arrival):
        _stayed(each, w, i, arrival, rank)
    return events.described_as(came.add(rules.running(arrival)), arrival, barrier), arrival


def _stayed(branch: Branch, w: Event, i: Event, returning: Event, rank: Term) -> None:
    """The other thread has not returned, unless on a value that its whole block was told."""
    looped = [each for each in _broadcasts(branch.context) if branch.context.roles.is_looped(each.load)]
    if not looped:
        return branch.close(i, returning)
    if w in branch.steps and rank is branch.context.say.of(Q.RANK, w):
        branch = events.before_return(branch, w, returning).add(branch.context.rules.ordered(w, returning))
    if not branch.closes():
        first_that_works(partial(each.leave_together, branch, returning, i, rank) for each in looped)


def leader_rank(context: ProtocolContext, statement: s.Stmt) -> Term | None:
    """The rank of the one thread in each block that runs the statement, if there is only one."""
    say = context.say
    steps = context.roles.steps_marked([mark_of(statement)])
    named = {
        term.head
        for step in steps
        for fact in step.later.facts
        for term in fact.subterms()
        if isinstance(term.head, int) and 0 < term.head <= _LARGEST_RANK and fact.size <= 5
    }
    for rank in (say.number(0), say.volume(Geometry.BLOCK_DIM) - 1, *map(say.number, sorted(named))):
        try:
            impossible = [say.bears(mark_of(statement), 0), negation(say.of(Q.RANK, 0).eq(rank))]
            context.lemma(impossible, lambda branch: events.described_as(branch, 0, statement).close())
        except Stuck:
            continue
        return rank
    return None


def leader(branch: Branch, w: Event, i: Event, barrier: s.Meet, rank: Term) -> Found:
    """A `partner`, and that `i`'s thread has read what it left in shared memory before the barrier."""
    branch, arrival = partner(branch, w, i, barrier, rank)
    for each in _broadcasts(branch.context):
        if each.passes(barrier) and events.may_have_passed(branch, i, each.load):
            with suppress(Stuck):
                told, telling = events.latest(branch, arrival, each.store)
                told, hearing = events.latest(told, i, each.load)
                branch = told.cite(each.heard(), telling, hearing)
    return branch, arrival


def agents(branch: Branch, w: Event, i: Event, statement: s.Stmt) -> Iterator[Found]:
    """Events that precede `i` and may have run the statement for it: `i` itself, or its leader's arrival."""
    barriers = barriers_between(branch, statement, i)
    rank = leader_rank(branch.context, statement) if barriers else None
    itself = rank is None or leader_rank(branch.context, branch.statement(i) or statement) is rank
    in_warp = warp_barriers_between(branch, statement, i) if rank is None else []
    if in_warp and (lane := warps.leader_lane(branch.context, statement)) is not None:
        for barrier in in_warp:
            with suppress(Stuck):
                yield partner(branch, w, i, barrier, warps.in_warp_of(branch.context, i, lane))
    if itself and events.may_have_passed(branch, i, statement):
        yield branch, i
    ranks = [rank] if rank is not None else _watchers(branch, w, statement)
    for barrier, chosen in product(barriers, ranks):
        try:
            found = leader(branch, w, i, barrier, chosen)
        except Stuck:
            continue
        yield found


def _watchers(branch: Branch, w: Event, statement: s.Stmt) -> list[Term]:
    """Where each thread waits for a flag of its own, guesses at the one that waits for `w`."""
    if not isinstance(statement, s.Load) or isinstance(statement.access.offset, Const):
        return []
    block = branch.context.say.of(Q.BLOCK_NUMBER, w)
    return [block, block - 1, branch.context.say.of(Q.RANK, w)]


def _broadcasts(context: ProtocolContext) -> list["_Broadcast"]:
    return [_Broadcast(context, *pair) for pair in context.history.broadcasts]


@dataclass(frozen=True, eq=False)
class _Broadcast:
    """A leader's store to a shared cell, which its block loads after a barrier, perhaps on each trip."""

    context: ProtocolContext
    store: s.Store
    load: s.Load

    def passes(self, barrier: s.Meet) -> bool:
        return barrier in self.context.roles.between(self.store, self.load)

    def heard(self) -> Claim:
        """The load gives the value of the store that has its number."""
        say, rules = self.context.say, self.context.rules
        telling, hearing, source = range(3)

        def rewritten(branch: Branch) -> None:
            """An earlier store is stale, and a later one waits at a barrier for the load."""
            earlier, later = branch.fork(rules.cases(say.not_after(source, telling)))
            earlier = earlier.add(
                rules.onward(source, source, telling), rules.not_stale(telling, hearing, source)
            )
            order_in_block(earlier, telling, hearing)
            first_that_works(
                partial(too_late, later, barrier) for barrier in barriers_between(later, self.load, source)
            )

        def too_late(branch: Branch, barrier: s.Meet) -> None:
            branch, arrival = partner(branch, hearing, source, barrier, say.of(Q.RANK, hearing))
            events.marked(events.compared(branch, hearing, arrival), hearing, arrival).close()

        def prove(branch: Branch) -> None:
            branch = events.described_as(events.described_as(branch, telling, self.store), hearing, self.load)
            branch = events.marked(branch, telling, hearing)
            fresh, fed = branch.fork(rules.source(hearing, source))
            order_in_block(fresh.add(rules.not_stale(telling, hearing, telling)), telling, hearing)
            for each in events.writers(fed, source, hearing, self.load.access.buffer):
                same = rules.alike(source, telling, partial(say.of, Q.WRITTEN))
                each = events.compared(each, source, telling).add(same)
                if not each.closes():
                    rewritten(each)

        impossible = [
            say.bears(mark_of(self.store), telling),
            say.bears(mark_of(self.load), hearing),
            say.same_cell(telling, hearing),
            self._count(self.store, telling).eq(self._count(self.load, hearing)),
            say.early(hearing),
            negation(say.same(Q.VALUE, telling, hearing)),
        ]
        return self.context.lemma(impossible, prove)

    def leave_together(self, branch: Branch, returning: Event, i: Event, rank: Term | None) -> None:
        """Closes a branch in which the thread of this rank has returned while `i`'s has gone on."""
        writer = leader_rank(self.context, self.store)
        if writer is None:
            raise Stuck
        say, by_writer = self.context.say, rank is writer
        branch, own = events.latest(branch, returning, self.load)
        branch, hearing = events.latest(branch, i, self.load)
        if by_writer:
            branch, telling = events.latest(branch, returning, self.store)
        else:
            barrier = next(filter(self.passes, self.context.roles.barriers), None)
            if barrier is None:
                raise Stuck
            branch, arrival = partner(branch, hearing, hearing, barrier, writer)
            branch, telling = events.latest(branch, arrival, self.store)
        branch = branch.cite(self.heard(), telling, own).cite(self.heard(), telling, hearing)

        impossible = (
            say.bears(RETURNING, 0),
            say.bears(mark_of(self.load), 1),
            say.same(Q.BLOCK_NUMBER, 0, 1),
            say.of(Q.RANK, 0).eq(writer) if by_writer else say.number(1),
            say.early(0),
            say.early(1),
            self._count(self.load, 0) <= self._count(self.load, 1),
        )

        def prove(root: Branch) -> None:
            for each in events.described(events.described_as(root, 1, self.load), 0, [RETURNING]):
                if not each.closes():
                    self.leave_together(each, 0, 1, rank)

        if branch.claim.impossible == impossible:
            return branch.descend(returning, hearing).close()
        branch.cite(self.context.lemma(impossible, prove, say.of(Q.TIME, 1)), returning, hearing).close()

    def _count(self, statement: s.Stmt, event: Event) -> Term:
        return self.context.say.ghost(visits(mark_of(statement)), event)
