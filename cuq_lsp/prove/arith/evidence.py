"""A refutation as a term of `coq/Arith/Evidence.v`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cuq_lsp.coq.data import Data, Node, camel_case, chain, node
from cuq_lsp.coq.terms import operator
from cuq_lsp.kernel.expr import BitCount, Op
from cuq_lsp.prove.arith.definitions import Definitions
from cuq_lsp.prove.arith.formula import Algebra, Disj, Fact, Formula
from cuq_lsp.prove.arith.lemmas import Lemma
from cuq_lsp.prove.arith.tableau import Absurd, Derive, Refutation, Sum
from cuq_lsp.prove.arith.terms import Term


@dataclass(frozen=True)
class Argument:
    """It refutes any goal that has its premises."""

    solved: list[tuple[Term, bool]]  # each equation, and whether it defines its right side
    used: list[Term]
    instances: Node
    steps: Node

    @cached_property
    def premises(self) -> frozenset[Term]:
        return frozenset((*(equation for equation, _ in self.solved), *self.used))

    def data(self, conjuncts: Sequence[Term]) -> Node:
        at = conjuncts.index
        solved = [_node("ForRight" if flipped else "ForLeft", at(each)) for each, flipped in self.solved]
        used = [_node("At", at(each)) for each in self.used]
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
    given = definitions.hypotheses
    solved = [(given[at], flipped) for at, flipped in definitions.needed_by(table.used)]
    return Argument(solved, [given[at] for at in table.used], _chain(uses, "NoMore"), _steps(proof, facts))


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

    def data(self, term: Term) -> Node:
        if isinstance(term.head, int):
            return _node("Number", term.head)
        if term not in self._positions:
            if isinstance(term.head, Op):
                return _node("Apply", operator(term.head), *map(self.data, term.operands))
            if isinstance(term.head, BitCount):
                return _node("Counted", node(camel_case(term.head.name)), self.data(term.operands[0]))
            holders = (at for at, hypothesis in self._hypotheses.items() if term in hypothesis.subterms())
            self._use(min(holders, key=lambda at: self._hypotheses[at].size))
        return _node("Subterm", self._positions[term])

    def _use(self, at: int) -> None:
        self.used.append(at)
        for term in self._hypotheses[at].subterms():
            self._positions.setdefault(term, self._length)
            self._length += 1


def _lemma(lemma: Lemma, table: _Subterms) -> Node:
    operands = _chain([_node("With", table.data(operand)) for operand in lemma.operands], "End")
    return _node("Use", _node(camel_case(lemma.rule.__name__)), operands)


def _steps(proof: Refutation, facts: list[Fact]) -> Node:
    derived = []
    while isinstance(proof, Derive):
        derived.append(_node("Derive", _sum(proof.rounded, facts)))
        facts, proof = [proof.result, *facts], proof.then
    if isinstance(proof, Absurd):
        return chain(derived, _node("Absurd", _sum(proof.negative, facts)))
    branches = (_steps(then, [*case.facts, *facts]) for case, then in proof.branches)
    split = "Cases" if isinstance(proof.fact, Disj) else "Splinter"
    return chain(derived, _node(split, facts.index(proof.fact), *branches))


def _sum(parts: Sum, facts: list[Fact]) -> Node:
    return _chain([_node("Plus", weight, facts.index(fact)) for fact, weight in parts.items()], "Zero")


def _chain(links: list[Node], end: str) -> Node:
    return chain(links, _node(end))


def _node(constructor: str, *operands: Data) -> Node:
    return node(f"Evidence.{constructor}", *operands)
