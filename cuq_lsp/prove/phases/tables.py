"""Compares two offsets by computing all their values, where a few small numbers decide them.

Mirrors `coq/Proof/Tables.v`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress, product
from math import prod

from cuq_lsp.coq.data import Node, nat, node
from cuq_lsp.coq.terms import expression
from cuq_lsp.kernel.evaluate import OPERATORS, count, wrap
from cuq_lsp.kernel.expr import BitCount, Op
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import FloatHead, Term, WrapTo
from cuq_lsp.prove.phases.formulas import Renaming, negation
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import named_terms

_SIZES = [1 << bits for bits in range(14)]
_MANY_BIT_OPERATIONS = 8
_BIT_OPERATIONS = (Op.DIV, Op.MOD, Op.AND, Op.OR, Op.XOR, Op.SHR)

# Which of these claims follow from the facts.
Implied = Callable[[Sequence[Term], Sequence[Term]], Sequence[bool]]


@dataclass(frozen=True)
class Table:
    """The part of an offset that depends on `arguments` alone, at each point that the guard allows."""

    sizes: dict[Term, int]  # of each argument
    guard: Term
    image: Term
    rows: list[tuple[int, tuple[int, ...]]]


@dataclass(frozen=True)
class Comparison:
    law: Term
    operands: tuple[Node, ...]  # of `Refutation.Tabulating`


def is_computed(offset: Term) -> bool:
    """Whether it is more than a polynomial."""
    return any(part.head in _BIT_OPERATIONS or isinstance(part.head, BitCount) for part in offset.subterms())


def is_intricate(offset: Term, facts: Iterable[Term]) -> bool:
    """Whether reasoning about it is likely to take longer than computing it."""
    parts = set(_spelled_out(offset, facts).subterms())
    return sum(part.head in _BIT_OPERATIONS for part in parts) >= _MANY_BIT_OPERATIONS


class Tables:
    def __init__(self, pairs: Pairs, implied: Implied) -> None:
        self._pairs, self._formulas, self._implied = pairs, pairs.formulas, implied
        self._algebra = Algebra(pairs.formulas)
        self.of = cache(self._tabulate)

    def compare(self, mine: Table, theirs: Table, first: Renaming, second: Renaming) -> Comparison:
        """Equal values imply that some arguments are equal, and those come first."""
        points = defaultdict(list)
        for value, point in mine.rows:
            points[value].append(point)
        shared = [
            argument
            for (i, argument), (j, other) in product(enumerate(mine.sizes), enumerate(theirs.sizes))
            if argument is other
            and all(own[i] == point[j] for value, point in theirs.rows for own in points[value])
        ]
        (domain, within, f), (other_domain, other_within, g) = (
            self._stated(table, shared, side) for table, side in ((mine, first), (theirs, second))
        )
        conjunction = self._formulas.conjunction
        alike = conjunction([first(each).eq(second(each)) for each in shared])
        injective = first(mine.image).ne(second(theirs.image)) | alike
        law = negation(conjunction(domain + other_domain)) | conjunction([within, other_within, injective])
        return Comparison(law, (nat(len(shared)), f, g))

    def _stated(self, table: Table, shared: list[Term], side: Renaming) -> tuple[list[Term], Term, Node]:
        """The table's `domain` and `range`, and itself as data."""
        formulas, arguments = self._formulas, list(dict.fromkeys((*shared, *table.sizes)))
        least, greatest = min(table.rows)[0], max(table.rows)[0]

        @cache
        def abstracted(term: Term) -> Term:
            if term in arguments:
                return formulas.variable(arguments.index(term) + 1)
            return formulas.make(term.head, *map(abstracted, term.operands))

        def data(term: Term) -> Node:
            return expression(formulas.expression(term))

        bounds = [side((formulas.false <= each) & (each < table.sizes[each])) for each in arguments]
        given = tuple(data(side(each)) for each in arguments), tuple(table.sizes[each] for each in arguments)
        functions = (data(abstracted(each)) for each in (table.guard, table.image))
        return (
            [side(table.guard), *bounds],
            side((formulas.make(least) <= table.image) & (table.image <= greatest)),
            node("Tables.Tabulated", *given, *functions, least, greatest),
        )

    def _tabulate(self, offset: Term, facts: tuple[Term, ...]) -> Table | None:
        numbered, summands = self._formulas.numbered, self._algebra.polynomial(_spelled_out(offset, facts))
        atoms = dict.fromkeys(numbered[atom] for monomial, _ in summands for atom in monomial)
        size_of = cache(partial(self._size, facts))
        computed = [atom for atom in atoms if atom.operands]
        sizes: dict[Term, int] = {}
        for atom in computed or [atom for atom in atoms if atom in self._pairs.rank.unknowns]:
            sizes |= _arguments(atom, size_of) or {}
        if not sizes or prod(sizes.values()) > _SIZES[-1]:
            return None
        column = _Columns(sizes)
        known = (
            (monomial, k)
            for monomial, k in summands
            if all(column.decides(numbered[atom]) for atom in monomial)
        )
        image = self._algebra.term(poly.total(known))
        guard = self._formulas.conjunction([fact for fact in facts if column.decides(fact)])
        rows = list(compress(zip(column(image), column.points, strict=True), column(guard)))
        return Table(sizes, guard, image, rows) if rows else None

    def _size(self, facts: tuple[Term, ...], term: Term) -> int | None:
        claims = [(self._formulas.false <= term) & (term < size) for size in _SIZES]
        return next(compress(_SIZES, self._implied(facts[::-1], claims)), None)


class _Columns:
    """The values of terms at every point."""

    def __init__(self, sizes: dict[Term, int]) -> None:
        self.points = list(product(*map(range, sizes.values())))
        self._values: dict[Term, Sequence[int]] = dict(
            zip(sizes, zip(*self.points, strict=True), strict=True)
        )

    def decides(self, term: Term) -> bool:
        if term in self._values:
            return True
        return (
            not term.is_unknown
            and not isinstance(term.head, FloatHead)
            and all(map(self.decides, term.operands))
        )

    def __call__(self, term: Term) -> Sequence[int]:
        if term not in self._values:
            head = term.head
            self._values[term] = (
                [head] * len(self.points)
                if isinstance(head, int)
                else list(map(_operation(term), *map(self, term.operands)))
            )
        return self._values[term]


def _operation(term: Term) -> Callable[..., int]:
    match term.head:
        case Op() as op:
            return OPERATORS[op]
        case BitCount() as what:
            return partial(count, what)
        case WrapTo(bits, signed):
            return partial(wrap, bits, signed)
    return lambda test, then, otherwise: then if test else otherwise


def _arguments(term: Term, size_of: Callable[[Term], int | None]) -> dict[Term, int] | None:
    """The innermost small parts that decide the term, with their sizes."""
    if not term.is_unknown and not isinstance(term.head, FloatHead):
        parts = [_arguments(operand, size_of) for operand in term.operands]
        found = {argument: size for part in parts if part for argument, size in part.items()}
        if None not in parts and prod(found.values()) <= _SIZES[-1]:
            return found
    size = size_of(term)
    return {term: size} if size else None


def _spelled_out(term: Term, facts: Iterable[Term]) -> Term:
    names = named_terms(facts)
    spell: Renaming = Renaming(lambda unknown: spell(names[unknown]) if unknown in names else unknown)
    return spell(term)
