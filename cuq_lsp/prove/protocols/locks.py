"""Mutual exclusion: of two holders of a lock, or of two turns, the earlier precedes the later.

Both are proved by induction on the later one's read. It saw a write that gave the lock back, whose
thread is either the earlier holder or a holder that the earlier one precedes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Binary, Op
from cuq_lsp.kernel.walk import expected_by
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.chains import Succession, marks
from cuq_lsp.prove.protocols.counters import with_tickets
from cuq_lsp.prove.protocols.events import Found
from cuq_lsp.prove.protocols.history import last_offset, last_value, mark_of, stamp, strength_of
from cuq_lsp.prove.protocols.logic import Event, both
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck, first_that_works
from cuq_lsp.prove.protocols.roles import Cell, Read

NOT_HELD = "the two threads were not shown to hold the same lock"

# The events of a claim that a holder precedes later ones.
_WATCHED, _OWN, _LATER, _ACQUIRED, _AGENT = range(5)

_Holder = dict[Event, s.Stmt | None]  # the statements of the watched access and of its agent


@dataclass(frozen=True)
class _Entry:
    """How an access came to hold the lock."""

    access: Event
    agent: Event
    read: Event
    acquired: Event | None


class _MutualExclusion:
    """What a lock and a sequence of turns share."""

    context: ProtocolContext
    cell: Cell

    def entering(self) -> Sequence[Read]:
        raise NotImplementedError

    def in_order(self, first: Event, second: Event) -> list[Term]:
        """Two reads that let their threads in, the first before the second."""
        raise NotImplementedError

    def same_turn(self, first: Event, second: Event) -> Term:
        raise NotImplementedError

    def from_start(self, branch: Branch, source: Event) -> Branch:
        """What rules out that the later read saw the cell's first value."""
        return branch

    def previous(self, branch: Branch, give: Event) -> Iterator[Found]:
        """The read by which the thread that gives the lock back came in."""
        raise NotImplementedError

    def identify(self, branch: Branch, first: Event, second: Event) -> Branch:
        """What makes the threads of two events the same if neither came in before the other."""
        return branch

    def exclude(self, branch: Branch, first: Read, second: Read, then: Callable[[Branch], None]) -> None:
        """Goes on with what follows for events 0 and 1 if they came in by these reads on the same cell."""

        def both_in(found: Branch, mine: _Entry, agent: Event) -> None:
            for entered, theirs in self._entries(found, 0, 1, agent, second):
                for a, b in ((mine, theirs), (theirs, mine)):
                    claim = self._serialised(entered, a, b)
                    entered = entered.cite(claim, a.access, a.read, b.read, b.acquired or b.read, a.agent)
                then(self.identify(entered, mine.agent, theirs.agent))

        def one_in(found: Branch, agent: Event) -> None:
            for entered, mine in self._entries(found, 1, 0, agent, first):
                others = blocks.agents(entered, 0, 1, second)
                first_that_works(partial(both_in, each, mine, other) for each, other in others)

        first_that_works(partial(one_in, *found) for found in blocks.agents(branch, 1, 0, first))

    def most_recent(self, branch: Branch, event: Event, reads: Sequence[Read]) -> Iterator[Found]:
        """The last of several statements that the thread came to."""
        if not (possible := events.passed(branch, event, reads)):
            raise Stuck(NOT_HELD, branch.size)
        *others, last = possible
        for read in others:
            recent, branch = branch.fork(self.context.rules.cases(self.is_recent(read, event, reads)))
            if not recent.closes(event, only=True):
                yield events.latest(recent, event, read)
            if branch.closes(event, only=True):
                return
        yield events.latest(branch, event, last)

    def is_recent(self, read: s.Stmt, event: Event, reads: Sequence[Read]) -> Term:
        own, *others = (self.context.say.ghost(stamp(mark_of(each)), event) for each in (read, *reads))
        return both(self.context.say.positive(own), *(other <= own for other in others if other is not own))

    def alternatives_to(self, statement: Read | s.Store) -> list[Read]:
        """The ways in whose address is spelled as this one's, which tells nested locks apart."""
        alike = [each for each in self.entering() if each.access.offset == statement.access.offset]
        return alike or list(self.entering())

    def _entries(
        self, branch: Branch, w: Event, access: Event, agent: Event, way: Read
    ) -> Iterator[tuple[Branch, _Entry]]:
        for found, read in self.most_recent(branch, agent, self.alternatives_to(way)):
            try:
                found, acquired = events.acquire_after(found, read, agent)
            except Stuck:
                yield found, _Entry(access, agent, read, None)
            else:
                yield (
                    found.add(self.context.rules.onward(w, acquired, agent)),
                    _Entry(access, agent, read, acquired),
                )

    def _serialised(self, at: Branch, earlier: _Entry, later: _Entry) -> Claim:
        say = self.context.say
        agent, mark = (
            _WATCHED if earlier.agent == earlier.access else _AGENT,
            mark_of(at.statement(earlier.read)),
        )
        impossible = [
            say.bears(mark_of(at.statement(earlier.access)), _WATCHED),
            say.bears(mark_of(at.statement(earlier.agent)), agent),
            say.same(Q.BLOCK_NUMBER, _WATCHED, agent),
            say.bears(mark, _OWN),
            say.same_thread(_OWN, agent),
            (say.of(Q.INDEX, _OWN) + 1).eq(say.ghost(stamp(mark), agent)),
            say.of(Q.OFFSET, _OWN).eq(say.ghost(last_offset(mark), agent)),
            say.of(Q.VALUE, _OWN).eq(say.ghost(last_value(mark), agent)),
            say.same_cell(_OWN, _LATER),
            say.early(_LATER),
            say.early(_OWN),
            say.of(Q.TIME, agent) <= say.of(Q.HORIZON, agent),
            *self.in_order(_OWN, _LATER),
            *self._unordered_acquire(
                None if later.acquired is None else strength_of(at.statement(later.acquired))
            ),
        ]
        steps = {_WATCHED: at.statement(earlier.access), agent: at.statement(earlier.agent)}
        prove = partial(self._prove_serialised, steps, at.statement(earlier.read), later.acquired is not None)
        return self.context.lemma(impossible, prove, say.of(Q.TIME, _LATER))

    def _unordered_acquire(self, acquire: s.Strong | None) -> list[Term]:
        say = self.context.say
        if acquire is None:
            return [say.same_event(_LATER, _ACQUIRED)]
        return [
            say.acquire_by(_LATER, _ACQUIRED),
            say.has(P.FENCES, _ACQUIRED) | say.same_cell(_ACQUIRED, _LATER),
            say.number(int(acquire.scope.covers(s.Scope.GPU))) < say.of(Q.REACH, _ACQUIRED),
            negation(say.has(P.PRECEDES, _WATCHED, _ACQUIRED)),
        ]

    def _prove_serialised(self, holder: _Holder, own: s.Stmt | None, acquires: bool, root: Branch) -> None:
        root = events.described_as(root, _OWN, own)
        for branch in events.described(root, _LATER, marks(self.entering())):
            fresh, give, fed = chains.origins(branch, _LATER, self.cell)
            self.from_start(fresh, _LATER).close(reason="the lock's first value is not known")
            for each in fed:
                if each.statement(give) in self.cell.roots:
                    self.from_start(each, give).close()
                    continue
                for found, read in self.previous(each, give):
                    if not acquires:
                        raise Stuck("no acquire follows the taking of the lock", found.size)
                    self._handed_on(found, holder, read, give)

    def _handed_on(self, branch: Branch, holder: _Holder, read: Event, give: Event) -> None:
        """The thread that gave the lock back came in after the holder, or is the holder."""
        rules, agent = self.context.rules, max(holder)
        branch, first = events.release_before(branch, give)
        branch, acquired = events.acquire_after(branch, read, give)
        branch = branch.add(rules.hand_over(_WATCHED, first, give, _LATER, _ACQUIRED))
        itself, later = branch.fork(rules.cases(self.same_turn(_OWN, read)))
        later = later.add(rules.onward(_WATCHED, acquired, first))
        later.descend(_WATCHED, _OWN, read, acquired, agent).close(
            reason="the lock was not shown to pass from holder to holder"
        )
        for event, statement in holder.items():
            itself = events.described_as(itself, event, statement)
        itself = self.identify(events.marked(itself, _OWN, read), agent, give)
        unordered = Stuck("the access was not shown to precede the release of the lock", itself.size)
        first_that_works([partial(blocks.order_in_block, itself, _WATCHED, first)], unordered)


