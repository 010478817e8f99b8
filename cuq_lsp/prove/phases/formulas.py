"""Building and taking apart the terms that goals are made of."""

from collections.abc import Callable, Iterable, Sequence

from cuq_lsp.kernel.expr import (
    Expr,
    Var,
)
from cuq_lsp.prove.arith.terms import SELECT, Term, Terms


class Formulas(Terms):
    """The table of all terms for one kernel."""

    def __init__(self) -> None:
        super().__init__()
        self.false, self.true = self.make(0), self.make(1)

    def variable(self, index: int) -> Term:
        return self.make(Var(index))

    def select(self, test: Term, then: Term, otherwise: Term) -> Term:
        return self.make(SELECT, test, then, otherwise)

    def conjunction(self, parts: Sequence[Term]) -> Term:
        whole = parts[-1] if parts else self.true
        for part in reversed(parts[:-1]):
            whole = part & whole
        return whole

    def variables(self, term: Term) -> set[int]:
        return {unknown.head.index for unknown in term.unknowns if isinstance(unknown.head, Var)}

    def expressions(self, terms: Iterable[Term]) -> list[Expr]:
        return [self.expression(term) for term in terms]


class Renaming:
    """Replaces the unknowns of terms, and remembers the results."""

    def __init__(self, replace: Callable[[Term], Term]) -> None:
        self._replace = replace
        self._done: dict[Term, Term] = {}

    def __call__(self, term: Term) -> Term:
        if term not in self._done:
            renamed = (
                self._replace(term)
                if term.is_unknown
                else term.table.make(term.head, *map(self, term.operands))
            )
            self._done[term] = renamed
        return self._done[term]


def unknowns_in(terms: Iterable[Term]) -> set[Term]:
    return set[Term]().union(*(term.unknowns for term in terms))


def negation(term: Term) -> Term:
    return term.eq(0)


def substitute(term: Term, look: Callable[[int], Term | None]) -> Term | None:
    """None if the term mentions a variable that `look` does not know."""
    if isinstance(term.head, Var):
        return look(term.head.index)
    operands = []
    for operand in term.operands:
        if (replaced := substitute(operand, look)) is None:
            return None
        operands.append(replaced)
    return term.table.make(term.head, *operands) if operands else term
