"""The parts of a certificate, and the ghosts that they define. Mirrors `coq/Proof/Obligations.v`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Var
from cuq_lsp.prove.formulas import Formulas, Renaming
from cuq_lsp.prove.generator import LoopHint, before, now
from cuq_lsp.prove.knowledge import Key, ghost_key, register_key

TICK_COUNT = 1
UNSETTLED = 2


def slot(index: int) -> int:
    """Slot 1 holds the site of the last tick, counted from 1, and 0 before the first."""
    return 2 * index + 1


def last_offset(site: int) -> int:
    return 4 * (site + 1)


def last_value(site: int) -> int:
    return 4 * (site + 1) + 2


@dataclass(frozen=True, eq=False)
class View:
    """One way to describe the threads. Its ticks are the meetings that involve both of two threads."""

    followed: frozenset[Key]
    hints: Mapping[int, LoopHint]
    # Loads from global buffers that nobody writes.
    stable: tuple[s.Load, ...] = ()
    # For each tick's site, what goes into slots 2, 3 and so on.
    ticks: Mapping[int, tuple[Term, ...]] = field(default_factory=dict)
    # Accesses after which a thread may return while others go on to a tick.
    exposed: frozenset[int] = frozenset()

    @property
    def slots(self) -> range:
        return range(1, 2 + max(map(len, self.ticks.values()), default=-1))

    def is_tick(self, statement: s.Stmt | None) -> bool:
        return isinstance(statement, s.Meet) and statement.site in self.ticks

    def update(self, formulas: Formulas, statement: s.Stmt | None) -> dict[int, Term]:
        """The new values of the ghosts that change when the statement acts."""
        if isinstance(statement, s.Meet) and statement.site in self.ticks:
            saved = (formulas.make(statement.site + 1), *self.ticks[statement.site])
            slots = {slot(i): saved[i - 1] if i <= len(saved) else formulas.false for i in self.slots}
            return {TICK_COUNT: now(formulas, ghost_key(TICK_COUNT)) + 1, UNSETTLED: formulas.false, **slots}
        if not isinstance(statement, s.Load | s.Store | s.Update):
            return {}
        changes = {} if statement.site in self.exposed else {UNSETTLED: formulas.true}
        if isinstance(statement, s.Load) and any(load.site == statement.site for load in self.stable):
            offset = _beforehand(formulas, formulas.of(statement.access.offset))
            changes[last_offset(statement.site)] = formulas.make(2) * offset + 1
            changes[last_value(statement.site)] = now(formulas, register_key(statement.target))
        return changes


@dataclass(frozen=True)
class Plan:
    """Two threads of a block take the view of the first class that they differ in, else the last view."""

    classes: tuple[Term, ...]
    views: tuple[View, ...]  # one more


@dataclass(frozen=True)
class Outline:
    """All of a certificate but the arithmetic."""

    across_blocks: View
    ordering: Plan
    converging: Plan


def _beforehand(formulas: Formulas, in_program: Term) -> Term:
    def earlier(unknown: Term) -> Term:
        return (
            before(formulas, register_key(unknown.head.index)) if isinstance(unknown.head, Var) else unknown
        )

    return Renaming(earlier)(in_program)
