"""The steps that refute a goal, and their Coq text. Mirrors `coq/Proof/Refutation.v`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cuq_lsp.arith.terms import SELECT, Term
from cuq_lsp.coq.terms import listing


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
            if uses[refutation] == 1:
                return f"({whole})"
            names[refutation] = f"{name}_{len(names)}"
            lines.append(f"Definition {names[refutation]} := {whole}.")
        return names[refutation]

    whole_list = listing(map(text, refutations))
    return "\n".join([*lines, f"Definition {name} : list refutation := {whole_list}."])
