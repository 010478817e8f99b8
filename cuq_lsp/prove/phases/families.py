"""Many accesses whose offsets differ only by a few digits, as in a register tile.

Each is shown to have the family's shape, and the shape to keep two threads apart.
Mirrors `coq/Proof/Families.v`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra, Nonneg
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Renaming, negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.slicing import HUGE, Slicer
from cuq_lsp.prove.phases.symbolic_state import term_of
from cuq_lsp.prove.phases.views import Family

_MANY_PAIRS = 36  # with fewer, comparing each two accesses is as quick
_OFFSET = 1  # the variable of a shape; then 2 * x is variable x, and 2 * i + 1 is digit i


def family_goals(pairs: Pairs, families: Iterable[Family], steps: Sequence[Description]) -> Iterator[Goal]:
    for family in families:
        yield from (_shape_goal(pairs, family, one_block) for one_block in family.placings)
        yield from _member_goals(pairs, family, steps)


def _shape_goal(pairs: Pairs, family: Family, one_block: bool) -> Goal:
    x, y = (side(pairs.formulas.variable(_OFFSET)) for side in (pairs.first, pairs.second))
    return Goal(
        Purpose.REGION,
        (x < y + family.widest, y < x + family.widest),
        (*map(pairs.first, family.shape), *map(pairs.second, family.shape)),
        (*(pairs.in_one_block if one_block else pairs.in_two_blocks), *pairs.two_threads),
    )


def _member_goals(pairs: Pairs, family: Family, steps: Sequence[Description]) -> Iterator[Goal]:
    formulas = pairs.formulas
    for step in steps:
        if isinstance(step.statement, s.MemoryStmt) and step.statement.site in family.members:
            offset = term_of(step.earlier, formulas.of(step.statement.access.offset))
            assert offset is not None
            claims = map(_instance(offset, family.members[step.statement.site]), family.shape)
            doubtful = formulas.conjunction([claim for claim in claims if claim not in step.later.facts])
            yield Goal(
                Purpose.REGION, (negation(doubtful),), step.later.facts[::-1], pairs.one_thread, (step,)
            )


def _instance(offset: Term, digits: Sequence[Term]) -> Renaming:
    def meaning(unknown: Term) -> Term:
        if not isinstance(unknown.head, Var):
            return unknown
        index, is_digit = divmod(unknown.head.index, 2)
        return (offset, *digits)[index] if is_digit else offset.table.make(Var(index))

    return Renaming(meaning)


@dataclass(frozen=True)
class _Member:
    step: Description
    statement: s.MemoryStmt
    displacement: Mapping[Monomial, int]  # the part of its offset that is the same in all threads


class FamilyFinder:
    def __init__(self, kernel: Kernel, pairs: Pairs, is_refuted: Callable[[Goal], bool]) -> None:
        self._kernel, self._pairs, self._is_refuted = kernel, pairs, is_refuted
        self._formulas, self._algebra = pairs.formulas, Algebra(pairs.formulas)

    def families(self, accesses: Sequence[Description]) -> Iterator[Family]:
        for (buffer, own_part), members in self._grouped(accesses).items():
            writes = [each for each in members if not isinstance(each.statement, s.Load)]
            is_global = self._kernel.buffers[buffer].space is Space.GLOBAL
            for chosen in (members, writes) if len(writes) < len(members) else (members,):
                if len(chosen) * len(writes) >= _MANY_PAIRS and (
                    family := self._proved(own_part, chosen, is_global)
                ):
                    yield family
                    break

    def _grouped(self, accesses: Sequence[Description]) -> dict[tuple[int, Polynomial], list[_Member]]:
        """By buffer, and by the part of the offset that differs between threads."""
        groups = defaultdict(list)
        for step in accesses:
            assert isinstance(step.statement, s.MemoryStmt)
            access = step.statement.access
            if access.strong is None and (offset := term_of(step.earlier, self._formulas.of(access.offset))):
                whole = self._algebra.polynomial(offset)
                own_part = tuple(summand for summand in whole if self._varies(summand[0]))
                displacement = dict(poly.subtract(whole, own_part))
                groups[access.buffer, own_part].append(_Member(step, step.statement, displacement))
        return groups

    def _varies(self, monomial: Monomial) -> bool:
        atoms = (self._formulas.numbered[atom] for atom in monomial)
        return any(self._pairs.second(atom) is not atom for atom in atoms)

    def _proved(self, own_part: Polynomial, members: Sequence[_Member], is_global: bool) -> Family | None:
        family = self._guess(own_part, members)
        placings = tuple(
            one_block
            for one_block in ((True, False) if is_global else (True,))
            if self._is_refuted(_shape_goal(self._pairs, family, one_block))
        )
        goals = _member_goals(self._pairs, family, [member.step for member in members])
        return replace(family, placings=placings) if placings and all(map(self._is_refuted, goals)) else None

    def _guess(self, own_part: Polynomial, members: Sequence[_Member]) -> Family:
        formulas, inside = self._formulas, self._pairs.first
        offset = inside(self._algebra.term(own_part))
        digits: dict[Term, list[int]] = {}  # each one's value in each member
        for monomial in dict.fromkeys(monomial for member in members for monomial in member.displacement):
            values = [member.displacement.get(monomial, 0) for member in members]
            multiple = formulas.make(min(values))
            for weight, column in _digits([value - min(values) for value in values]):
                digit = formulas.variable(2 * len(digits) + 3)
                digits[digit], multiple = column, multiple + digit * weight
            offset += multiple * self._algebra.term(poly.single(monomial))
        first, *others = (member.step.later.facts for member in members)
        common = set(first).intersection(*others)
        linked = Slicer().linked([self._algebra.term(own_part)], first, self._pairs.one_thread)
        shape = (
            formulas.variable(_OFFSET).eq(offset),
            *((formulas.false <= digit) & (digit <= max(column)) for digit, column in digits.items()),
            *self._guards(members, digits),
            *(inside(fact) for fact in linked if fact in common),
        )
        instances = {
            member.statement.site: tuple(formulas.make(column[at]) for column in digits.values())
            for at, member in enumerate(members)
        }
        return Family(instances, shape, max(member.statement.access.width for member in members))

    def _guards(self, members: Sequence[_Member], digits: Mapping[Term, Sequence[int]]) -> Iterator[Term]:
        """The inequalities that every member has but for a constant, which is fitted to its digits."""
        tightest = [self._inequalities(member) for member in members]
        points = [tuple(column[at] for column in digits.values()) for at in range(len(members))]
        for varying in tightest[-1]:
            if not all(varying in each for each in tightest):
                continue
            constants = {point: each[varying] for point, each in zip(points, tightest, strict=True)}
            origin = min(points)
            neighbours = ((*origin[:at], origin[at] + 1, *origin[at + 1 :]) for at in range(len(digits)))
            slopes = [constants.get(point, constants[origin]) - constants[origin] for point in neighbours]
            slack = max(
                each[varying] - sum(map(int.__mul__, slopes, point))
                for point, each in zip(points, tightest, strict=True)
            )
            start = self._pairs.first(self._algebra.term(varying)) + slack
            yield self._formulas.false <= sum(map(Term.__mul__, digits, slopes), start)

    def _inequalities(self, member: _Member) -> dict[Polynomial, int]:
        found: dict[Polynomial, int] = {}
        for fact in member.step.later.facts:
            for part in self._algebra.formula(fact, True).facts:
                if isinstance(part, Nonneg) and abs(k := poly.constant_of(part.polynomial)) < HUGE:
                    varying = poly.varying(part.polynomial)
                    found[varying] = min(k, found.get(varying, k))
        return found


def _digits(values: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Writes numbers from 0 in a mixed radix that leaves few gaps: each weight, with the digits for it."""
    while any(values):
        weight, present = gcd(*values), set(values)
        radix = min(
            (each for each in present if each and each - weight not in present), default=max(values) + 1
        )
        column = [value % radix // weight for value in values]
        yield weight, column
        values = [value - digit * weight for value, digit in zip(values, column, strict=True)]
