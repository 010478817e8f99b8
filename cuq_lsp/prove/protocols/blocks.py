"""Tactics that stay within a block: program order, barriers, leaders and what they tell the others.

A tactic that "orders `w` before `i`" is given a branch that is contradictory once `w` precedes `i`.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const, Geometry
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import events
from cuq_lsp.prove.protocols.events import Found
from cuq_lsp.prove.protocols.history import RETURNING, mark_of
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
    def through(barrier: s.Meet) -> None:
        met, arrival = partner(branch, w, i, barrier, branch.context.say.of(Q.RANK, w))
        unless_own(met, w, arrival).close()

    first_that_works(
        partial(through, barrier) for barrier in barriers_between(branch, branch.statement(w), i)
    )


def barriers_between(branch: Branch, start: s.Stmt | None, event: Event) -> list[s.Meet]:
    """The earliest is the one that threads are most surely at."""
    roles = branch.context.roles
    possible = [each for each in roles.barriers if events.may_have_passed(branch, event, each)]
    between = [each for each in possible if roles.precedes(start, each) or roles.share_loop(start, each)]
    return roles.nearest_after(between, start)[:_BARRIERS_TRIED]


def partner(branch: Branch, w: Event, i: Event, barrier: s.Meet, rank: Term) -> Found:
    """The arrival of another thread of `i`'s block at the barrier. If `w` precedes it, `w` precedes `i`."""
    rules, arrival = branch.context.rules, branch.size
    never, came, returned = branch.fork(rules.partner(w, i, barrier, rank, arrival))
    never.close(w, i)
    for each in events.described(returned.add(rules.running(arrival)), arrival, [RETURNING]):
        each.close(i, arrival)
    return events.described_as(came.add(rules.running(arrival)), arrival, barrier), arrival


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
    roles = branch.context.roles
    branch, arrival = partner(branch, w, i, barrier, rank)
    for store, load in branch.context.history.broadcasts:
        if (
            roles.precedes(store, barrier)
            and roles.precedes(barrier, load)
            and events.may_have_passed(branch, i, load)
        ):
            try:
                heard = _broadcast(branch.context, store, load)
                told, telling = events.latest(branch, arrival, store)
                told, hearing = events.latest(told, i, load)
                branch = told.cite(heard, telling, hearing)
            except Stuck:
                continue
    return branch, arrival


def agents(branch: Branch, w: Event, i: Event, statement: s.Stmt) -> Iterator[Found]:
    """Events that precede `i` and may have run the statement for it: `i` itself, or its leader's arrival."""
    barriers = barriers_between(branch, statement, i)
    rank = leader_rank(branch.context, statement) if barriers else None
    itself = rank is None or leader_rank(branch.context, branch.statement(i) or statement) is rank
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


def _broadcast(context: ProtocolContext, store: s.Store, load: s.Load) -> Claim:
    """The load gives the value of the store to its cell."""
    say, rules = context.say, context.rules
    telling, hearing, source = range(3)

    def prove(branch: Branch) -> None:
        branch = events.described_as(events.described_as(branch, telling, store), hearing, load)
        fresh, fed = branch.fork(rules.source(hearing, source))
        order_in_block(fresh.add(rules.not_stale(telling, hearing, telling)), telling, hearing)
        for each in events.writers(fed, source, hearing, load.access.buffer):
            same = rules.alike(source, telling, partial(say.of, Q.WRITTEN))
            events.compared(each, source, telling).add(same).close()

    impossible = [
        say.bears(mark_of(store), telling),
        say.bears(mark_of(load), hearing),
        say.same_cell(telling, hearing),
        say.early(hearing),
        negation(say.same(Q.VALUE, telling, hearing)),
    ]
    return context.lemma(impossible, prove)
