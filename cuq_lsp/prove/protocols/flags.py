"""Tactics that order two accesses by following releases and acquires backwards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.walk import variables
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.counters import Counter, Numbering, with_tickets
from cuq_lsp.prove.protocols.history import mark_of
from cuq_lsp.prove.protocols.locks import with_elections
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.predicates import Predicates
from cuq_lsp.prove.protocols.proof_tree import Branch, Stuck, first_that_works
from cuq_lsp.prove.protocols.roles import Cell, Read
from cuq_lsp.prove.protocols.rounds import GridBarrier

_MOST_HOPS = 4
_LONGEST_SEQUENCE = 3


@dataclass(frozen=True)
class BackwardSearch:
    """Orders `w` before other events. With `relay`, it appeals to a claim in place of a second hop."""

    w: Event
    hops: int = _MOST_HOPS
    relay: "Relay | None" = None
    write: Event | None = None  # the atomic write that the last hop went back to

    def order(self, branch: Branch, i: Event, rest: Callable[[Branch], None] | None = None) -> None:
        """Closes a branch that is contradictory once `w` precedes `i`, but for what `rest` closes."""
        branch = blocks.unless_own(branch, self.w, i)
        if branch.closes():
            return
        with suppress(Stuck):
            return blocks.order_by_barrier(branch, self.w, i)
        if rest is None:  # the thread that released may be `w`'s own, as the one winner of something
            writer = i if self.write is None else self.write
            elected = with_elections(with_tickets(branch, self.w, writer), self.w, writer)
            with suppress(Stuck):
                if elected is not branch:
                    return blocks.order_in_block(elected, self.w, i)
        furthest, whole = Stuck("no release and acquire were found to order it", branch.size), branch
        roles = branch.context.roles
        for read in roles.nearest_before(roles.reads, branch.statement(i)) if self.hops else ():
            try:
                branch = self.through(branch, i, read)
            except Stuck as stuck:
                furthest = max(furthest, stuck, key=lambda each: each.depth)
                continue
            if branch.closes(i):
                return
        first_that_works([partial(rest, branch)] if rest and branch is not whole else [], furthest)

    def through(self, branch: Branch, i: Event, read: Read) -> Branch:
        """Deals with the case that `i`'s thread or leader has made this read, and gives back the other."""
        agents = blocks.agents(branch, self.w, i, read)
        return first_that_works(partial(self._through, found, agent, read) for found, agent in agents)

    def onward(self, branch: Branch, release: Event, write: Event) -> None:
        if self.relay is None:
            replace(self, hops=self.hops - 1, write=write).order(branch, release)
        else:
            self.relay.appeal(branch, self.w, release).close()

    def _through(self, branch: Branch, agent: Event, statement: Read) -> Branch:
        never, branch, read = events.latest_if_any(branch, agent, statement)
        cell, acquired = branch.context.roles.cell_of(statement), None
        if branch.statement(self.w) not in cell.updates:
            branch, acquired = events.acquire_after(branch, read, agent)
        branch = branch.add(branch.context.rules.onward(self.w, acquired or read, agent))
        ways = [partial(_Acquisition(self, read, acquired, cell).explain, branch)]
        if acquired is not None and statement.site in branch.context.history.sweeps:
            ways += (
                partial(_Sweep(self, cell, store).explain, branch, read, acquired) for store in cell.stores
            )
        barrier = GridBarrier.at(branch.context, cell) if isinstance(statement, s.Load) else None
        if acquired is not None and barrier:
            ways = [partial(barrier.explain, branch, self.w, read, acquired), *ways * (not barrier.is_looped)]
        first_that_works(ways)
        return never


@dataclass(frozen=True)
class _Sweep:
    """A loop waits for one flag after another, so by now it has seen the one that `w`'s block stores."""

    pursuit: BackwardSearch
    cell: Cell
    store: s.Store

    def explain(self, branch: Branch, read: Event, end: Event) -> None:
        say, w = branch.context.say, self.pursuit.w
        if variables(self.store.access.offset):
            raise Stuck
        beyond, there = branch.fork(branch.context.rules.cases(self._is_beyond(say, w, read)))
        acquired = end if isinstance(branch.statement(end), s.Fence) else read
        there = there.add(branch.context.rules.onward(w, acquired, end))
        _Acquisition(self.pursuit, read, acquired, self.cell).explain(there)

        statements = [branch.statement(event) for event in (w, read, end)]
        impossible = (
            *(say.bears(mark_of(statement), event) for event, statement in enumerate(statements)),
            self._is_beyond(say, 0, 1),
            say.not_after(1, 2),
            say.early(1),
            negation(say.has(P.PRECEDES, 0, 2)),
        )
        if branch.claim.impossible == impossible:
            beyond.descend(w, read, end).close()
        else:
            claim = branch.context.lemma(impossible, partial(self._prove, statements), say.of(Q.TIME, 1))
            beyond.cite(claim, w, read, end).close()

    def _is_beyond(self, say: Predicates, w: Event, read: Event) -> Term:
        return say.within(w, say.formulas.of(self.store.access.offset)) < say.of(Q.OFFSET, read)

    def _prove(self, statements: Sequence[s.Stmt | None], branch: Branch) -> None:
        for event, statement in enumerate(statements):
            branch = events.described_as(branch, event, statement)
        assert statements[1] is not None
        never, branch, previous = events.latest_if_any(branch, 1, statements[1])
        never.close()
        replace(self, pursuit=replace(self.pursuit, w=0)).explain(branch, previous, 2)


