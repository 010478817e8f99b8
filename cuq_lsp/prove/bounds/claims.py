"""What must hold at each access and assertion of one thread. Mirrors `coq/Proof/Bounds.v`, in order too."""

from collections.abc import Iterator
from dataclasses import dataclass

from cuq_lsp.kernel.layout import Allocation, Layout
from cuq_lsp.kernel.stmt import Access, Assert, MemoryStmt
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.prove.phases.formulas import Formulas, negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.obligations import Goal, Purpose, is_multiple
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import term_of


@dataclass(frozen=True, eq=False)
class Claim:
    stmt: MemoryStmt | Assert
    aspect: Aspect
    holds: Term
    goal: Goal

    @property
    def key(self) -> tuple[int, Aspect]:
        return self.stmt.site, self.aspect


def claims(pairs: Pairs, layout: Layout, steps: list[Description]) -> Iterator[Claim]:
    formulas = pairs.formulas
    for step in steps:
        stmt, facts = step.statement, step.later.facts[::-1]
        if isinstance(stmt, Assert):
            holds = term_of(step.earlier, formulas.of(stmt.condition))
            # What is plainly false is refuted by the guards before it.
            denied = len(facts) if holds and not holds.unknowns else holds is not None
            supposed = (negation(formulas.false), *facts[:denied])
            goal = Goal(Purpose.BOUNDS, supposed, facts[denied:], pairs.one_thread, (step,))
            yield Claim(stmt, Aspect.ASSERTION, holds or formulas.false, goal)
        elif isinstance(stmt, MemoryStmt):
            offset = term_of(step.earlier, formulas.of(stmt.access.offset))
            for aspect, claim in _of_access(formulas, stmt.access, offset, layout[stmt.access.buffer]):
                goal = Goal(Purpose.BOUNDS, (negation(claim),), facts, pairs.one_thread, (step,))
                yield Claim(stmt, aspect, claim, goal)


def _of_access(
    formulas: Formulas, access: Access, offset: Term | None, allocation: Allocation
) -> Iterator[tuple[Aspect, Term]]:
    if offset is None:
        yield Aspect.END, formulas.false
        return
    yield Aspect.START, formulas.false <= offset
    yield Aspect.END, offset + access.width <= formulas.of(allocation.bytes)
    is_natural = allocation.boundary % access.alignment == 0
    if access.alignment > 1 and not (is_natural and is_multiple(access.alignment, offset)):
        aligned = (offset % access.alignment).eq(0) if is_natural else formulas.false
        if allocation.base is not None:
            aligned |= ((formulas.of(allocation.base) + offset) % access.alignment).eq(0)
        yield Aspect.ALIGNMENT, aligned
