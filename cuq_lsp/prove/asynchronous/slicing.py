"""Picks the hypotheses about the events of a route that probably matter."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

from cuq_lsp.kernel.expr import Geometry, Op, Var
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.prove.asynchronous.counts import has_product
from cuq_lsp.prove.asynchronous.routes import Slot
from cuq_lsp.prove.asynchronous.slots import Fields, Slots
from cuq_lsp.prove.phases.formulas import unknowns_in
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.pairs import AXES
from cuq_lsp.prove.phases.slicing import Slicer


class RouteSlicer:
    def __init__(self, slots: Slots, cluster: int) -> None:
        self._slots, self._cluster = slots, cluster
        sizes = slots.pairs.axes(Geometry.GRID_DIM)
        self._flat_axes = [axis for axis in AXES[1:] if sizes[axis].eq(1) in slots.pairs.one_thread]
        self._in_one_row = cluster > 1 and len(self._flat_axes) == 2
        self._slicer = Slicer()
        self._field_terms = cache(lambda at, step: dict(slots.field_terms(at, step)))
        self._defining = cache(self._defining_facts)
        self._about_blocks = cache(
            lambda one, other: [each for each in one.block_facts(other) if isinstance(each, Term)]
        )
        self._launch = [fact for fact in slots.pairs.one_thread if fact not in slots.pairs.index_facts]

    def numbering(self, at: Fields) -> tuple[Term, list[Term]] | None:
        """In clusters, what `lean` takes as shown of a block's number, which spares it products; and why."""
        if self._cluster == 1:
            return None
        block, _, *ranges = self._slots.thread_facts(at)
        rows = {at.index(Geometry.BLOCK_IDX, axis) for axis in AXES[1:]}
        why = [block, *(each for each in ranges if rows & each.unknowns)]
        return self._numbering(at), why + self._slicer.lean(why, (), self._launch)

    def _numbering(self, at: Fields) -> Term:
        column = at.index(Geometry.BLOCK_IDX, 0)
        if self._in_one_row:
            return at.block.eq(column)
        flat = [at.index(Geometry.BLOCK_IDX, axis).eq(0) for axis in self._flat_axes]
        return at.formulas.conjunction([(at.block % self._cluster).eq(column % self._cluster), *flat])

    def lean(
        self, frame: Sequence[Term], slots: Sequence[Slot], vague: Sequence[Term], linear: bool = False
    ) -> set[Term]:
        """The frame, and what defines the fields that it mentions, but for the `vague` ones.

        With `linear`, a count is not told as a product of trips, which only a comparison of whole runs needs.
        """
        kept, needed = set(frame), unknowns_in(frame).difference(vague)
        for slot in slots:
            if slot.at.phase in needed:
                kept.add(claim := self._slots.phase_fact(slot.at, slot.step))
                needed |= claim.unknowns
            fields = tuple(field for field in self._field_terms(slot.at, slot.step) if field in needed)
            kept.update(self._defining(slot.at, slot.step, fields, linear))
        kept.update(self._about_constants(slots, unknowns_in(kept)))
        needed = unknowns_in(kept)
        indices = {slot.at.index(Geometry.BLOCK_IDX, axis) for slot in slots for axis in AXES}
        has_blocks = self._cluster > 1 or not indices.isdisjoint(needed)
        for number, slot in enumerate(slots):
            block, rank, *ranges = self._slots.thread_facts(slot.at)
            own = {slot.at.index(Geometry.THREAD_IDX, axis) for axis in AXES}
            if number < 2 or not own.isdisjoint(needed):
                kept.update([rank, *(each for each in ranges if own & each.unknowns)])
            if self._in_one_row:
                column = slot.at.index(Geometry.BLOCK_IDX, 0)
                kept.update([self._numbering(slot.at), *(each for each in ranges if column in each.unknowns)])
            elif has_blocks:
                kept.update(each for each in ranges if indices & each.unknowns)
                kept.update(fact for other in slots for fact in self._about_blocks(slot.at, other.at))
                kept.update([block, self._numbering(slot.at)] if self._cluster > 1 else ())
        return kept.union(self._slicer.lean([*kept], (), self._launch))

    def _about_constants(self, slots: Sequence[Slot], needed: set[Term]) -> Iterator[Term]:
        """That the threads agree on those loaded values that are needed."""
        fields = set[Term]()
        for slot, load in product(slots, self._slots.streams.constants):
            recalled = slot.at.recalled(load)
            if slot.at.localised(self._field_terms(slot.at, slot.step)[recalled[1]]) in needed:
                fields.update(recalled)
                yield from self._defining(slot.at, slot.step, recalled)
        for one, other in product(slots, slots[:2]) if fields else ():
            facts = self._slots.constant_facts(one.at, other.at)
            yield from (fact for fact in facts if isinstance(fact, Term) and fact.unknowns <= fields)

    def _defining_facts(
        self, at: Fields, step: Description, fields: tuple[Term, ...], linear: bool = False
    ) -> list[Term]:
        """Without the invariants that only define a value which nothing else mentions."""
        terms = [self._field_terms(at, step)[field] for field in fields]
        known = set(step.later.facts)
        facts = [each for each in self._behind(terms, step.later.facts) if each in known]
        if linear:
            counted = _defined_from([term for key, term in step.earlier.items() if key % 2], step.later.facts)
            facts = [each for each in facts if not (has_product(each) and each.operands[0] in counted)]
        for fact in reversed(list(facts)):
            name = fact.operands[0] if fact.head is Op.EQ else None
            others = [each for each in facts if each is not fact]
            if name and isinstance(name.head, Var) and name not in unknowns_in((*terms, *others)):
                facts = others
        defined = (field.eq(at.localised(term)) for field, term in zip(fields, terms, strict=True))
        return [*defined, *map(at.localised, facts)]

    def _behind(self, terms: Sequence[Term], facts: Sequence[Term]) -> list[Term]:
        """With the earlier branches that their values come from, as counts come from a prologue."""
        lean = self._slicer.lean(terms, facts, self._slots.pairs.one_thread)
        values = {each for each in unknowns_in((*terms, *lean)) if isinstance(each.head, Var)}
        origins = {next((fact for fact in facts if each in fact.unknowns), None) for each in values}
        return lean + [fact for fact in facts if fact.head is SELECT and fact in origins and fact not in lean]


def _defined_from(terms: Sequence[Term], facts: Sequence[Term]) -> set[Term]:
    """Their unknowns, and those in the equations that define these."""
    found = unknowns_in(terms)
    for fact in reversed(facts):
        if fact.head is Op.EQ and fact.operands[0] in found:
            found |= fact.unknowns
    return found
