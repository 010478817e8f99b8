"""Picks the hypotheses that probably matter. Each needless product or case slows the arithmetic down."""

from collections.abc import Sequence

from cuq_lsp.kernel.expr import Op, Param, Var
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo
from cuq_lsp.prove.phases.formulas import unknowns_in

_HUGE = 1 << 24


class Slicer:
    def __init__(self) -> None:
        self._wrapping: dict[Term, bool] = {}

    def linked(self, focus: Sequence[Term], facts: Sequence[Term], setting: Sequence[Term]) -> list[Term]:
        """Leaves out the facts about loaded values and counters that nothing links to the focus."""
        return self._slice(focus, facts, setting, plain=False)

    def lean(self, focus: Sequence[Term], facts: Sequence[Term], setting: Sequence[Term]) -> list[Term]:
        """Also leaves out earlier branches and, unless something wraps, the limits of machine integers."""
        kept = self._slice(focus, facts, setting, plain=True)
        if any(map(self._wraps, (*focus, *kept))):
            return kept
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

    def _wraps(self, term: Term) -> bool:
        if term not in self._wrapping:
            self._wrapping[term] = isinstance(term.head, WrapTo) or any(map(self._wraps, term.operands))
        return self._wrapping[term]


def origin_of(fact: Term) -> Term | None:
    """The variable that this fact defines by the trip or path that it came from."""
    if fact.head is not Op.EQ:
        return None
    name, value = fact.operands
    chosen = value.head is SELECT and isinstance(value.operands[0].head, Var)
    return name if chosen and isinstance(name.head, Var) else None


def _is_limit(fact: Term) -> bool:
    compares = fact.head in (Op.LT, Op.LE)
    return compares and any(isinstance(side.head, int) and abs(side.head) >= _HUGE for side in fact.operands)


def _bounds_product(fact: Term) -> bool:
    return fact.head is Op.LE and fact.operands[0].head is Op.MUL and isinstance(fact.operands[1].head, int)


def _bounds_idle_argument(unknowns: frozenset[Term], mentioned: set[Term]) -> bool:
    return (
        len(unknowns) == 1
        and all(isinstance(each.head, Param) for each in unknowns - mentioned)
        and not unknowns <= mentioned
    )
