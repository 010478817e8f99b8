"""Grid barriers on one counter, in sequence or in a loop: the k-th waits for k times the number of blocks.

The operations that a waiter has seen either include every block's k-th, or include a later one. The
leader that made that one has already been through the k-th wait, so induction on time applies to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const, Geometry
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.counters import Counter
from cuq_lsp.prove.protocols.history import Mark, mark_of, visits
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.predicates import Predicates
from cuq_lsp.prove.protocols.proof_tree import Branch, ProtocolContext, Stuck
from cuq_lsp.prove.protocols.roles import Cell

_WATCHED, _WAIT, _ACQUIRED = range(3)


@dataclass(frozen=True)
class GridBarrier:
    counter: Counter
    leader: Term  # the rank of the thread that counts its block in

    @staticmethod
    def at(context: ProtocolContext, cell: Cell) -> "GridBarrier | None":
        """If a block may come to the counter more than once."""
        repeated = len(cell.updates) > 1 or any(map(context.roles.is_looped, cell.updates))
        if not (repeated and cell.change and cell.loads and isinstance(cell.updates[0].access.offset, Const)):
            return None
        leader, *others = {blocks.leader_rank(context, update) for update in cell.updates}
        return None if leader is None or others else GridBarrier(Counter.at(context, cell), leader)

    @property
    def is_looped(self) -> bool:
        return any(map(self.counter.context.roles.is_looped, self.counter.taking))

    def entered(self, event: Event) -> Term:
        """How many rounds the event's thread has begun."""
        return self._say.visits_to(self._entrances, event)

    def last_waits(self, branch: Branch, event: Event) -> Iterator[tuple[Branch, s.Load]]:
        """A branch for each statement at which the event's block may have waited last."""
        context, cell = branch.context, self.counter.cell
        for update in context.roles.most_recent_first(cell.updates, branch.statement(event)):
            counted = update if branch.statement(event) in cell.updates else self._entrance(update)
            count = self._say.ghost(visits(mark_of(counted)), event)
            entered, branch = branch.fork(context.rules.cases(self._say.positive(count)))
            if not entered.closes(event, only=True):
                yield entered, context.roles.nearest_after(cell.loads, update)[0]
            if branch.closes(event):
                return
        raise Stuck

    def explain(self, branch: Branch, w: Event, read: Event, acquired: Event) -> None:
        """Closes a branch that is contradictory once `w` precedes the acquire that follows a wait."""
        say, access = self._say, self.counter.taking[0].access
        assert isinstance(access.offset, Const)
        alone = not all(isinstance(self._entrance(update), s.Meet) for update in self.counter.taking)
        impossible = (
            say.of(Q.RANK, _WATCHED).eq(self.leader) if alone else say.number(1),
            say.number(0) <= self.entered(_WATCHED),
            say.in_buffer(access.buffer, _WAIT),
            say.of(Q.OFFSET, _WAIT).eq(access.offset.value) & say.of(Q.WIDTH, _WAIT).eq(access.width),
            (say.number(1) < say.of(Q.REACH, _WAIT)) & negation(say.has(P.WRITES, _WAIT)),
            self._operations(self.entered(_WATCHED) + 1) <= self.counter.count_in(say.of(Q.VALUE, _WAIT)),
            say.acquire_by(_WAIT, _ACQUIRED),
            say.has(P.FENCES, _ACQUIRED) | say.same_cell(_ACQUIRED, _WAIT),
            say.number(1) < say.of(Q.REACH, _ACQUIRED),
            say.early(_WAIT),
            negation(say.has(P.PRECEDES, _WATCHED, _ACQUIRED)),
        )
        claim = branch.context.lemma(impossible, self._prove, say.of(Q.TIME, _WAIT))
        branch.cite(claim, w, read, acquired).close()

    @property
    def _say(self) -> Predicates:
        return self.counter.context.say

    @property
    def _entrances(self) -> list[Mark]:
        return chains.marks(map(self._entrance, self.counter.taking))

    def _entrance(self, update: s.Update) -> s.Stmt:
        """The block barrier just before the update, or else the fence, or else itself."""
        roles = self.counter.context.roles
        kinds: tuple[Sequence[s.Stmt], ...] = (roles.barriers, roles.fences)
        for first in (each for kind in kinds for each in roles.nearest_before(kind, update)[:1]):
            busy = any(isinstance(each, MemoryStmt | s.Loop) for each in roles.between(first, update))
            if roles.precedes(first, update) and not busy:
                return first
        return update

    def _round(self, operation: Event) -> Term:
        return self._say.visits_to(chains.marks(self.counter.taking), operation)

    def _operations(self, rounds: Term) -> Term:
        return self._say.volume(Geometry.GRID_DIM) * rounds

    def _place(self, operation: Event) -> Term:
        return self._operations(self._round(operation)) + self._say.of(Q.BLOCK_NUMBER, operation)

    def _prove(self, branch: Branch) -> None:
        begun = self.entered(_WATCHED)
        wanted = self._operations(begun) + self._say.of(Q.BLOCK_NUMBER, _WATCHED)
        fresh, last, fed = chains.origins(branch, _WAIT, self.counter.cell)
        fresh.close(reason=chains.NO_START)
        for each in fed:
            member, found = self.counter.tally(each, last, self._place, self._operations(begun + 1), wanted)
            for arrived in found:
                self._released(events.linked(arrived, member, last, _WAIT), member)

    def _released(self, branch: Branch, operation: Event) -> None:
        rules, update = branch.context.rules, branch.statement(operation)
        assert isinstance(update, s.Update)
        branch, first = events.release_before(branch, operation)
        branch = branch.add(rules.hand_over(_WATCHED, first, operation, _WAIT, _ACQUIRED))
        own, later = branch.fork(rules.cases(self._round(operation) <= self.entered(_WATCHED)))
        entry = first
        if isinstance(barrier := self._entrance(update), s.Meet):
            own, entry = blocks.partner(own, _WATCHED, first, barrier, self._say.of(Q.RANK, _WATCHED))
        own.add(
            rules.ordered(entry, _WATCHED, *self._entrances), rules.onward(_WATCHED, _WATCHED, entry)
        ).close()
        for waited, wait in self.last_waits(later, operation):
            waited, read = events.latest(waited, operation, wait)
            waited, acquired = events.acquire_after(waited, read, operation)
            waited.add(rules.onward(_WATCHED, acquired, first)).descend(_WATCHED, read, acquired).close()
