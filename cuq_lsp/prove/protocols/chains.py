"""Tactics on the modification order of one atomic: a counter's updates, or a lock's acquisitions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import blocks, events
from cuq_lsp.prove.protocols.events import Found
from cuq_lsp.prove.protocols.history import Mark, mark_of
from cuq_lsp.prove.protocols.logic import Event, both
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck, first_that_works
from cuq_lsp.prove.protocols.roles import Cell

NO_START = "the atomic may still hold its first value"


def marks(statements: Iterable[s.Stmt]) -> list[Mark]:
    return [mark_of(each) for each in statements]


def origins(branch: Branch, read: Event, cell: Cell) -> tuple[Branch, Event, Iterator[Branch]]:
    """The branch in which the read is fresh; its source; a branch for each statement that this may be."""
    source = branch.size
    fresh, fed = branch.fork(branch.context.rules.source(read, source))
    return started(fresh, read, cell), source, sources(fed, source, read, cell)


def sources(branch: Branch, source: Event, read: Event, cell: Cell) -> Iterator[Branch]:
    """A store that gives the cell its first value may be plain, so it is shown to precede the read."""
    say, rules = branch.context.say, branch.context.rules
    for each in events.writers(branch, source, read, cell.buffer):
        each = events.timed(each, source, read)
        if read in each.steps and each.statement(source) is each.statement(read):
            each = events.compared(each, source, read)
        if each.statement(source) in cell.roots:
            ordered, unordered = each.fork(rules.cases(say.has(P.PRECEDES, source, read)))
            blocks.order_in_block(unordered, source, read)
            yield ordered
        else:
            yield each


def started(branch: Branch, read: Event, cell: Cell) -> Branch:
    """A cell that the kernel itself sets up is never read fresh."""
    if not cell.roots:
        return branch
    return branch.cite(never_fresh(branch.context, (*cell.loads, *cell.updates), cell.roots), read)


@dataclass(frozen=True, eq=False)
class Succession:
    """Each take reads from the take before it, or from the write by which that one gave back."""

    context: ProtocolContext
    cell: Cell
    taking: Sequence[s.Update]

    def takes(self, event: Event) -> Term:
        return self.context.say.bears_one_of(marks(self.taking), event) & self.context.say.has(
            P.WRITES, event
        )

    def two_takes(self, x: Event, y: Event) -> list[Term]:
        """Two takes of one cell, of which `y` is the later and still early."""
        say = self.context.say
        distinct = negation(say.same_event(x, y))
        return [self.takes(x), self.takes(y), say.same_cell(x, y), distinct, say.no_later(x, y), say.early(y)]

    def gave(self, take: Event, source: Event) -> Term:
        return self.context.say.same_event(take, source)

    def givers(self, branch: Branch, source: Event, read: Event) -> Iterator[Found]:
        """The take behind a described source that is no root."""
        raise NotImplementedError

    def gives_once(self, branch: Branch, source: Event, other: Event) -> None:
        """Closes a branch that is contradictory once two sources with the same take are the same."""
        branch.close()

    def no_gap(self) -> Claim:
        """No take `x` falls between a take `y` and the one before it: both would read the same write."""
        say = self.context.say
        x, y, source, previous = range(4)
        skipped = both(
            self.takes(previous),
            say.same_cell(previous, y),
            self.gave(previous, source),
            say.sooner(previous, y),
            negation(say.same_event(previous, x)),
            say.no_later(previous, x),
        )
        first = say.bears_one_of(marks(self.cell.roots), source)
        impossible = [
            *self.two_takes(x, y),
            say.has(P.FRESH, y)
            | both(say.has(P.FEEDS, source, y), say.whole_source(source, y), first | skipped),
        ]
        return self.context.lemma(impossible, self._prove_no_gap, say.of(Q.TIME, x) + say.of(Q.TIME, y))

    def _prove_no_gap(self, root: Branch) -> None:
        rules = self.context.rules
        x, y, source, previous = range(4)
        for branch in events.described(started(root, y, self.cell), x, marks(self.taking)):
            branch = branch.add(rules.successor(x, y, source, source)).descend(previous, x, source, source)
            fresh, own, fed = origins(branch, x, self.cell)
            fresh.close()
            for each in fed:
                each = each.add(rules.successor(x, y, own, source))
                if each.statement(own) in self.cell.roots:
                    self._one_root(each.descend(previous, x, own, own), own, source)
                    continue
                for found, mine in self.givers(each, own, x):
                    found = (
                        events.timed(found, mine, y)
                        .descend(previous, x, own, mine)
                        .descend(mine, y, source, previous)
                    )
                    self.gives_once(events.marked(found, mine, previous), own, source)

    def _one_root(self, branch: Branch, own: Event, source: Event) -> None:
        roots = marks(self.cell.roots)
        first, later = branch.fork(self.context.rules.cases(self.context.say.bears_one_of(roots, source)))
        later.close()
        for each in events.described(first, source, roots):
            events.compared(each, own, source).close()


def never_fresh(context: ProtocolContext, reads: Sequence[s.Stmt], roots: Sequence[s.Store]) -> Claim:
    """Each cell that is read was stored before a barrier, by a leader or the thread with its number."""
    say, rules, readers = context.say, context.rules, marks(reads)

    def after(branch: Branch, root: s.Store, barrier: s.Meet) -> None:
        own = say.of(Q.OFFSET, 0) // root.access.width
        rank = blocks.leader_rank(context, root)
        branch, arrival = blocks.partner(branch, 0, 0, barrier, own if rank is None else rank)
        branch, store = events.latest(branch, arrival, root)
        blocks.order_in_block(events.marked(branch, store, 0).add(rules.not_stale(store, 0, store)), store, 0)

    def prove(root: Branch) -> None:
        for branch in events.described(root, 0, readers):
            ways = (
                (store, barrier) for store in roots for barrier in blocks.barriers_between(branch, store, 0)
            )
            first_that_works((partial(after, branch, *way) for way in ways), Stuck(NO_START, branch.size))

    return context.lemma([say.bears_one_of(readers, 0), say.has(P.FRESH, 0)], prove)
