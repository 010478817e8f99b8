"""Solving the hypotheses that are equations for an unknown. Mirrors `define` in `coq/Arith/Terms.v`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Op
from cuq_lsp.prove.arith.terms import Term

LARGEST_DEFINITION = 120  # nodes; Coq walks an expansion as a tree


class Equation(NamedTuple):
    position: int
    flipped: bool  # it defines its right side


class Definitions:
    def __init__(self, hypotheses: Sequence[Term], budget: Budget) -> None:
        self.hypotheses = hypotheses
        self._values: dict[Term, Term] = {}
        self._equations: dict[Term, Equation] = {}  # in the order of solving
        self._expanded: dict[Term, Term] = {}
        self._inside: set[Term] = set()  # the unknowns that occur within a larger value
        equations = [at for at, hypothesis in enumerate(hypotheses) if hypothesis.head is Op.EQ]
        for position in sorted(equations, key=lambda at: hypotheses[at].size):
            budget.check()
            self._solve(position)

    def remaining(self) -> dict[int, Term]:
        """The other hypotheses, expanded, by position."""
        solved = {equation.position for equation in self._equations.values()}
        return {at: self.expand(term) for at, term in enumerate(self.hypotheses) if at not in solved}

    def expand(self, term: Term) -> Term:
        if term not in self._expanded:
            if term in self._values:
                self._expanded[term] = self.expand(self._values[term])
            elif self._values.keys().isdisjoint(term.unknowns):
                return term
            else:
                self._expanded[term] = term.table.make(term.head, *map(self.expand, term.operands))
        return self._expanded[term]

    def needed_by(self, positions: Iterable[int]) -> list[Equation]:
        pending, seen = list(positions), set[Term]()
        while pending:
            unknowns = self.hypotheses[pending.pop()].unknowns - seen
            seen |= unknowns
            pending += (self._equations[each].position for each in unknowns if each in self._equations)
        return [equation for unknown, equation in self._equations.items() if unknown in seen]

    def _solve(self, position: int) -> None:
        left, right = map(self._resolve, self.hypotheses[position].operands)
        for unknown, value, flipped in ((left, right, False), (right, left, True)):
            if unknown.is_unknown and self._fits(unknown, value):
                self._values[unknown], self._equations[unknown] = value, Equation(position, flipped)
                if value.operands or unknown in self._inside:
                    self._inside.update(map(self._resolve, value.unknowns))
                return

    def _resolve(self, term: Term) -> Term:
        while term in self._values:
            term = self._values[term]
        return term

    def _fits(self, unknown: Term, value: Term) -> bool:
        """The unknown must not come to define itself, nor any expansion to grow too large."""
        if not value.operands:
            return value is not unknown
        size = self._size(value, {unknown: LARGEST_DEFINITION + 1})
        if size > LARGEST_DEFINITION:
            return False
        sizes = {unknown: size}
        others = self._values.values() if unknown in self._inside else ()
        return all(self._size(other, sizes) <= LARGEST_DEFINITION for other in others)

    def _size(self, term: Term, sizes: dict[Term, int]) -> int:
        if term not in sizes:
            if term in self._values:
                sizes[term] = self._size(self._values[term], sizes)
            else:
                sizes[term] = 1 + sum(self._size(operand, sizes) for operand in term.operands)
        return sizes[term]