@dataclass(frozen=True)
class Relay:
    """Each block waits for the one before it, so an access precedes the releases of all later blocks."""

    upwards: bool

    def is_behind(self, say: Predicates, i: Event, j: Event) -> Term:
        first, second = (say.of(Q.BLOCK_NUMBER, event) for event in (i, j))
        return first < second if self.upwards else second < first

    def appeal(self, branch: Branch, w: Event, release: Event) -> Branch:
        say, statements = branch.context.say, (branch.statement(w), branch.statement(release))
        impossible = (
            *(say.bears(mark_of(statement), event) for event, statement in enumerate(statements)),
            say.early(1),
            negation(self.is_behind(say, 1, 0)),
            negation(say.has(P.PRECEDES, 0, 1)),
        )
        if branch.claim.impossible == impossible:
            return branch.descend(w, release)
        claim = branch.context.lemma(impossible, partial(self._prove, statements), say.of(Q.TIME, 1))
        return branch.cite(claim, w, release)

    def _prove(self, statements: Sequence[s.Stmt | None], branch: Branch) -> None:
        for event, statement in enumerate(statements):
            branch = events.described_as(branch, event, statement)
        later, same = branch.fork(branch.context.rules.cases(self.is_behind(branch.context.say, 0, 1)))
        blocks.order_in_block(same, 0, 1)
        BackwardSearch(0, relay=self).order(later, 1)


@dataclass(frozen=True)
class _Acquisition:
    """A read that must have seen a release which `w` precedes or, with no `acquired`, `w` itself."""

    pursuit: BackwardSearch
    read: Event
    acquired: Event | None
    cell: Cell
    links: int = _LONGEST_SEQUENCE

    def explain(self, branch: Branch) -> None:
        counted = self._counts(branch, self.read) if isinstance(branch.statement(self.read), s.Update) else ()
        first_that_works([*counted, partial(self._from_source, branch, self.read)])

    def _from_source(self, branch: Branch, reader: Event) -> None:
        fresh, source, fed = chains.origins(branch, reader, self.cell)
        fresh.close(reason=chains.NO_START)
        for each in fed:
            self._from_write(
                each if reader == self.read else events.linked(each, source, reader, self.read), source
            )

    def _from_write(self, branch: Branch, write: Event) -> None:
        if not branch.closes():
            first_that_works(self._ways_from(branch, write))

    def _ways_from(self, branch: Branch, write: Event) -> Iterator[Callable[[], None]]:
        is_update = isinstance(branch.statement(write), s.Update)
        if (
            is_update
            and self.links == _LONGEST_SEQUENCE
            and not isinstance(branch.statement(self.read), s.Update)
        ):
            yield from self._counts(branch, write)
        yield partial(self._released, branch, write)
        if is_update and self.links:
            yield partial(replace(self, links=self.links - 1)._passed_on, branch, write)

    def _released(self, branch: Branch, write: Event) -> None:
        say, rules, w = branch.context.say, branch.context.rules, self.pursuit.w
        if self.acquired is None:
            same = rules.alike(write, w, lambda each: say.bit(P.OBSERVES, each, self.read))
            events.compared(branch, write, w).add(same).close()
            return
        branch, first = events.release_before(branch, write)
        branch = branch.add(rules.hand_over(w, first, write, self.read, self.acquired))
        if isinstance(branch.statement(self.read), s.Update):  # the write may be the read itself
            branch = branch.add(rules.onward(w, first, self.acquired))
        self.pursuit.onward(branch, first, write)

    def _passed_on(self, branch: Branch, update: Event) -> None:
        """The update continues a release sequence, perhaps after any number that changed nothing."""
        say, source, first = branch.context.say, branch.size, branch.size + 1
        if not branch.context.roles.may_keep_value(self.cell):
            return self._from_source(branch, update)
        step = branch.context.rules.since(
            update, lambda each: say.of(Q.VALUE, each).eq(say.of(Q.WRITTEN, update)), source
        )
        changed, fresh, stopped = branch.fork(step)
        if not changed.closes():
            first_that_works(
                [partial(self._released, changed, update), partial(self._from_source, changed, update)]
            )
        for each in events.writers(fresh, first, update, self.cell.buffer):
            chains.started(each, first, self.cell).close(reason=chains.NO_START)
        for reached in events.writers(events.timed(stopped, first, update), first, update, self.cell.buffer):
            for each in chains.sources(reached, source, first, self.cell):
                self._from_write(
                    events.linked(events.linked(each, source, first, update), source, update, self.read),
                    source,
                )

    def _counts(self, branch: Branch, last: Event) -> Iterator[Callable[[], None]]:
        if self.cell.change is not None and self.cell.start is not None:
            counter = Counter.at(branch.context, self.cell)
            for numbering in counter.numberings():
                yield partial(self._counted, branch, last, counter, numbering)

    def _counted(self, branch: Branch, last: Event, counter: Counter, numbering: Numbering) -> None:
        limit = counter.count_in(branch.context.say.of(Q.VALUE, last)) + 1
        member, branches = counter.tally(branch, last, numbering.of, limit, numbering.of(self.pursuit.w))
        for each in branches:
            self._released(
                each if last == self.read else events.linked(each, member, last, self.read), member
            )
