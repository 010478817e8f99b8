"""Tactics for atomic counters: updates get distinct values, and a value tells who has arrived."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import blocks, chains, events, warps
from cuq_lsp.prove.protocols.chains import Succession, marks
from cuq_lsp.prove.protocols.events import Found
from cuq_lsp.prove.protocols.history import mark_of
from cuq_lsp.prove.protocols.logic import Event, both
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck, first_that_works
from cuq_lsp.prove.protocols.roles import Cell
from cuq_lsp.prove.protocols.rules import About

_FEW = "the counter's value does not show that the other thread has been there"


@dataclass(frozen=True)
class Numbering:
    """A guess at numbers from 0 that no two operations on a counter share."""

    of: About
    limit: Term


@dataclass(frozen=True, eq=False)
class Counter(Succession):
    @staticmethod
    def at(context: ProtocolContext, cell: Cell) -> "Counter":
        return Counter(context, cell, cell.updates)

    def givers(self, branch: Branch, source: Event, read: Event) -> Iterator[Found]:
        if isinstance(branch.statement(source), s.Update):
            yield branch, source
        else:
            branch.cite(self._never_falls(), source, read).close()

    def numberings(self) -> Iterator[Numbering]:
        """By block if only leaders count, else by thread or by warp."""
        say = self.context.say
        threads, grid = say.volume(Geometry.BLOCK_DIM), say.volume(Geometry.GRID_DIM)
        block, rank = partial(say.of, Q.BLOCK_NUMBER), partial(say.of, Q.RANK)
        if self.cell.is_shared:
            by_thread = Numbering(rank, threads)
        elif all(blocks.leader_rank(self.context, update) is not None for update in self.taking):
            yield Numbering(block, grid)
            yield Numbering(lambda event: block(event) - 1, grid - 1)
            return
        else:
            by_thread = Numbering(lambda event: block(event) * threads + rank(event), grid * threads)
        yield by_thread
        yield Numbering(lambda event: by_thread.of(event) // WARP_SIZE, by_thread.limit)

    def count_in(self, value: Term) -> Term:
        """How many operations it takes at least to reach this value."""
        if self.cell.start is None or self.cell.change is None:
            raise Stuck
        distance = (
            value - self.cell.start
            if self.cell.change > 0
            else self.context.say.number(self.cell.start) - value
        )
        return distance if abs(self.cell.change) == 1 else distance // abs(self.cell.change)

    def tally(
        self, branch: Branch, last: Event, number: About, limit: Term, wanted: Term
    ) -> tuple[Event, Iterator[Branch]]:
        """Shows that one of the operations up to `last` bears the wanted number, or one out of range."""
        if self.cell.change is None:
            raise Stuck
        new, other = branch.size, branch.size + 1
        step = self.context.rules.tally(last, self.cell.change, number, limit, wanted, new)
        unfit, fresh, stopped, odd, twice = branch.fork(step)
        unfit.close(reason=_FEW)
        for each in self._members(fresh, other, last):
            chains.started(each, other, self.cell).close(reason=_FEW)
        for first in self._members(stopped, other, last):
            for each in chains.sources(first, new, other, self.cell):
                if not each.closes():
                    self._after_fall(each, new, other).close()
        for first in self._members(twice, new, last):
            for each in self._members(first, other, last):
                events.compared(each, new, other).close(new, other)
        return new, self._members(odd, new, last)

    def apart(self, branch: Branch, first: Event, second: Event) -> Branch:
        """Two operations are the same, or one reads at least what the other wrote."""
        say = self.context.say
        for x, y in ((first, second), (second, first)):
            branch = self._rising(branch.cite(self._in_order(), x, y), x, y)
        trips = (partial(warps.visits_of, say, each) for each in self.context.history.exchanges)
        return branch.add(self.context.rules.alike(first, second, partial(say.of, Q.VALUE), *trips))

    def _members(self, branch: Branch, member: Event, last: Event) -> Iterator[Branch]:
        return events.writers(events.timed(branch, member, last), member, last, self.cell.buffer)

    def _less(self, a: Term, b: Term) -> Term:
        return b < a if (self.cell.change or 0) < 0 else a < b

    def _rising(self, branch: Branch, x: Event, y: Event) -> Branch:
        """If `y` comes after `x`, then `x` did not wrap."""
        try:
            return branch.cite(self._never_falls(), x, y)
        except Stuck:
            if self.cell.stores or not all(map(self.context.roles.seldom_wraps, self.taking)):
                raise
        for update in self.taking:
            branch = branch.assuming_no_wrap(update.site, self.context.rules.no_wrap(x, mark_of(update)))
        return branch

    def _after_fall(self, branch: Branch, write: Event, read: Event) -> Branch:
        proving = branch.claim.impossible == self._falls()
        return branch.descend(write, read) if proving else branch.cite(self._never_falls(), write, read)

    def _falls(self) -> tuple[Term, ...]:
        say = self.context.say
        fall, later = range(2)
        wraps = self.takes(fall) & self._less(say.of(Q.WRITTEN, fall), say.of(Q.VALUE, fall))
        return (
            wraps | say.bears_one_of(marks(self.cell.stores), fall),
            self.takes(later),
            say.same_cell(fall, later),
            negation(say.same_event(fall, later)),
            say.no_later(fall, later),
            say.early(later),
        )

    def _never_falls(self) -> Claim:
        """The counter wraps or is reset only when every thread that counts has done so."""
        fall, later = range(2)

        def everyone_came(branch: Branch, last: Event) -> None:
            numbering = next(self.numberings())
            member, branches = self.tally(branch, last, numbering.of, numbering.limit, numbering.of(later))
            for each in branches:
                each = events.timed(each, member, later)
                events.compared(each, member, later).close()

        def after_own(branch: Branch, agent: Event, update: s.Update) -> None:
            everyone_came(*events.latest(branch, agent, update))

        def explain(branch: Branch) -> None:
            """A reset follows from the value that the thread's own operation, or its leader's, read."""
            if isinstance(branch.statement(fall), s.Update):
                return everyone_came(branch, fall)
            ways = (
                (*found, update)
                for update in self.taking
                for found in blocks.agents(branch, fall, fall, update)
            )
            first_that_works(partial(after_own, *way) for way in ways)

        def prove(root: Branch) -> None:
            for first in events.described(root, later, marks(self.taking)):
                for branch in events.described(first, fall, marks((*self.taking, *self.cell.stores))):
                    if not branch.closes():
                        explain(branch)

        return self.context.lemma(self._falls(), prove, self.context.say.of(Q.TIME, fall))

    def _in_order(self) -> Claim:
        say, rules = self.context.say, self.context.rules
        x, y = range(2)

        def prove(root: Branch) -> None:
            for branch in events.described(root, y, marks(self.taking)):
                fresh, source, fed = chains.origins(branch, y, self.cell)
                fresh.cite(self.no_gap(), x, y, x, x).close()
                for each in fed:
                    each = each.cite(self.no_gap(), x, y, source, source)
                    if each.statement(source) in self.cell.roots:
                        each.close()
                        continue
                    for found, _ in self.givers(each, source, y):
                        found = found.add(rules.alike(source, x, partial(say.of, Q.WRITTEN))).descend(
                            x, source
                        )
                        self._rising(found, source, y).close()

        impossible = [
            *self.two_takes(x, y),
            self._less(say.of(Q.VALUE, y), say.of(Q.WRITTEN, x)),
        ]
        return self.context.lemma(impossible, prove, say.of(Q.TIME, y))


def with_tickets(branch: Branch, first: Event, second: Event, but: Cell | None = None) -> Branch:
    """What the last operations of two threads on each counter say of each other."""
    roles = branch.context.roles
    mine, theirs = (_counted(branch, event, but) for event in (first, second))
    for own in mine:
        for other in (each for each in theirs if roles.cell_of(each) is roles.cell_of(own)):
            try:
                found, x = _ticket(branch, first, own)
                found, y = _ticket(found, second, other)
                found = events.compared(found, x, y)
                branch = Counter.at(branch.context, roles.cell_of(own)).apart(found, x, y)
            except Stuck:
                continue
    return branch


def _ticket(branch: Branch, event: Event, update: s.Update) -> Found:
    """The last such operation by the lane or the leader that the thread heard from, or else its own."""
    context, roles = branch.context, branch.context.roles

    def shuffled(shuffle: s.Meet) -> Found:
        found, operation = events.latest(*warps.source_lane(branch, event, shuffle), update)
        between = [each for each in range(branch.size, found.size) if each != operation]
        for fact in _reserved(found, event, shuffle, operation):
            found = found.showing(fact, event, operation, *between)
        return _ranked(found.forgetting(between), event, operation), operation

    def told() -> Found:
        agents = blocks.agents(branch, event, event, update)
        return first_that_works(
            partial(events.latest, *found, update) for found in agents if found[1] != event
        )

    def follows(statement: s.Stmt) -> bool:
        return roles.precedes(update, statement) and events.may_have_passed(branch, event, statement)

    shuffles = (each for each in context.history.exchanges if each.collective is s.Collective.SHUFFLE)
    ways: list[Callable[[], Found]] = [partial(shuffled, each) for each in filter(follows, shuffles)]
    if any(follows(load) for _, load in context.history.broadcasts):
        ways.append(told)
    ways.append(partial(events.latest, branch, event, update))
    return first_that_works(ways)


def _reserved(branch: Branch, event: Event, shuffle: s.Meet, operation: Event) -> Iterator[Term]:
    """Guesses at how an event stands to the operation by which a lane of its warp reserved slots."""
    say = branch.context.say
    counts = (
        [warps.visits_of(say, each, e) for e in (event, operation)] for each in warps.votes(branch, event)
    )
    yield say.sooner(operation, event)
    yield both(warps.same_warp(say, event, operation), *(own.eq(other) for own, other in counts))
    yield warps.result(branch.context, branch.steps[event], event, shuffle).eq(say.of(Q.VALUE, operation))


def _ranked(branch: Branch, event: Event, operation: Event) -> Branch:
    """A lane's rank among those that voted is less than the number of slots that were reserved for them."""
    first, end = (branch.context.say.of(quantity, operation) for quantity in (Q.VALUE, Q.WRITTEN))
    branch, ranks = warps.ranked(branch, event)
    for rank in ranks.values():
        fits = (first + rank < end) | (end < first)
        branch = warps.with_votes(branch, event, operation).showing(fits, event, operation)
    return branch


def _counted(branch: Branch, event: Event, but: Cell | None) -> list[s.Update]:
    roles = branch.context.roles
    updates = [each for each in roles.reads if isinstance(each, s.Update) and roles.cell_of(each) is not but]
    return [
        each
        for each in updates
        if roles.cell_of(each).is_counter and events.may_have_passed(branch, event, each)
    ]
