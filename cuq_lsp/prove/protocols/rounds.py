"""Several grid barriers on one counter, of which the k-th waits for k times the number of blocks.

The operations that a waiter has seen either include every block's k-th, or include a later one. The
leader that made that one has already been through the k-th wait, so induction on time applies to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.protocols import blocks, chains, events
from cuq_lsp.prove.protocols.counters import Counter
from cuq_lsp.prove.protocols.history import mark_of, visits
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch

_WATCHED, _WAIT, _ACQUIRED = range(3)


@dataclass(frozen=True)
class Round:
    counter: Counter
    wait: s.Load

    def explain(self, branch: Branch, w: Event, read: Event, acquired: Event) -> None:
        """Closes a branch that is contradictory once `w` precedes the acquire that follows this wait."""
        say = branch.context.say
        statements = [branch.statement(event) for event in (w, read, acquired)]
        impossible = (
            *(say.bears(mark_of(statement), event) for event, statement in enumerate(statements)),
            self._operations(self._number) <= self.counter.count_in(say.of(Q.VALUE, _WAIT)),
            say.not_after(_WAIT, _ACQUIRED),
            say.same_event(_WAIT, _ACQUIRED) | say.has(P.FENCES, _ACQUIRED),
            say.early(_WAIT),
            negation(say.has(P.PRECEDES, _WATCHED, _ACQUIRED)),
        )
        claim = branch.context.lemma(impossible, partial(self._prove, statements), say.of(Q.TIME, _WAIT))
        branch.cite(claim, w, read, acquired).close()

    @property
    def _number(self) -> int:
        """From 1."""
        return sum(self.counter.context.roles.precedes(update, self.wait) for update in self.counter.taking)

    def _operations(self, rounds: int | Term) -> Term:
        return self.counter.context.say.volume(Geometry.GRID_DIM) * rounds

    def _place(self, operation: Event) -> Term:
        say = self.counter.context.say
        earlier = (say.ghost(visits(mark_of(update)), operation) for update in self.counter.taking)
        return sum(map(self._operations, earlier), say.of(Q.BLOCK_NUMBER, operation))

    def _prove(self, statements: Sequence[s.Stmt | None], branch: Branch) -> None:
        for event, statement in enumerate(statements):
            branch = events.described_as(branch, event, statement)
        wanted = self._operations(self._number - 1) + branch.context.say.of(Q.BLOCK_NUMBER, _WATCHED)
        fresh, last, fed = chains.origins(branch, _WAIT, self.counter.cell)
        fresh.close(reason=chains.NO_START)
        for each in fed:
            member, found = self.counter.tally(
                each, last, self._place, self._operations(self._number), wanted
            )
            for arrived in found:
                if not arrived.closes():
                    self._released(events.linked(arrived, member, last, _WAIT), member)

    def _released(self, branch: Branch, operation: Event) -> None:
        rules = branch.context.rules
        branch, first = events.release_before(branch, operation)
        branch = branch.add(rules.hand_over(_WATCHED, first, operation, _WAIT, _ACQUIRED))
        if branch.context.roles.precedes(branch.statement(operation), self.wait):
            blocks.order_in_block(branch, _WATCHED, first)
            return
        branch, read = events.latest(branch, operation, self.wait)
        branch, acquired = events.acquire_after(branch, read, operation)
        branch.add(rules.onward(_WATCHED, acquired, first)).descend(_WATCHED, read, acquired).close()
