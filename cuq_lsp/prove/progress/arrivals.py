"""Grid barriers: one thread of each block adds 1 to a counter in each round, and waits for all the others."""

from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.progress.polls import Read
from cuq_lsp.prove.progress.resting import WAITER, BlockedAt, WaitContext
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.counters import Counter
from cuq_lsp.prove.protocols.history import mark_of
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Stuck, first_that_works
from cuq_lsp.prove.protocols.roles import Cell


def arrivals(context: WaitContext, cell: Cell, event: Event) -> Term:
    """How often its thread has added to the counter."""
    return context.rules.all_visits(chains.marks(cell.updates), event)


def all_counted(branch: Branch, context: WaitContext, read: Read, blocked_at: BlockedAt) -> None:
    """Each block has come as far as the waiter, since it would otherwise wait in an earlier round."""
    cell, rules = context.roles.cell_of(read), context.rules
    marks, rank = chains.marks(cell.updates), blocks.leader_rank(context, cell.updates[0])
    if rank is None or not all(map(context.roles.seldom_wraps, cell.updates)):
        raise Stuck
    new, first = branch.size, branch.size + 1
    earlier = [each for each in cell.updates if events.may_have_passed(branch, WAITER, each)]
    is_repeated = any(context.roles.share_loop(read, each) for each in earlier)
    rounds = arrivals(context, cell, WAITER) if is_repeated else context.say.number(len(earlier) or 1)
    unfit, late, odd, enough, stopped = branch.fork(rules.counted(WAITER, marks, rank, rounds, new))
    unfit.close(WAITER)
    for resting in context.standing(late.add(rules.running(new)), new):
        if not resting.closes():
            blocked_at(resting, new, resting.size - 1)
    stopped = context.reaching(stopped.add(rules.running(first)), first, WAITER, cell)
    for each in (*events.described(odd, new, marks), *events.writers(stopped, new, first, cell.buffer)):
        if each.statement(new) in cell.stores:
            _reset_after_all_left(each, context, new)
            continue
        for update in cell.updates:
            each = each.assuming_no_wrap(update.site, rules.no_wrap(new, mark_of(update)))
        each.close()
    if not enough.closes():
        _no_more_than_all(enough, context, cell)


def _reset_after_all_left(branch: Branch, context: WaitContext, reset: Event) -> None:
    """The thread that resets the counter has seen on a second one that the waiter's block has gone on."""
    block = partial(context.say.of, Q.BLOCK_NUMBER)

    def counted_by(departure: s.Update) -> None:
        found, own = events.latest(branch, reset, departure)
        counter, grid = (
            Counter.at(context, context.roles.cell_of(departure)),
            context.say.volume(Geometry.GRID_DIM),
        )
        member, members = counter.tally(found, own, block, grid, block(WAITER))
        for each in members:
            same = context.rules.alike(member, WAITER, partial(context.say.of, Q.MARK))
            events.compared(each, member, WAITER).add(context.rules.closing(WAITER, member), same).close()

    updates = (
        each for each in events.passed(branch, reset, context.roles.reads) if isinstance(each, s.Update)
    )
    early = Stuck("could not show that the counter is reset only after all have seen it", branch.size)
    first_that_works((partial(counted_by, each) for each in updates), early)


def _no_more_than_all(branch: Branch, context: WaitContext, cell: Cell) -> None:
    grid, block = context.say.volume(Geometry.GRID_DIM), partial(context.say.of, Q.BLOCK_NUMBER)
    fresh, source, fed = chains.origins(branch, WAITER, cell)
    fresh.close()
    for each in fed:
        for odd in Counter.at(context, cell).tally(each, source, block, grid + 1, grid)[1]:
            odd.close(reason="could not show that the counter does not pass the value that this waits for")
