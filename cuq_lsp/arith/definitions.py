"""Expanding the hypotheses that define an unknown. Mirrors `define` and `expand` in `coq/Arith/Terms.v`."""

from collections.abc import Iterable, Sequence

from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel.expr import Op

LARGEST_DEFINITION = 120  # nodes; Coq walks an expansion as a tree


class Definitions:
    def __init__(self, hypotheses: Sequence[Term]) -> None:
        self._hypotheses = hypotheses
        self._offered: dict[Term, tuple[int, Term]] = {}
        self._expanded: dict[Term, Term] = {}
        self._solved: dict[Term, int] = {}  # each after those that it mentions
        for position, hypothesis in enumerate(hypotheses):
            if hypothesis.head is Op.EQ:
                left, right = hypothesis.operands
                unknown, value = (left, right) if left.is_unknown else (right, left)
                if unknown.is_unknown and (unknown not in self._offered or isinstance(value.head, int)):
                    self._offered[unknown] = position, value
        for unknown in list(self._offered):
            self.expand(unknown)

    def remaining(self) -> dict[int, Term]:
        """The other hypotheses, expanded, by position."""
        solved = set(self._solved.values())
        return {at: self.expand(term) for at, term in enumerate(self._hypotheses) if at not in solved}

    def expand(self, term: Term) -> Term:
        if term not in self._expanded:
            if term in self._offered:
                self._solve(term)
            else:
                self._expanded[term] = term.table.make(term.head, *map(self.expand, term.operands))
        return self._expanded[term]

    def needed_by(self, positions: Iterable[int]) -> list[int]:
        """The definitions that these hypotheses use, in an order in which Coq can expand them."""
        pending, seen = [self._hypotheses[at] for at in positions], set()
        while pending:
            term = pending.pop()
            if term not in seen:
                seen.add(term)
                pending += (self._hypotheses[self._solved[term]] if term in self._solved else term).operands
        return [at for unknown, at in self._solved.items() if unknown in seen]

    def _solve(self, unknown: Term) -> None:
        position, value = self._offered.pop(unknown)
        expansion = self.expand(value)
        if unknown in self._expanded:  # its definition led back to it, so it stays unknown
            return
        if expansion.size <= LARGEST_DEFINITION:
            self._solved[unknown] = position
        self._expanded[unknown] = expansion if unknown in self._solved else unknown
