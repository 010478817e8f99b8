"""Picks the hypotheses that probably matter. Each needless product or case slows the arithmetic down."""

from collections.abc import Sequence
from functools import cache

from cuq_lsp.kernel.expr import BitCount, Op, Param, Var
from cuq_lsp.prove.arith.terms import SELECT, Head, Term, WrapTo
from cuq_lsp.prove.phases.formulas import unknowns_in

HUGE = 1 << 24


class Slicer:
    def __init__(self) -> None:
        self._heads = cache(self._heads_in)

    def linked(self, focus: Sequence[Term], facts: Sequence[Term], setting: Sequence[Term]) -> list[Term]:
        """Leaves out the facts about loaded values and counters that nothing links to the focus."""
        return self._slice(focus, facts, setting, plain=False)

    def lean(self, focus: Sequence[Term], facts: Sequence[Term], setting: Sequence[Term]) -> list[Term]:
        """Also leaves out earlier branches, counts of bits unless the focus has a mask, and the limits of
        machine integers unless something wraps or they are in question."""
        if all(self._heads(term).isdisjoint((Op.AND, BitCount.ONES)) for term in focus):
            facts = [fact for fact in facts if BitCount.ONES not in self._heads(fact)]
        kept = self._slice(focus, facts, setting, plain=True)
        if any(isinstance(head, WrapTo) for term in (*focus, *kept) for head in self._heads(term)):
            return kept
        if any(map(_denies_limit_of_arguments, focus)):
            return [fact for fact in kept if not (fact in setting and _bounds_launch(fact))]
        return [
            fact for fact in kept if not _is_limit(fact) and not (fact in setting and _bounds_product(fact))
        ]

    def _slice(
        self, focus: Sequence[Term], facts: Sequence[Term], setting: Sequence[Term], plain: bool
    ) -> list[Term]:
        placed = unknowns_in(setting)  # these would link everything
        linked = unknowns_in(focus) - placed
        apart = {fact: links for fact in facts if (links := fact.unknowns - placed)}
        if plain:
            apart |= {fact: frozenset(fact.operands[:1]) for fact in facts if fact.head is SELECT}
        while joining := [fact for fact, links in apart.items() if not linked.isdisjoint(links)]:
            for fact in joining:
                del apart[fact]
                linked |= fact.unknowns - placed
        kept = [fact for fact in facts if fact not in apart]
        mentioned = unknowns_in((*focus, *kept))
        relations = (fact for fact in setting if all(isinstance(each.head, Param) for each in fact.unknowns))
        mentioned |= unknowns_in(fact for fact in relations if not mentioned.isdisjoint(fact.unknowns))
        return kept + [fact for fact in setting if not _bounds_idle_argument(fact.unknowns, mentioned)]

    def _heads_in(self, term: Term) -> frozenset[Head]:
        """The operators in a term."""
        return frozenset([term.head] if term.operands else ()).union(*map(self._heads, term.operands))


def connected(hypotheses: Sequence[Term], setting: Sequence[Term]) -> list[Term]:
    """Without what the setting says of axes and arguments that nothing else leads to."""
    apart = set(setting).intersection(hypotheses)
    reached = unknowns_in(each for each in hypotheses if each not in apart)
    while joining := [fact for fact in apart if not reached.isdisjoint(fact.unknowns)]:
        apart.difference_update(joining)
        reached |= unknowns_in(joining)
    return [each for each in hypotheses if each not in apart]


def origin_of(fact: Term) -> Term | None:
    """The variable that this fact defines by the trip or path that it came from."""
    if fact.head is not Op.EQ:
        return None
    name, value = fact.operands
    chosen = value.head is SELECT and isinstance(value.operands[0].head, Var)
    return name if chosen and isinstance(name.head, Var) else None


def _is_limit(fact: Term) -> bool:
    compares = fact.head in (Op.LT, Op.LE)
    return compares and any(isinstance(side.head, int) and abs(side.head) >= HUGE for side in fact.operands)


def _denies_limit_of_arguments(term: Term) -> bool:
    if term.head is not Op.EQ or not all(isinstance(each.head, Param) for each in term.unknowns):
        return False
    return any(isinstance(part.head, int) and part.head >= HUGE for part in term.operands[0].subterms())


def _bounds_launch(fact: Term) -> bool:
    return _bounds_product(fact) and not any(isinstance(each.head, Param) for each in fact.unknowns)


def _bounds_product(fact: Term) -> bool:
    return fact.head is Op.LE and fact.operands[0].head is Op.MUL and isinstance(fact.operands[1].head, int)


def _bounds_idle_argument(unknowns: frozenset[Term], mentioned: set[Term]) -> bool:
    return (
        len(unknowns) == 1
        and all(isinstance(each.head, Param) for each in unknowns - mentioned)
        and not unknowns <= mentioned
    )
