"""The steps that refute a goal, and their Coq text. Mirrors `coq/Proof/Refutation.v`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cuq_lsp.arith.terms import SELECT, FloatHead, Term
from cuq_lsp.coq.terms import listing
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.prove.formulas import Formulas


@dataclass(frozen=True)
class Refutation:
    """A constructor with its first arguments, in Coq's syntax, and the refutations that complete it."""

    step: str
    parts: "tuple[Refutation, ...]" = ()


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

    def then(self, rest: Refutation) -> Refutation:
        keeping = Refutation(f"Keeping {self._bits:#x}", (rest,))
        return Refutation("Unmerged", (keeping,)) if self._unmerged else keeping


class Taking:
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


def define_refutations(name: str, refutations: Sequence[Refutation]) -> str:
    """Defines `name : list refutation`. What is used more than once is written once."""
    uses: Counter[Refutation] = Counter()
    pending = list(refutations)
    while pending:
        refutation = pending.pop()
        uses[refutation] += 1
        pending += refutation.parts if uses[refutation] == 1 else ()

    names: dict[Refutation, str] = {}
    lines = []

    def text(refutation: Refutation) -> str:
        if refutation not in names:
            whole = " ".join((refutation.step, *map(text, refutation.parts)))
            if uses[refutation] == 1 or " " not in whole:
                return f"({whole})"
            names[refutation] = f"{name}_{len(names)}"
            lines.append(f"Definition {names[refutation]} := {whole}.")
        return names[refutation]

    whole_list = listing(map(text, refutations))
    return "\n".join([*lines, f"Definition {name} : list refutation := {whole_list}."])
