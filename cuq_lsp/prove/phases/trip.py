"""What one trip round a loop does to its registers."""

from collections.abc import Callable

from cuq_lsp.kernel.expr import Op, Var
from cuq_lsp.kernel.stmt import Body
from cuq_lsp.prove.arith import polynomial
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Renaming
from cuq_lsp.prove.phases.generator import Generator, before, now
from cuq_lsp.prove.phases.symbolic_state import Key, SymbolicState

COMPARISONS = (Op.LT, Op.LE, Op.EQ, Op.NE)


class Trip:
    """In terms of the registers at its start, which are the variables that an invariant would use."""

    def __init__(self, body: Body, generator: Generator, followed: frozenset[Key]) -> None:
        self.formulas = formulas = generator.formulas
        self.start = {key: now(formulas, key) for key in followed}
        self._first_unused = 2 * max(followed, default=0) + 2
        result = generator.execute(body, SymbolicState(formulas, self._first_unused, self.start))
        self.steps, self.loops, self.back = result.steps, result.loops, result.onward
        self.end = self.back.known if self.back else self.start
        self.facts = [part for fact in (self.back.facts if self.back else ()) for part in fact.conjuncts()]
        self.changing = {start for key, start in self.start.items() if self.end[key] is not start}
        self.at_entry = Renaming(lambda unknown: _of_key(unknown, lambda key: before(formulas, key)))
        self.at_end = Renaming(lambda unknown: _of_key(unknown, self.end.__getitem__))
        self._polynomial = Algebra().polynomial

    def is_about_start(self, term: Term) -> bool:
        return all(index < self._first_unused for index in self.formulas.variables(term))

    def varies(self, term: Term) -> bool:
        return not self.changing.isdisjoint(term.unknowns)

    def is_fixed(self, term: Term) -> bool:
        return self.is_about_start(term) and not self.varies(term)

    def step(self, value: Term, update: Term) -> Term | None:
        """What each trip adds to a register, if that is always the same."""
        change = polynomial.subtract(self._polynomial(update), self._polynomial(value))
        atoms = (self.formulas.numbered[atom] for monomial, _ in change for atom in monomial)
        if not all(map(self.is_fixed, atoms)):
            return None
        step = Renaming(lambda unknown: self.formulas.false if unknown is value else unknown)(update)
        return step if self.is_fixed(step) else None


def _of_key(unknown: Term, value: Callable[[Key], Term]) -> Term:
    return value(unknown.head.index // 2) if isinstance(unknown.head, Var) else unknown
