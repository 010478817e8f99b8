"""Guesses the weakest condition on a launch under which a claim holds."""

from collections.abc import Container, Iterable, Mapping
from enum import Enum
from functools import partial
from math import gcd

from cuq_lsp.kernel.expr import Expr, Op, Param, Special, Var
from cuq_lsp.kernel.stmt import Assert, Load, MemoryStmt, Update
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra, Nonneg
from cuq_lsp.prove.arith.polynomial import Polynomial
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.prove.bounds.claims import Claim
from cuq_lsp.prove.bounds.elements import Elements, Need, replaced
from cuq_lsp.prove.bounds.maximum import Bound, Maximiser, spelled
from cuq_lsp.prove.bounds.prover import BoundsProver, Goals
from cuq_lsp.prove.phases.formulas import unknowns_in
from cuq_lsp.prove.phases.symbolic_state import register_key, term_of
from cuq_lsp.search.launches.requirements import Requirements

MANY_NEEDS = 8  # then the few that matter are worth finding first
_ROUNDING = (Op.DIV, Op.MOD, Op.QUOT, Op.REM)


class NoNeed(Enum):
    IMPOSSIBLE = "impossible"  # the kernel's own guards let it fail, whatever the caller does
    NOT_FOUND = "not found"


class Weakest:
    """`least` has the stated lengths, and `elements` the buffers whose elements a need may speak of."""

    def __init__(
        self, prover: BoundsProver, goals: Goals, least: Mapping[Param, Expr], elements: Container[int]
    ) -> None:
        self._prover, self._formulas = prover, prover.context.formulas
        self._algebra = Algebra(self._formulas)
        self._least = {self._formulas.make(length): self._formulas.of(size) for length, size in least.items()}
        pinned = Requirements(prover.context.kernel).pinned
        sizes = {self._formulas.make(leaf): self._formulas.make(value) for leaf, value in pinned.items()}
        self._pinned = {leaf: value for leaf, value in sizes.items() if isinstance(leaf.head, Special)}
        self._steps, self._tables = goals.steps, elements
        # What an assertion demands is no guard: each is owed a need of its own.
        self._asserted = {claim.holds for claim in goals.claims if isinstance(claim.stmt, Assert)}
        self._asserted |= prover.panics_on_lengths
        self._elements = Elements(self._formulas)
        self._is_element = self._elements.__contains__
        indices = [replaced(fact, self._pinned) for fact in prover.context.pairs.index_facts]
        self._maximiser = Maximiser(self._algebra, indices, self._is_element)

    def needs(
        self, claim: Claim, length: Param | None, is_stated: bool, may_be_impossible: bool = False
    ) -> list[Need] | NoNeed:
        """`length` is that of the buffer which the claim is about."""
        self._note_loads_before(claim)
        facts = self._guards(claim)
        if claim.aspect is Aspect.ALIGNMENT:
            conditions = self._for_alignment(claim)
        else:
            conditions = self._for_range(
                claim, facts, None if length is None else self._formulas.make(length), is_stated
            )
        if isinstance(conditions, NoNeed):
            return conditions
        minimal = [length.eq(size) for length, size in self._least.items()]
        context = (*conditions, *facts, *minimal, *self._prover.setting(claim.goal))
        is_settled = is_stated or length is None or self._formulas.make(length) in unknowns_in(facts)
        if is_settled and not may_be_impossible and self._prover.context.solver.is_contradictory(context):
            return NoNeed.IMPOSSIBLE
        return [self._elements.need(condition) for condition in conditions]

    def signs(self, claim: Claim) -> list[Need]:
        """Guesses take each factor to be natural, which a signed argument or element need not be."""
        self._note_loads_before(claim)
        params, zero = self._prover.context.kernel.params, self._formulas.false
        guards = (fact for fact in claim.goal.facts if not fact.unknowns.isdisjoint(claim.holds.unknowns))
        signed = [
            each
            for each in sorted(unknowns_in((claim.holds, *guards)), key=hash)
            if isinstance(each.head, Param) and params[each.head.index].signed
        ]
        signed += (each for each in claim.holds.subterms() if each.operands and self._is_element(each))
        return [
            self._elements.need(zero <= each)
            for each in self._not_implied(claim, [zero <= s for s in signed], signed)
        ]

    def products(self, claim: Claim) -> list[tuple[Term, Term]]:
        """Those whose signs make the claim linear. The arithmetic is slow to find many by itself."""
        if all(
            len(monomial) < 2
            for side in claim.holds.subterms()
            for monomial, _ in self._algebra.polynomial(side)
        ):
            return []
        self._note_loads_before(claim)
        bounds = (
            self._excess(part, self._guards(claim), takes_minimum=False) for part in _inequalities(claim)
        )
        found = dict.fromkeys(product for bound in bounds if bound for product in bound.products)
        return [(self._algebra.term(a), self._algebra.term(b)) for a, b in found]

    def is_guarded(self, claim: Claim) -> bool:
        """Whether the kernel tests a loaded value or a counter that the claim is about."""
        values = {each for each in claim.holds.unknowns if isinstance(each.head, Var)}
        return any(not values.isdisjoint(fact.unknowns) for fact in self._tests(claim))

    def _tests(self, claim: Claim) -> list[Term]:
        """Its guards, without what the type of a loaded value says."""
        ranges = {
            step.later.facts[-1]
            for step in self._steps
            if isinstance(step.statement, Load | Update)
            and register_key(step.statement.target) in step.earlier
        }
        again = self._read_again(claim)
        return [replaced(fact, again) for fact in self._guards(claim) if fact not in ranges]

    def _read_again(self, claim: Claim) -> dict[Term, Term]:
        """For each value that was loaded from an unwritten cell, the claim's own load of that cell."""
        cells: dict[Term, object] = {}
        for step in self._steps[: self._steps.index(claim.goal.steps[0])]:
            if isinstance(load := step.statement, Load) and load.access.buffer in self._tables:
                offset = term_of(step.earlier, self._formulas.of(load.access.offset))
                value = step.later.known.get(register_key(load.target))
                if offset is not None and value is not None:
                    cells[value] = load.access.buffer, offset, load.access.width
        own = {cell: value for value, cell in cells.items() if value in claim.holds.unknowns}
        return {value: own[cell] for value, cell in cells.items() if cell in own}

    def _guards(self, claim: Claim) -> list[Term]:
        facts = claim.goal.steps[0].later.facts[: -1 if isinstance(claim.stmt, Assert) else None]
        return [fact for fact in facts[::-1] if fact not in self._asserted]

    def _excess(self, inequality: Term, facts: list[Term], takes_minimum: bool) -> Bound | None:
        """The most by which it can fail."""
        wanted = self._algebra.formula(self._at_least(inequality), True)
        if not isinstance(wanted, Nonneg):
            return None
        guards = [self._at_least(fact) for fact in facts]
        return self._maximiser.maximum(poly.scale(wanted.polynomial, -1), guards, takes_minimum)

    def _for_range(
        self, claim: Claim, facts: list[Term], length: Term | None, is_stated: bool
    ) -> list[Term] | NoNeed:
        parts, conditions = _inequalities(claim), []
        for part in self._not_implied(claim, parts, parts) if len(parts) > 1 else parts:
            bound = self._excess(part, facts, takes_minimum=length is not None and not is_stated)
            if bound is None:
                return NoNeed.NOT_FOUND
            for excess in bound.cases:
                room = poly.tighten(poly.scale(excess, -1))
                if not poly.varying(room) and poly.constant_of(room) >= 0:
                    continue
                if self._is_impossible(room, facts, length, is_stated):
                    return NoNeed.IMPOSSIBLE
                if self._may_replace_guard(room, length, is_stated) and self._is_one_short(claim, part):
                    return NoNeed.IMPOSSIBLE
                conditions.append(self._spelled(room, length))
        return conditions

    def _may_replace_guard(self, room: Polynomial, length: Term | None, is_stated: bool) -> bool:
        """`order[..] < n` or a slice longer than the block would only keep a wrong guard from mattering."""
        atoms = self._maximiser.atoms_of(room)
        if is_stated:
            return any(map(self._is_element, atoms))
        return any(atom.head is Op.MIN and length in atom.unknowns for atom in atoms)

    def _is_one_short(self, claim: Claim, inequality: Term) -> bool:
        """Whether the kernel tests this very inequality, but lets one more value through."""
        wanted = self._algebra.formula(self._at_least(inequality), True)
        assert isinstance(wanted, Nonneg)
        guards = self._maximiser.inequalities(map(self._at_least, self._tests(claim)))
        shortfalls = (poly.subtract(poly.tighten(wanted.polynomial), guard) for guard in guards)
        return any(not poly.varying(each) and poly.constant_of(each) == -1 for each in shortfalls)

    def _is_impossible(
        self, room: Polynomial, facts: list[Term], length: Term | None, is_stated: bool
    ) -> bool:
        """ "No multiple of the tile" is no condition, and a guard that reads a length speaks for it."""
        rounded = [atom for atom in self._maximiser.atoms_of(room) if atom.head in _ROUNDING]
        if not poly.varying(room) or any(is_stated or length in atom.unknowns for atom in rounded):
            return True
        if self._leaves_no_work(room, length):
            return True
        if length is None or is_stated:
            return False
        guards = self._maximiser.inequalities(fact for fact in facts if length in fact.unknowns)
        shortfalls = (poly.subtract(room, guard) for guard in guards if len(poly.varying(guard)) > 1)
        return any(not poly.varying(each) and poly.constant_of(each) < 0 for each in shortfalls)

    def _leaves_no_work(self, room: Polynomial, length: Term | None) -> bool:
        """Whether it asks for a size of 0, as in `rows * cols <= 0`, or for the buffer itself to be short."""
        atoms, params = self._maximiser.atoms_of(room), self._prover.context.kernel.params
        if any(k > 0 for _, k in poly.varying(room)) or any(map(self._is_element, atoms)):
            return False
        if length is not None and not atoms.isdisjoint(self._at_least(length).unknowns):
            return True
        is_offset = len(atoms) == 1 and all(
            isinstance(atom.head, Param) and params[atom.head.index].signed for atom in atoms
        )
        return not is_offset and all(atom.is_unknown for atom in atoms) and sum(k for _, k in room) < 0

    def _for_alignment(self, claim: Claim) -> list[Term] | NoNeed:
        """Each summand of the offset that is no plain multiple needs an argument that makes it one."""
        assert isinstance(claim.stmt, MemoryStmt)
        access, conditions = claim.stmt.access, []
        offset = term_of(claim.goal.steps[0].earlier, self._formulas.of(access.offset))
        assert offset is not None
        for monomial, k in self._algebra.polynomial(offset):
            if (modulus := access.alignment // gcd(k, access.alignment)) > 1:
                atoms = [self._formulas.numbered[atom] for atom in monomial]
                factor = next((each for each in atoms if isinstance(each.head, Param)), None)
                factor = factor or next(filter(self._is_element, atoms), None)
                if factor is None:
                    return NoNeed.NOT_FOUND
                conditions.append((factor % modulus).eq(0))
        return conditions or NoNeed.IMPOSSIBLE

    def _not_implied(self, claim: Claim, conditions: list[Term], items: list[Term]) -> list[Term]:
        implied = self._prover.context.solver.implied(
            claim.goal.facts, self._prover.setting(claim.goal), conditions, lean=False
        )
        return [item for item, holds in zip(items, implied, strict=True) if not holds]

    def _at_least(self, term: Term) -> Term:
        """With each stated length at its least."""
        if term.unknowns.isdisjoint(self._least):
            return term
        return replaced(replaced(replaced(term, self._least), self._least), self._pinned)

    def _spelled(self, room: Polynomial, length: Term | None) -> Term:
        """That `room` is not negative: `rows * cols <= out.len()`, `order[..] < rows`."""

        term = partial(spelled, self._algebra)
        own = [each for each in room if length and each[0] == (length.number,) and each[1] > 0]
        larger = own or [each for each in room if each[1] > 0]
        smaller = poly.scale(tuple(each for each in room if each not in larger), -1)
        if poly.constant_of(smaller) == 1 and any(map(self._is_element, self._maximiser.atoms_of(smaller))):
            return term(poly.varying(smaller)) < term(larger)
        return term(smaller) <= term(larger)

    def _note_loads_before(self, claim: Claim) -> None:
        self._elements.note_loads(self._steps[: self._steps.index(claim.goal.steps[0])], self._tables)


def _inequalities(claim: Claim) -> list[Term]:
    holds = claim.holds
    while holds.head is Op.EITHER:  # an operand below zero excuses an overflow
        holds = holds.operands[1]
    return holds.conjuncts()


def strongest(prover: BoundsProver, needs: Iterable[Need]) -> list[Need]:
    """Without those that another implies, or that hold anyway."""
    context, algebra = prover.context, Algebra(prover.context.formulas)
    tightest: dict[object, tuple[int, Need]] = {}
    for need in needs:
        room = algebra.formula(context.formulas.of(need.condition), True)
        p = room.polynomial if isinstance(room, Nonneg) else None
        key, slack = (need, 0) if p is None else ((need.elements_of, poly.varying(p)), poly.constant_of(p))
        if key not in tightest or slack < tightest[key][0]:
            tightest[key] = slack, need
    kept = {need: context.formulas.of(need.condition) for _, need in tightest.values()}

    def follows(need: Need, among: Iterable[Need]) -> bool:
        condition = kept[need]
        others = [
            kept[each]
            for each in among
            if each is not need and each.elements_of in (None, need.elements_of)
            if kept[each].unknowns & prover.lengths <= condition.unknowns
        ]
        lengths = condition.unknowns & prover.lengths
        is_only = lengths and all(lengths.isdisjoint(other.unknowns) for other in others)
        return not is_only and context.solver.implied(others, context.pairs.one_thread, [condition], False)[0]

    stronger: list[Need] = []
    for need in list(kept)[::-1]:
        if (len(kept) > MANY_NEEDS and follows(need, stronger)) or follows(need, kept):
            del kept[need]
        else:
            stronger.append(need)
    return list(kept)
