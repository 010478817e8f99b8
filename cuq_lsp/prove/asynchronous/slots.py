"""Formulas about several events at once, each in a slot of variables. Mirrors `coq/Async/Slots.v` exactly."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from itertools import product

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import ZERO, Geometry, Op, Special, Var
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.connectives import Claim, all_of, implies
from cuq_lsp.prove.asynchronous.streams import Acting, Streams, count_key, recall_keys
from cuq_lsp.prove.phases.formulas import Formulas, Renaming
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.pairs import AXES, Pairs
from cuq_lsp.prove.phases.symbolic_state import term_of

_INDEX_CODES = {Geometry.THREAD_IDX: 5, Geometry.BLOCK_IDX: 13}


class Fields:
    """The variables that describe one event. `place` turns a field's code into its variable."""

    def __init__(self, formulas: Formulas, place: Callable[[int], int] = lambda code: code) -> None:
        self.formulas, self._place = formulas, place
        self.operands = [self.field(8 * number + 9) for number in range(4)]
        self.peer, self.offset, self.amount, self.bytes = self.operands
        self.block, self.rank, self.phase = map(self.field, (7, 11, 15))
        self.owner = self.block + self.peer
        # For a term of the certificate, whose variables are the codes; and for one of a description.
        self.about = on_variables(self.field)
        self.localised = Renaming(self._local)

    def field(self, code: int) -> Term:
        return self.formulas.variable(self._place(code))

    def counted(self, stream: int) -> Term:
        return self.field(4 * stream + 2)

    def recalled(self, load: s.Load) -> tuple[Term, Term]:
        return self.field(16 * load.site + 19), self.field(16 * load.site + 23)

    def index(self, geometry: Geometry, axis: int) -> Term:
        return self.field(16 * (axis + 1) + _INDEX_CODES[geometry])

    def same_block(self, other: "Fields") -> Term:
        return self.block.eq(other.block)

    def same_thread(self, other: "Fields") -> Term:
        return self.same_block(other) & self.rank.eq(other.rank)

    def same_address(self, other: "Fields") -> Term:
        return self.owner.eq(other.owner) & self.offset.eq(other.offset)

    def block_facts(self, other: "Fields") -> list[Claim]:
        alike = [self.index(Geometry.BLOCK_IDX, a).eq(other.index(Geometry.BLOCK_IDX, a)) for a in AXES]
        same = self.same_block(other)
        return [implies(all_of(alike), same), *(implies(same, each) for each in alike)]

    def _local(self, unknown: Term) -> Term:
        match unknown.head:
            case Var(index):
                return self.field(4 * index)
            case Special(geometry, axis) if geometry in _INDEX_CODES:
                return self.index(geometry, axis)
        return unknown


def on_variables(look: Callable[[int], Term]) -> Renaming:
    return Renaming(lambda unknown: look(unknown.head.index) if isinstance(unknown.head, Var) else unknown)


class Slots:
    """What is known of the event in each slot. `phases` has, by site, the phase that it claims."""

    def __init__(self, pairs: Pairs, streams: Streams, phases: Mapping[int, Term]) -> None:
        self.pairs, self.formulas, self.streams, self._phases = pairs, pairs.formulas, streams, phases
        self.fields = cache(self._fields)
        self.first, self.second = self.fields(0), self.fields(1)
        self.facts_of, self.thread_facts = cache(self._facts_of), cache(self._thread_facts)

    @cached_property
    def block_number(self) -> Term:
        (x, y, z), (width, height, _) = map(self.pairs.axes, (Geometry.BLOCK_IDX, Geometry.GRID_DIM))
        return x + width * (y + height * z)

    def _thread_facts(self, at: Fields) -> list[Term]:
        numbers = at.block.eq(at.localised(self.block_number)), at.rank.eq(at.localised(self.pairs.rank))
        return [*numbers, *map(at.localised, self.pairs.index_facts)]

    def counts_before(self, one: Fields, statement: Acting, other: Fields) -> Claim:
        """What holds if the statement's event comes before the other in one thread."""
        return all_of(
            one.counted(each).apply(
                Op.LT if self.streams.selects(each, statement) else Op.LE, other.counted(each)
            )
            for each in self.streams.sites
        )

    def constant_facts(self, one: Fields, other: Fields) -> Iterator[Claim]:
        """Mirrors `coq/Async/Constants.v`."""
        for first, second in product(self.streams.constants, repeat=2):
            if (first.access.buffer, first.access.width) == (second.access.buffer, second.access.width):
                yield implies(*map(Term.eq, one.recalled(first), other.recalled(second)))

    def phase_fact(self, at: Fields, step: Description) -> Term:
        site = step.statement.site if isinstance(step.statement, s.Operate) else -1
        return at.phase.eq(at.about(self._phases.get(site, self.formulas.false)))

    def field_terms(self, at: Fields, step: Description) -> Iterator[tuple[Term, Term]]:
        """Each field that the description has a term for, with that term."""
        statement = step.statement
        operands = (ZERO, statement.access.offset) if isinstance(statement, s.MemoryStmt) else ()
        for field, operand in zip(at.operands, getattr(statement, "operands", operands), strict=False):
            if term := term_of(step.earlier, self.formulas.of(operand)):
                yield field, term
        for stream in self.streams.sites:
            yield at.counted(stream), step.earlier[count_key(stream)]
        for load in self.streams.constants:
            yield from zip(at.recalled(load), map(step.earlier.__getitem__, recall_keys(load)), strict=True)

    def _facts_of(self, at: Fields, step: Description) -> list[Term]:
        fields = (field.eq(at.localised(term)) for field, term in self.field_terms(at, step))
        return [self.phase_fact(at, step), *fields, *map(at.localised, reversed(step.later.facts))]

    def _fields(self, number: int) -> Fields:
        return Fields(self.formulas, lambda code: ((2 * code + 1) << number) - 1)
