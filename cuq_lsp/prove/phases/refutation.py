"""The steps that refute a goal. Mirrors `coq/Proof/Refutation.v`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cuq_lsp.coq.data import Node, node
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.prove.arith.decide import Valid
from cuq_lsp.prove.arith.terms import SELECT, FloatHead, Term
from cuq_lsp.prove.phases.formulas import Formulas

_T = TypeVar("_T")


def by_arithmetic(evidence: Node) -> Node:
    return node("Refutation.Arithmetic", evidence)


def by_core(verdict: Valid) -> Node:
    return keeping(sum(1 << at for at in verdict.positions), by_arithmetic(verdict.evidence))


def keeping(bits: int, rest: Node) -> Node:
    """Two such steps become one, as Coq is slow to read long numbers."""
    places, rest = kept_by(rest, _chosen(bits, range(bits.bit_length())))
    return node("Refutation.Keeping", sum(1 << at for at in places), rest)


def kept_by(refutation: Node, hypotheses: Sequence[_T]) -> tuple[Sequence[_T], Node]:
    """Those that it keeps at once, and what then refutes them."""
    match refutation:
        case Node("Refutation.Keeping", (int(bits), Node() as rest)):
            return _chosen(bits, hypotheses), rest
    return hypotheses, refutation


def _chosen(bits: int, items: Sequence[_T]) -> list[_T]:
    return [item for item, bit in zip(items, reversed(f"{bits:b}"), strict=False) if bit == "1"]


@dataclass(frozen=True)
class Narrowing:
    """Some of a goal's hypotheses, each once and in the goal's order."""

    kept: tuple[Term, ...]
    _bits: int
    _unmerged: bool

    @staticmethod
    def of(hypotheses: Sequence[Term], wanted: Collection[Term]) -> "Narrowing":
        missing = {term for term in wanted if term.head != 1}
        plain = [term for term in hypotheses if term.head is not SELECT]
        unmerged = len(plain) < len(hypotheses) and all(term.head is not SELECT for term in missing)
        kept, bits = [], 0
        for position, hypothesis in enumerate(plain if unmerged else hypotheses):
            if hypothesis in missing:
                missing.remove(hypothesis)
                kept.append(hypothesis)
                bits |= 1 << position
        return Narrowing(tuple(kept), bits, unmerged)

    def then(self, rest: Node) -> Node:
        kept = keeping(self._bits, rest)
        return node("Refutation.Unmerged", kept) if self._unmerged else kept


class SelectFolder:
    """Takes each `Select` on a test one way, and computes what has become constant."""

    def __init__(self, formulas: Formulas, test: Term, way: bool) -> None:
        self._formulas, self._test, self._way = formulas, test, way
        self._done: dict[Term, Term] = {}

    def __call__(self, term: Term) -> Term:
        if term not in self._done:
            self._done[term] = (
                self._reduce(term) if term.operands and not isinstance(term.head, FloatHead) else term
            )
        return self._done[term]

    def _reduce(self, term: Term) -> Term:
        if term.head is SELECT:
            test, then, otherwise = term.operands
            way = self._way if test is self._test else self(test).head
            if isinstance(way, int):
                return self(then if way else otherwise)
        reduced = self._formulas.make(term.head, *map(self, term.operands))
        if all(isinstance(operand.head, int) for operand in reduced.operands):
            return self._formulas.make(evaluate(self._formulas.expression(reduced), lambda _: 0))
        return reduced
