"""An index that is loaded from a shared array is bounded if every value that is stored there is.

That is shown by induction on time, since a thread may store what it has loaded from the array.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Expr, Geometry, Op, Special, Var
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.slicing import HUGE
from cuq_lsp.prove.phases.symbolic_state import ghost_key, term_of
from cuq_lsp.prove.protocols import chains, events
from cuq_lsp.prove.protocols.history import last_value, mark_of
from cuq_lsp.prove.protocols.logic import Event, both
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck, first_that_works

_BOUNDS_TRIED = 4


def bounded(branch: Branch) -> None:
    """Closes a branch in which events 0 and 1 overlap, by a bound on the indices that they use."""
    context = branch.context
    for buffer in dict.fromkeys(load.access.buffer for load in context.history.stored):
        loads = [load for load in context.history.stored if load.access.buffer == buffer]
        limits = islice(dict.fromkeys(_limits(context, buffer)), _BOUNDS_TRIED)
        branch = first_that_works(
            (partial(_Bound(context, loads, limit).on_both, branch) for limit in limits),
            Stuck("no bound was found on the values that are stored in the array of indices", branch.size),
        )
    branch.close(reason="the bound on the stored indices does not keep the accesses apart")


def _limits(context: ProtocolContext, buffer: int) -> Iterator[Term]:
    """What the storing threads compare with that is the same in the whole block, arguments first."""
    steps, values = (
        context.roles.steps_writing(buffer),
        (ghost_key(last_value(mark)) for mark in context.history.tracked),
    )
    stored = [step.later.known[key] for key in values for step in steps if key in step.later.known]
    terms = (*stored, *(fact for step in steps for fact in step.later.facts))
    tests = (part for term in terms for part in term.subterms() if part.head in (Op.LT, Op.LE))
    found = [
        side
        for test in tests
        for side in test.operands
        if not any(map(_is_own, side.unknowns))
        and not (isinstance(side.head, int) and not 1 < side.head < HUGE)
    ]
    yield from sorted(found, key=lambda limit: not limit.unknowns)
    yield context.say.volume(Geometry.BLOCK_DIM)


def _is_own(unknown: Term) -> bool:
    match unknown.head:
        case Var() | Special(Geometry.THREAD_IDX):
            return True
    return False


@dataclass(frozen=True, eq=False)
class _Bound:
    context: ProtocolContext
    loads: Sequence[s.Load]  # all those of one array
    limit: Term

    def on_both(self, branch: Branch) -> Branch:
        self._writes()
        for event in (0, 1):
            for load in self._loads_behind(branch, event, self._offset(branch, event)):
                branch, read = events.latest(branch, event, load)
                branch = branch.cite(self._reads(load), read)
        return branch

    def _offset(self, branch: Branch, event: Event) -> Expr:
        access = branch.statement(event)
        assert isinstance(access, s.MemoryStmt)
        return access.access.offset

    def _loads_behind(self, branch: Branch, event: Event, expr: Expr) -> list[s.Load]:
        """Those whose last value the expression is computed from."""
        step = branch.steps[event]
        term = term_of(step.earlier, self.context.say.formulas.of(expr))
        return [
            load
            for load in self.loads
            if term and term.unknowns & step.earlier[ghost_key(last_value(mark_of(load)))].unknowns
        ]

    def _fits(self, value: Q, event: Event) -> Term:
        say, width = self.context.say, self.loads[0].access.width
        return both(
            say.of(value, event) < say.quoting(event, self.limit),
            say.of(Q.WIDTH, event).eq(width),
            (say.of(Q.OFFSET, event) % width).eq(0),
        )

    def _strays(self) -> tuple[Term, ...]:
        say = self.context.say
        there = say.in_buffer(self.loads[0].access.buffer, 0)
        return say.has(P.WRITES, 0), there, say.early(0), negation(self._fits(Q.WRITTEN, 0))

    def _writes(self) -> Claim:
        def prove(root: Branch) -> None:
            for branch in events.writers(root, 0, 0, self.loads[0].access.buffer):
                store = branch.statement(0)
                assert isinstance(store, s.Store)
                for load in self._loads_behind(branch, 0, store.value):
                    branch = self._traced(*events.latest(branch, 0, load), load)
                branch.close()

        return self.context.lemma(self._strays(), prove, self.context.say.of(Q.TIME, 0))

    def _reads(self, load: s.Load) -> Claim:
        say = self.context.say
        impossible = [say.bears(mark_of(load), 0), say.early(0), negation(self._fits(Q.VALUE, 0))]
        return self.context.lemma(
            impossible, lambda root: self._traced(events.described_as(root, 0, load), 0, load).close()
        )

    def _traced(self, branch: Branch, read: Event, load: s.Load) -> Branch:
        """The read has its value from a write that keeps to the bound."""
        context, source = self.context, branch.size
        steps = context.roles.steps_writing(load.access.buffer)
        tracked = (context.history.tracked.get(mark_of(each.statement)) for each in steps)
        stores = [each for each in tracked if isinstance(each, s.Store)]
        fresh, fed = branch.fork(context.rules.source(read, source))
        fresh.cite(chains.never_fresh(context, [load], stores), read).close(read)
        if branch.claim.impossible == self._strays():
            return fed.add(context.rules.running(source)).descend(source)
        return fed.cite(self._writes(), source)