@dataclass(frozen=True, eq=False)
class Lock(Succession, _MutualExclusion):
    """Taken by an atomic operation that finds it free, and given back by any write that makes it so."""

    free: int

    def takes(self, event: Event) -> Term:
        return super().takes(event) & self.context.say.of(Q.VALUE, event).eq(self.free)

    def gave(self, take: Event, source: Event) -> Term:
        say = self.context.say
        ways = (
            both(
                say.bears(mark_of(give), source),
                say.bears(mark_of(way), take),
                (say.of(Q.INDEX, take) + 1).eq(say.ghost(stamp(mark_of(way)), source)),
                self.is_recent(way, source, self.alternatives_to(give)),
            )
            for give in self._giving()
            for way in self.alternatives_to(give)
        )
        return say.same_thread(take, source) & say.any_of(ways)

    def givers(self, branch: Branch, source: Event, read: Event) -> Iterator[Found]:
        give = branch.statement(source)
        if isinstance(give, s.Store | s.Update) and give in self._giving():
            yield from self.most_recent(branch, source, self.alternatives_to(give))
        else:
            branch.close()

    def gives_once(self, branch: Branch, source: Event, other: Event) -> None:
        giving = marks(self._giving())
        given, first = branch.fork(self.context.rules.cases(self.context.say.bears_one_of(giving, other)))
        first.close()
        for each in events.described(given, other, giving):
            events.compared(each, source, other).close(
                reason="the lock may be given back by a thread that does not hold it"
            )

    def entering(self) -> Sequence[Read]:
        return self.taking

    def in_order(self, first: Event, second: Event) -> list[Term]:
        say = self.context.say
        return [
            self.takes(first),
            self.takes(second),
            negation(say.same_event(first, second)),
            say.no_later(first, second),
        ]

    def same_turn(self, first: Event, second: Event) -> Term:
        return self.context.say.same_event(first, second)

    def from_start(self, branch: Branch, source: Event) -> Branch:
        return branch.cite(self.no_gap(), _OWN, _LATER, source, source)

    def previous(self, branch: Branch, give: Event) -> Iterator[Found]:
        for found, take in self.givers(branch, give, _LATER):
            yield found.cite(self.no_gap(), _OWN, _LATER, give, take), take

    def most_recent(self, branch: Branch, event: Event, reads: Sequence[Read]) -> Iterator[Found]:
        """A take that tests only the lowest bit still finds the lock free, if no other bit is ever set."""
        by_bit = any(isinstance(each.value, Binary) and each.value.op is Op.OR for each in self.taking)
        for found, read in super().most_recent(branch, event, reads):
            yield found.cite(self._one_bit(), read) if by_bit else found, read

    def _one_bit(self) -> Claim:
        say, updates = self.context.say, marks(self.cell.updates)

        def prove(root: Branch) -> None:
            for branch in events.described(root, 0, updates):
                fresh, source, fed = chains.origins(branch, 0, self.cell)
                fresh.close(reason=chains.NO_START)
                for each in fed:
                    each.descend(source).close()

        impossible = [say.bears_one_of(updates, 0), say.early(0), say.number(1) < say.of(Q.VALUE, 0)]
        return self.context.lemma(impossible, prove, say.of(Q.TIME, 0))

    def taken_once(self) -> Claim:
        """An election: if nothing gives the lock back, there is only one take."""
        say = self.context.say

        def prove(root: Branch) -> None:
            for branch in events.described(root, 1, marks(self.taking)):
                fresh, source, fed = chains.origins(branch, 1, self.cell)
                for each in (fresh, *fed):
                    each.cite(self.no_gap(), 0, 1, *[0 if each is fresh else source] * 2).close()

        return self.context.lemma([*self.in_order(0, 1), say.same_cell(0, 1), say.early(1)], prove)

    def _giving(self) -> list[s.Store | s.Update]:
        stores = [each for each in self.cell.stores if each.access.strong]
        return [*stores, *(each for each in self.cell.updates if each not in self.taking)]


