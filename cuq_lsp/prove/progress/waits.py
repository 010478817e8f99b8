"""Shows that no poll fails for ever. Mirrors `coq/Progress/Sound.v`.

Some thread supplies what a poll waits for: the lock's holder, the one that sets the flag, or each that is
counted. Wherever that thread has come to rest, it has done so, or is held up by a poll of lower rank.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from cuq_lsp.coq.certificate import ProtocolProof
from cuq_lsp.coq.data import Data, Node, node
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const, Geometry
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.progress.arrivals import all_counted, arrivals
from cuq_lsp.prove.progress.polls import MARGIN, Poll, Polling, Read
from cuq_lsp.prove.progress.resting import WAITER, WaitContext
from cuq_lsp.prove.progress.turns import Turns
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.certificate import scripted
from cuq_lsp.prove.protocols.history import last_value, mark_of
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, Stuck, TooManyFailures, first_that_works
from cuq_lsp.prove.protocols.roles import Cell

_ABOVE_ANY_OFFSET = 1 << 128
_NOT_SUPPLIED = "could not show that some thread always supplies what this waits for"
_NO_RANK = "could not rule out that the thread which should supply this waits in turn"


def prove_waits(context: ProofContext, polling: Polling, promise: Residency) -> ProtocolProof | NoProof:
    waits = _Waits(WaitContext(context, polling, promise))
    for poll in polling.polls.values():
        waits.context.begin_pair()
        try:
            waits.never_fails(poll.read)
        except Stuck as stuck:
            return NoProof(stuck.reason or _NOT_SUPPLIED, poll.read.site)
        except TooManyFailures:
            return NoProof(f"{_NOT_SUPPLIED}, within the search's limit", poll.read.site)

    def assemble(followed: Data, hints: Data, lemmas: Data, scripts: Sequence[Data]) -> Node:
        return node("Sound.WaitArgument", MARGIN, followed, hints, lemmas, *scripts)

    waits.context.begin_pair()
    proof = scripted(context, waits.context, [waits.nobody_polls()], assemble)
    return proof or NoProof("the arithmetic is too hard for Coq to follow")


def _writes(cell: Cell) -> list[s.Store | s.Update]:
    return [*cell.stores, *cell.updates]


@dataclass(frozen=True)
class _Wait:
    """What a poll keeps finding: `first` read it from `source`, or at launch."""

    read: Read
    first: Event
    source: Event | None = None


class _Waits:
    def __init__(self, context: WaitContext) -> None:
        self.context, self._say, self._rules, self._roles = context, context.say, context.rules, context.roles

    def nobody_polls(self) -> Claim:
        claim = Claim(tuple(self.context.is_polling(WAITER)), self._say.number(0))
        for branch in self.context.spinners(self.context.open(claim), WAITER):
            self._outrank(branch, WAITER).close()
        return claim

    def never_fails(self, read: Read) -> Claim:
        ways = (partial(self._ranked, read, rank) for rank in self._ranks(read))
        return self.context.once(read, partial(first_that_works, ways), if_circular=_NO_RANK)

    def _ranks(self, read: Read) -> Iterator[Term]:
        """Locks are taken in rising order; flags are waited for by ticket, round, or place in the buffer."""
        say, offset = self._say, self._say.of(Q.OFFSET, WAITER)
        yield from (say.ghost(last_value(mark_of(ticket)), WAITER) for ticket in self._tickets(read))
        if self._is_grid_barrier(cell := self._roles.cell_of(read)):
            yield arrivals(self.context, cell, WAITER)
        [poll] = (each for each in self.context.polls if each.read is read)
        if isinstance(read.access.offset, Const) or Turns.of(self.context, poll, self._blocked_at):
            yield say.of(Q.BLOCK_NUMBER, WAITER)
        if not isinstance(read.access.offset, Const):
            ranks = [offset, say.number(_ABOVE_ANY_OFFSET) - offset]
            yield from ranks[:: -1 if isinstance(read, s.Update) else 1]

    def _tickets(self, read: Read) -> list[s.Update]:
        updates = (
            each
            for each in self._roles.reads
            if isinstance(each, s.Update) and self._roles.precedes(each, read)
        )
        others = (each for each in updates if self._roles.cell_of(each) is not self._roles.cell_of(read))
        return [
            each
            for each in others
            if self._roles.cell_of(each).change == 1 and not isinstance(read.access.offset, Const)
        ]

    def _ranked(self, read: Read, rank: Term) -> Claim:
        claim = Claim((*self.context.is_polling(WAITER), self._say.bears(mark_of(read), WAITER)), rank)
        [poll] = (each for each in self.context.polls if each.read is read)
        for branch in self.context.standing(self.context.open(claim), WAITER):
            if not branch.closes(WAITER):
                self._refute(branch, poll)
        return claim

    def _refute(self, branch: Branch, poll: Poll) -> None:
        cell = self._roles.cell_of(poll.read)
        if poll.compared_with and self._roles.cell_of(poll.compared_with) is cell:
            return self._reads_agree(branch, poll.read, poll.compared_with)
        ways = []
        if turns := Turns.of(self.context, poll, self._blocked_at):
            ways.append(partial(turns.refute, branch))
        if self._is_grid_barrier(cell):
            ways.append(partial(all_counted, branch, self.context, poll.read, self._blocked_at))
        return first_that_works([*ways, partial(self._each_supplied, branch, poll.read)])

    def _is_grid_barrier(self, cell: Cell) -> bool:
        return cell.change == 1 and self.context.promise is Residency.TOGETHER

    def _reads_agree(self, branch: Branch, read: Read, earlier: Read) -> None:
        """A retry fails only if the cell changed between two reads, and nothing changes any more."""
        cell, rules = self._roles.cell_of(read), self._rules
        branch, previous = events.latest(branch, WAITER, earlier)
        for own, first, source in self.context.last_changes(
            branch.add(rules.recent(WAITER, previous)), WAITER, cell
        ):
            if source is not None and own.closes():
                continue
            for both, other, other_source in self.context.last_changes(own, previous, cell):
                if source is not None and other_source is not None:
                    written = partial(self._say.of, Q.WRITTEN)
                    both = both.add(
                        rules.alone(first, source, other, other_source),
                        rules.alike(source, other_source, written),
                    )
                for w, r in ((source, other), (other_source, first)):
                    both = both if w is None else both.add(rules.undisturbed(w, r, w))
                both.close(reason="could not show that a retry succeeds once nothing else changes the cell")

    def _each_supplied(self, branch: Branch, read: Read) -> None:
        for found, first, source in self.context.last_changes(branch, WAITER, self._roles.cell_of(read)):
            if not found.closes():
                wait = _Wait(read, first, source)
                first_that_works(
                    (
                        partial(self._supplied_by, *supplier, wait)
                        for supplier in self._suppliers(found, wait)
                    ),
                    Stuck(_NOT_SUPPLIED, 0),
                )

    def _suppliers(self, branch: Branch, wait: _Wait) -> Iterator[tuple[Branch, Event, Term, Term]]:
        """Each guess at the thread: an event whose block has started, and the thread's block and rank."""
        say = self._say
        if wait.source is not None:
            yield branch, wait.source, say.of(Q.BLOCK_NUMBER, wait.source), say.of(Q.RANK, wait.source)
        for ticket in self._tickets(wait.read):
            try:
                found, before = self._ticket_before(branch, ticket)
            except Stuck:
                continue
            yield found, before, say.of(Q.BLOCK_NUMBER, before), say.of(Q.RANK, before)
        cell = self._roles.cell_of(wait.read)
        writes = [each for each in _writes(cell) if each is not wait.read]
        for block, rank in dict.fromkeys(
            place for write in writes for place in self._places(write, wait.read)
        ):
            yield branch, WAITER, block, rank

    def _ticket_before(self, branch: Branch, ticket: s.Update) -> tuple[Branch, Event]:
        branch, own = events.latest(branch, WAITER, ticket)
        fresh, before, fed = chains.origins(branch, own, self._roles.cell_of(ticket))
        fresh.close()
        others = list(fed)
        if len(others) != 1:
            raise Stuck
        return others[0], before

    def _places(self, write: s.Store | s.Update, read: Read) -> Iterator[tuple[Term, Term]]:
        """The block and rank of the thread that makes this write where the poll looks."""
        say = self._say
        threads, grid = say.volume(Geometry.BLOCK_DIM), say.volume(Geometry.GRID_DIM)
        own, leader = say.of(Q.BLOCK_NUMBER, WAITER), blocks.leader_rank(self.context, write)
        ranks = [say.of(Q.RANK, WAITER), say.number(0)] if leader is None else [leader]
        if self._roles.cell_of(read).is_shared:
            numbers = [own]
        elif isinstance(write.access.offset, Const):
            numbers = [say.number(0), own, say.number(1), grid - 1]
        else:
            numbers = [say.of(Q.OFFSET, WAITER) // read.access.width, own - 1, own + 1, own]
        yield from product(numbers, ranks)
        if leader is None and not isinstance(write.access.offset, Const):
            index = say.of(Q.OFFSET, WAITER) // read.access.width
            yield from ((own, index), (index // threads, index % threads))

    def _supplied_by(self, branch: Branch, started: Event, block: Term, rank: Term, wait: _Wait) -> None:
        last, rules = branch.size, self._rules
        absent, found = branch.fork(rules.final(started, block, rank, last))
        absent.close(WAITER, started, reason=_NOT_SUPPLIED)
        found = found.add(rules.running(last), rules.closing(last, started))
        for resting in self.context.standing(found, last):
            spinner = resting.size - 1
            if not (resting.closes() or (resting := self._tied(resting, started, last, wait)).closes()):
                for each in self._without_writes(resting, last, wait):
                    self._blocked_at(each, last, spinner)

    def _tied(self, branch: Branch, event: Event, last: Event, wait: _Wait) -> Branch:
        """What the thread remembers at its last event is this earlier one."""
        statement, rules = branch.statement(event), self._rules
        if event == WAITER or not isinstance(statement, s.Update | s.Store):
            return branch
        alike = [partial(self._say.of, quantity) for quantity in (Q.VALUE, Q.OFFSET, Q.WRITTEN, Q.MARK)]
        branch = events.compared(branch, event, last).add(rules.alike(event, last, *alike))
        never, branch, latest = events.latest_if_any(branch, last, statement)
        never.close(reason=_NOT_SUPPLIED)
        branch = events.compared(branch, event, latest).add(rules.alike(event, latest, *alike))
        if event == wait.source and any(poll.read is statement for poll in self.context.polls):
            branch = branch.cite(self._keeps_away(statement, statement), event, latest, wait.first)
            place = branch.statement(last)
            if isinstance(place, Read) and self._roles.cell_of(place) is self._roles.cell_of(statement):
                branch = branch.cite(self._keeps_away(statement, place), event, last, wait.first)
        return branch

    def _keeps_away(self, take: s.Update | s.Store, poll: Read | s.Store) -> Claim:
        """A thread that holds a lock for ever has not come back to poll it."""
        say = self._say
        own, later, read = range(3)

        def prove(root: Branch) -> None:
            root = events.described_as(events.described_as(root, own, take), later, poll)
            branch, previous = events.latest(events.compared(root, own, later), later, take)
            alike = (partial(say.of, quantity) for quantity in (Q.VALUE, Q.OFFSET))
            branch = events.compared(branch, own, previous).add(self._rules.alike(own, previous, *alike))
            if poll is take:
                branch = branch.descend(own, previous, read)
            else:
                branch = branch.cite(self._keeps_away(take, take), own, previous, read)
            assert isinstance(take, s.Update)
            for each in (
                () if branch.closes() else self._without_writes(branch, later, _Wait(take, read, own))
            ):
                each.close(reason="could not show that a thread gives the lock back before it takes it again")

        marked = [say.bears(mark_of(take), own), say.bears(mark_of(poll), later)]
        kept = [say.has(P.CURRENT, read), say.has(P.FEEDS, own, read), say.same_cell(own, read)]
        idle = self._rules.only_reads(read)
        impossible = [*marked, say.before(own, later), self._rules.alters(own), *kept, idle]
        return self.context.lemma(impossible, prove, say.of(Q.INDEX, later))

    def _without_writes(self, branch: Branch, last: Event, wait: _Wait) -> Iterator[Branch]:
        """What is left once the thread's writes are known not to be overlooked."""
        cell = self._roles.cell_of(wait.read)
        polled = [poll.read for poll in self.context.polls]
        writes = events.passed(branch, last, (each for each in _writes(cell) if each not in polled))
        return self._after(branch, last, wait, writes)

    def _after(self, branch: Branch, last: Event, wait: _Wait, writes: Sequence[s.Stmt]) -> Iterator[Branch]:
        if not writes:
            yield branch
            return
        rules = self._rules
        never, visited, write = events.latest_if_any(branch, last, writes[0])
        source = write if wait.source is None else wait.source
        visited = visited.add(rules.undisturbed(write, wait.first, source))
        if wait.source is not None:
            written = partial(self._say.of, Q.WRITTEN)
            visited = visited.add(rules.onward(source, source, write), rules.alike(source, write, written))
            visited = events.compared(visited, source, write)
        for each in (never, visited):
            if not each.closes():
                yield from self._after(each, last, wait, writes[1:])

    def _blocked_at(self, branch: Branch, last: Event, spinner: Event) -> None:
        """The thread has not supplied it, so it polls in vain, or waits at a meeting for one that does."""
        statement = branch.statement(last)
        if isinstance(statement, s.Meet):
            rules = self._rules
            branch = branch.add(
                rules.running(spinner), rules.closing(last, spinner), rules.closing(spinner, last)
            )
            branch = branch.add(rules.alike(last, spinner, partial(self._say.of, Q.MARK)))
            for each in self.context.spinners(branch, spinner):
                if not each.closes():
                    self._outrank(each, spinner).close(reason=_NO_RANK)
        elif isinstance(statement, Read):
            self._outrank(branch, last).close(reason=_NO_RANK)
        else:
            raise Stuck(_NOT_SUPPLIED, branch.size)

    def _outrank(self, branch: Branch, event: Event) -> Branch:
        read = branch.statement(event)
        assert isinstance(read, Read)
        is_own = self._say.bears(mark_of(read), WAITER) in branch.claim.impossible
        return branch.descend(event) if is_own else branch.cite(self.never_fails(read), event)
