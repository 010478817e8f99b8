"""A refutation as a term of `coq/Arith/Evidence.v`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from cuq_lsp.arith.definitions import Definitions, Equation
from cuq_lsp.arith.formula import Algebra, Disj, Fact, Formula
from cuq_lsp.arith.lemmas import Lemma
from cuq_lsp.arith.tableau import Absurd, Derive, Refutation, Sum
from cuq_lsp.arith.terms import Term
from cuq_lsp.kernel.expr import BitCount, Op


@dataclass(frozen=True)
class Argument:
    """Positions count the conjuncts of the hypotheses."""

    solved: list[Equation]
    used: list[int]
    instances: str
    steps: str

    def text(self, renumber: Callable[[int], int]) -> str:
        solved = [f"{'ForRight' if flipped else 'ForLeft'} {renumber(at)}" for at, flipped in self.solved]
        used = [f"At {renumber(at)}" for at in self.used]
        return _node("Make", _chain(solved, "Solved"), _chain(used, "Done"), self.instances, self.steps)


def assemble(
    proof: Refutation, core: Mapping[Formula, int | Lemma], definitions: Definitions, algebra: Algebra
) -> Argument:
    sources = list(_needed(proof, core))
    instances = [source for source in sources if isinstance(source, Lemma)]
    hypotheses = definitions.remaining()
    used = [source for source in sources if isinstance(source, int)]
    table = _Subterms(hypotheses, used)
    uses = [_lemma(lemma, table) for lemma in instances]
    conditions = [hypotheses[at] for at in table.used] + [lemma.statement() for lemma in instances]
    facts = [fact for condition in conditions for fact in algebra.formula(condition, True).facts]
    return Argument(
        definitions.needed_by(table.used), table.used, _chain(uses, "NoMore"), _steps(proof, facts)
    )


def _needed(proof: Refutation, core: Mapping[Formula, int | Lemma]) -> Iterator[int | Lemma]:
    missing = set(proof.needs)
    for formula, source in core.items():
        if not missing.isdisjoint(formula.facts):
            missing.difference_update(formula.facts)
            yield source


class _Subterms:
    """Names terms by their position in the hypotheses used, using one more where it has to."""

    def __init__(self, hypotheses: Mapping[int, Term], used: Iterable[int]) -> None:
        self._hypotheses = hypotheses
        self.used: list[int] = []
        self._positions: dict[Term, int] = {}
        self._length = 0
        for at in used:
            self._use(at)

    def text(self, term: Term) -> str:
        if isinstance(term.head, int):
            return _node("Number", _number(term.head))
        if term not in self._positions:
            if isinstance(term.head, Op):
                return _node("Apply", "Expression.O" + term.head.name.title(), *map(self.text, term.operands))
            if term.head is BitCount.LENGTH:
                return _node("BitLength", self.text(term.operands[0]))
            holders = (at for at, hypothesis in self._hypotheses.items() if term in hypothesis.subterms())
            self._use(min(holders, key=lambda at: self._hypotheses[at].size))
        return _node("Subterm", str(self._positions[term]))

    def _use(self, at: int) -> None:
        self.used.append(at)
        for term in self._hypotheses[at].subterms():
            self._positions.setdefault(term, self._length)
            self._length += 1


def _lemma(lemma: Lemma, table: _Subterms) -> str:
    operands = _chain([f"With {table.text(operand)}" for operand in lemma.operands], "End")
    return f"Use Evidence.{lemma.rule.__name__.title().replace('_', '')} {operands}"


def _steps(proof: Refutation, facts: list[Fact]) -> str:
    if isinstance(proof, Absurd):
        return _node("Absurd", _sum(proof.negative, facts))
    if isinstance(proof, Derive):
        return _node("Derive", _sum(proof.rounded, facts), _steps(proof.then, [proof.result, *facts]))
    branches = (_steps(then, [*case.facts, *facts]) for case, then in proof.branches)
    return _node(
        "Cases" if isinstance(proof.fact, Disj) else "Splinter", str(facts.index(proof.fact)), *branches
    )


def _sum(parts: Sum, facts: list[Fact]) -> str:
    return _chain([f"Plus {weight} {facts.index(fact)}" for fact, weight in parts.items()], "Zero")


def _chain(links: list[str], end: str) -> str:
    return "".join(f"(Evidence.{link} " for link in links) + f"Evidence.{end}" + ")" * len(links)


def _node(constructor: str, *operands: str) -> str:
    return f"(Evidence.{constructor} {' '.join(operands)})"


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"({value})"