@dataclass(frozen=True, eq=False)
class Turns(_MutualExclusion):
    """Each thread waits for a value that is its own, such as a ticket, and then writes the next."""

    context: ProtocolContext
    cell: Cell

    def entering(self) -> Sequence[Read]:
        return self.cell.loads

    def alternatives_to(self, statement: Read | s.Store) -> list[Read]:
        """A load just before the write, with no loop around it, only fetches the value to add to."""
        ways = super().alternatives_to(statement)
        return [each for each in ways if self.context.roles.is_tested(each)] or ways

    def in_order(self, first: Event, second: Event) -> list[Term]:
        say = self.context.say
        return [
            say.bears_one_of(marks(self.entering()), second),
            say.of(Q.VALUE, first) < say.of(Q.VALUE, second),
        ]

    def same_turn(self, first: Event, second: Event) -> Term:
        return self.context.say.same(Q.VALUE, first, second)

    def identify(self, branch: Branch, first: Event, second: Event) -> Branch:
        return with_tickets(branch, first, second, but=self.cell)

    def previous(self, branch: Branch, give: Event) -> Iterator[Found]:
        statement = branch.statement(give)
        assert isinstance(statement, s.Store | s.Update)
        for found, read in self.most_recent(branch, give, self.alternatives_to(statement)):
            base = self._added_to(statement)
            yield (
                found
                if base is None
                else found.cite(self._no_skip(statement, base, found.statement(read)), give, give),
                read,
            )

    def _added_to(self, give: s.Store | s.Update) -> Read | None:
        """The read whose value the write goes on from, if that is not the one that was waited for."""
        if isinstance(give, s.Update):
            return give
        ways = self.alternatives_to(give)
        return next(
            (
                each
                for each in self.cell.loads
                if each not in ways and self.context.roles.precedes(each, give)
            ),
            None,
        )

    def _no_skip(self, give: s.Store | s.Update, base: Read, wait: s.Stmt | None) -> Claim:
        """No write up to `j` passes `j`'s turn, but for `j` itself, and that by one."""
        say = self.context.say
        j, x = range(2)
        turn, written = say.ghost(last_value(mark_of(wait)), j), say.of(Q.WRITTEN, x)

        def from_source(branch: Branch, read: Event, then: Callable[[Branch, Event | None], None]) -> None:
            fresh, source, fed = chains.origins(branch, read, self.cell)
            then(fresh, None)
            for each in fed:
                each = events.timed(events.timed(each, source, j), source, x)
                then(each.descend(j, source).descend(x, source), source)

        def prove(branch: Branch) -> None:
            assert wait is not None
            branch = events.described_as(events.described_as(branch, j, give), x, give)
            same = self.context.rules.alike(j, x, lambda each: say.ghost(last_value(mark_of(wait)), each))
            branch, waited = events.latest(
                events.compared(self.identify(branch, j, x), j, x).add(same), x, wait
            )
            branch, fetched = (branch, x) if base is give else events.latest(branch, x, base)
            from_source(
                branch, fetched, lambda each, _: from_source(each, waited, lambda last, _: last.close())
            )

        impossible = [
            say.bears(mark_of(give), j),
            say.bears(mark_of(give), x),
            say.same_cell(j, x),
            say.no_later(x, j),
            say.early(j),
            turn < written,
            negation(say.same_event(j, x) & written.eq(turn + 1)),
        ]
        return self.context.lemma(impossible, prove, say.of(Q.TIME, x))


