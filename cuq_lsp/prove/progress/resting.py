"""What the tactics for waits share: the threads' history, and where a thread may have come to rest."""

from collections.abc import Callable, Iterator
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.kernel.walk import statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation, substitute
from cuq_lsp.prove.phases.generator import before, now
from cuq_lsp.prove.phases.symbolic_state import ghost_key
from cuq_lsp.prove.progress.polls import VALUE, Poll, Polling
from cuq_lsp.prove.progress.rules import RestingRules
from cuq_lsp.prove.protocols import chains, events
from cuq_lsp.prove.protocols.history import (
    CLOCK,
    RETURNING,
    History,
    last_offset,
    last_value,
    mark_of,
    may_coincide,
    stamp,
    visits,
)
from cuq_lsp.prove.protocols.logic import Event, either
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, ProtocolContext
from cuq_lsp.prove.protocols.roles import Cell

WAITER: Event = 0  # in a claim that a poll does not fail for ever
# Closes a branch with an event at which its thread rests, and one of its block that polls.
BlockedAt = Callable[[Branch, Event, Event], None]


class _WaitHistory(History):
    """Also guesses that a thread comes to a lock only after giving back the one that it last took there."""

    def __init__(self, context: ProofContext, polling: Polling) -> None:
        self._polling = polling
        super().__init__(context)

    def _guesses(self, loop: s.Loop) -> Iterator[Term]:
        yield from super()._guesses(loop)
        inside = list(statements(loop.body))
        for write in (each for each in self.tracked.values() if isinstance(each, s.Store | s.Update)):
            if write in inside:
                count, last = (ghost_key(kind(mark_of(write))) for kind in (visits, stamp))
                is_first = now(self._formulas, count).eq(before(self._formulas, count))
                yield is_first | (self._formulas.false < now(self._formulas, last))
        takes = (
            poll
            for poll in self._polling.polls.values()
            if isinstance(poll.read, s.Update) and poll.read in inside
        )
        for poll in (each for each in takes if self._formulas.variables(each.fails) == {VALUE}):
            yield from self._given_back(poll)

    def _given_back(self, poll: Poll) -> Iterator[Term]:
        def ghost(kind: Callable[[int], int], statement: s.Stmt) -> Term:
            return now(self._formulas, ghost_key(kind(mark_of(statement))))

        take = poll.read
        failed = substitute(poll.fails, lambda _: ghost(last_value, take))
        assert failed is not None
        gives = (
            (ghost(stamp, take) < ghost(stamp, give)) & ghost(last_offset, take).eq(ghost(last_offset, give))
            for give in self.tracked.values()
            if isinstance(give, s.Store | s.Update)
            and give is not take
            and may_coincide(give.access, take.access)
        )
        yield either(ghost(stamp, take) <= 0, failed, *gives)
        yield ghost(stamp, take) <= now(self._formulas, ghost_key(CLOCK))


class WaitContext(ProtocolContext):
    rules: RestingRules

    def __init__(self, context: ProofContext, polling: Polling, promise: Residency) -> None:
        super().__init__(context, _WaitHistory(context, polling))
        self.polls, self.promise = list(polling.polls.values()), promise
        self.rules = RestingRules(self.say, context.pairs.one_thread, polling, promise)
        self._meetings = [step for step in self.history.result.steps if isinstance(step.statement, s.Meet)]

    def is_polling(self, event: Event) -> list[Term]:
        return [self.say.has(P.RESTS, event), self.say.has(P.READS, event)]

    def standing(self, branch: Branch, event: Event) -> Iterator[Branch]:
        """A described branch for each place where it may rest. A blocked one's last event is a spinner."""
        moving, returned, *others = branch.fork(self.rules.standing(event, self._meetings, branch.size))
        moving.close(event)
        polling, blocked = others[: len(self.polls)], others[len(self.polls) :]
        for each, mark in zip(
            (returned, *polling), (RETURNING, *(mark_of(poll.read) for poll in self.polls)), strict=True
        ):
            if not each.closes(event, only=True):
                yield from events.described(each, event, [mark])
        yield from (each.knowing(event, step) for each, step in zip(blocked, self._meetings, strict=True))

    def spinners(self, branch: Branch, event: Event) -> list[Branch]:
        """A described branch for each poll at which an event that rests and reads may be."""
        marks = chains.marks(poll.read for poll in self.polls)
        elsewhere = [*self.is_polling(0), negation(self.say.bears_one_of(marks, 0))]
        return events.described(branch.cite(self.lemma(elsewhere, self._rests_nowhere), event), event, marks)

    def _rests_nowhere(self, root: Branch) -> None:
        for branch in root.fork(self.rules.standing(0, self._meetings, root.size)):
            branch.close(0)

    def last_changes(
        self, branch: Branch, read: Event, cell: Cell
    ) -> Iterator[tuple[Branch, Event, Event | None]]:
        """A read that sees what this one does, and the described write that it reads from, if any."""
        if not cell.updates:
            fresh, source, fed = chains.origins(branch, read, cell)
            yield fresh, read, None
            yield from ((each, read, source) for each in fed)
            return
        source, first = branch.size, branch.size + 1
        unfit, fresh, stopped = branch.fork(self.rules.lasting(read, source))
        unfit.close(read)
        fresh, stopped = (each.add(self.rules.running(first)) for each in (fresh, stopped))
        if not cell.roots:
            yield fresh, first, None
            stopped = self.reaching(stopped, first, read, cell)
            yield from ((each, first, source) for each in events.writers(stopped, source, first, cell.buffer))
            return
        for each in events.writers(fresh, first, read, cell.buffer):
            yield chains.started(each, first, cell), first, None
        for each in events.writers(stopped, first, read, cell.buffer):
            yield from ((found, first, source) for found in chains.sources(each, source, first, cell))

    def reaching(self, branch: Branch, first: Event, read: Event, cell: Cell) -> Branch:
        """`first` is the read, or one of the cell's atomic operations, which all have scope enough."""
        say = self.say
        impossible = [
            say.atomic(0),
            say.in_buffer(cell.buffer, 0),
            say.of(Q.REACH, 0) < (1 if cell.is_shared else 2),
        ]

        def prove(root: Branch) -> None:
            for branch in events.writers(root, 0, 0, cell.buffer):
                branch.close()

        return branch.cite(self.lemma(impossible, prove), first).add(
            self.rules.alike(first, read, partial(say.of, Q.REACH))
        )