def disciplines(context: ProtocolContext, cell: Cell) -> Iterator[Lock | Turns]:
    """The ways in which a cell might keep threads apart."""
    if cell.updates and not cell.is_counter:
        for free in dict.fromkeys(
            (cell.start or 0, *(expected_by(each) or 0 for each in cell.updates), 0, 1)
        ):
            if taking := [each for each in cell.updates if _never_writes(context, each, free)]:
                yield Lock(context, cell, taking, free)
    elif cell.loads and (cell.stores or cell.updates):
        yield Turns(context, cell)


def with_elections(branch: Branch, first: Event, second: Event) -> Branch:
    """Two events whose threads won the same election are of one thread."""
    roles = branch.context.roles
    for update in events.passed(branch, first, events.passed(branch, second, roles.reads)):
        if not isinstance(update, s.Update):
            continue
        for lock in disciplines(branch.context, roles.cell_of(update)):
            with suppress(Stuck):
                if isinstance(lock, Lock):
                    once = lock.taken_once()
                    found, x = events.latest(branch, first, update)
                    found, y = events.latest(found, second, update)
                    branch = found.cite(once, x, y).cite(once, y, x)
    return branch


def _never_writes(context: ProtocolContext, update: s.Update, value: int) -> bool:
    say = context.say
    impossible = [say.bears(mark_of(update), 0), say.early(0), say.of(Q.WRITTEN, 0).eq(value)]
    try:
        context.lemma(impossible, lambda branch: events.described_as(branch, 0, update).close())
    except Stuck:
        return False
    return True
