"""The interval domain of the simplifier: bounds on atoms and on sums of them, at one program point."""

from collections.abc import Sequence
from itertools import islice
from math import inf

from cuq_lsp.kernel.expr import FloatOp, Op
from cuq_lsp.kernel.intervals import (
    ANY,
    BOOLEAN,
    Range,
    add_multiple,
    divided,
    hull,
    limited,
    meet,
    of_operation,
    of_type,
)
from cuq_lsp.kernel.simplify.terms import (
    Atom,
    Kind,
    Parts,
    Term,
    add,
    apply,
    is_condition,
    plus,
    primitive,
    scale,
    single,
)

_MOST_RELATIONS = 40  # the earliest, which come from the launch and outer guards, and the latest
_REWRITABLE = (Kind.MIN, Kind.MAX, Kind.MOD)


class KnownBounds:
    """Registers are never reassigned while a term mentions them, so no fact goes stale."""

    def __init__(self, always: dict[Atom, Range]) -> None:
        self.always = always  # true wherever the atom has a value, and shared by all points
        self._atoms: dict[Atom, Range] = {}
        self._relations: dict[Parts, Range] = {}
        self._computed: dict[Atom, Range] = {}

    def copy(self) -> "KnownBounds":
        twin = KnownBounds(self.always)
        twin._atoms, twin._relations = dict(self._atoms), dict(self._relations)
        return twin

    @staticmethod
    def common(alternatives: Sequence["KnownBounds"]) -> "KnownBounds":
        result = alternatives[0].copy()
        for other in alternatives[1:]:
            result._atoms = {
                a: hull(r, other._atoms[a]) for a, r in result._atoms.items() if a in other._atoms
            }
            theirs = other._relations
            result._relations = {p: hull(r, theirs[p]) for p, r in result._relations.items() if p in theirs}
        return result

    def range(self, term: Term) -> Range:
        """Tries each relation in turn, which is how `i < n` and `n <= len` give `i < len`."""
        best = self.rough_range(term)
        if best[0] == best[1]:
            return best
        factors = dict(term.parts)
        for parts, known in self._relations.items():
            for atom, own in parts:
                if (wanted := factors.get(atom)) and wanted % own == 0:
                    rest = self.rough_range(add(term, Term(parts), -wanted // own))
                    best = _narrowed(best, add_multiple(rest, known, wanted // own))
                    break
        for atom, factor in term.parts if len(term.parts) > 1 else ():
            if atom.kind in _REWRITABLE:
                return _narrowed(best, self._rewritten_range(add(term, single(atom), -factor), atom, factor))
        return best

    def _rewritten_range(self, rest: Term, atom: Atom, factor: int) -> Range:
        """Of `rest + factor * atom`, in a way that lets the atom's arguments cancel with the rest."""
        first, second = atom.arguments
        if atom.kind is Kind.MOD:
            if second.parts or second.constant <= 0:
                return ANY
            remainder = add(first, apply(Kind.DIV, first, second), -second.constant)
            return self.rough_range(add(rest, remainder, factor))
        op = Op.MIN if (atom.kind is Kind.MIN) == (factor > 0) else Op.MAX
        return of_operation(op, *(self.rough_range(add(rest, each, factor)) for each in (first, second)))

    def rough_range(self, term: Term) -> Range:
        total = start = limited(term.constant, term.constant)
        for atom, factor in term.parts:
            total = add_multiple(total, self.atom_range(atom), factor)
        if len(term.parts) > 1 and self._relations:
            factor, parts = primitive(term)
            if known := self._relations.get(parts):
                return _narrowed(total, add_multiple(start, known, factor))
        return total

    def atom_range(self, atom: Atom) -> Range:
        found = self._computed.get(atom)
        if found is None:
            found = self._of_application(atom) if atom.arguments else self.always.get(atom, ANY)
            found = self._computed[atom] = _narrowed(found, self._atoms.get(atom, ANY))
        return found

    def _of_application(self, atom: Atom) -> Range:
        if is_condition(atom):
            return BOOLEAN
        if atom.kind is Kind.WRAP:
            return of_type(atom.number, bool(atom.name))
        if atom.kind is Kind.FLOAT:
            return ANY if atom.name == FloatOp.TO_INT.value else of_type(atom.number)
        if atom.kind is Kind.SELECT:
            return hull(*map(self.rough_range, atom.arguments[1:]))
        if atom.kind is Kind.COUNT:
            _, high = self.rough_range(atom.arguments[0])
            return 0, inf if high == inf else max(int(high), 0).bit_length()
        return limited(*of_operation(Op(atom.kind.value), *map(self.rough_range, atom.arguments)))

    def bound(self, term: Term, allowed: Range) -> None:
        """Learns that the term lies in a range."""
        if not term.parts:
            return
        factor, parts = primitive(term)
        allowed = divided(add_multiple(limited(*allowed), limited(term.constant, term.constant), -1), factor)
        if len(parts) > 1:
            self._relations[parts] = _narrowed(self._relations.pop(parts, ANY), allowed)
            if len(self._relations) > _MOST_RELATIONS:
                del self._relations[next(islice(self._relations, _MOST_RELATIONS // 2, None))]
        for atom, own in parts:
            if atom.kind in (Kind.MIN, Kind.MAX):
                self._bound_both(add(Term(parts), single(atom), -own), atom, own, allowed)
            left = allowed
            for other, weight in parts:
                if other is not atom:
                    left = add_multiple(left, self.atom_range(other), -weight)
            self._bound_atom(atom, divided(left, own))

    def learn(self, condition: Term, holds: bool = True) -> None:
        atom = condition.atom
        if atom is None or not is_condition(atom):
            return
        first = atom.arguments[0]
        if atom.kind is Kind.LE:
            self.bound(first, (-inf, 0) if holds else (1, inf))
        elif atom.kind is (Kind.EQ if holds else Kind.NE):
            self.bound(first, (0, 0))
        elif atom.kind in (Kind.EQ, Kind.NE):
            self._exclude_zero(first)
        elif atom.kind is (Kind.BOTH if holds else Kind.EITHER):
            for argument in atom.arguments:
                self.learn(argument, holds)
        else:
            self._bound_atom(atom, (int(holds), int(holds)))

    def given(self, condition: Term, holds: bool = True) -> "KnownBounds":
        bounds = self.copy()
        bounds.learn(condition, holds)
        return bounds

    def at_most(self, left: Term, right: Term) -> bool:
        return self.range(add(left, right, -1))[1] <= 0

    def is_below(self, value: Term, limit: Term) -> bool:
        """Whether `0 <= value < limit`."""
        return self.range(value)[0] >= 0 and self.at_most(plus(value, 1), limit)

    def _bound_both(self, rest: Term, extreme: Atom, factor: int, allowed: Range) -> None:
        """What is below a minimum is below both of its arguments."""
        is_least = (extreme.kind is Kind.MIN) == (factor > 0)
        passed_on = (allowed[0], inf) if is_least else (-inf, allowed[1])
        if passed_on != ANY:
            for argument in extreme.arguments:
                self.bound(add(rest, argument, factor), passed_on)

    def _exclude_zero(self, term: Term) -> None:
        low, high = self.range(term)
        if low == 0 or high == 0:
            self.bound(term if low == 0 else scale(term, -1), (1, inf))
        else:
            self._bound_atom(Atom(Kind.EQ, (term,)), (0, 0))
            self._bound_atom(Atom(Kind.NE, (term,)), (1, 1))

    def _bound_atom(self, atom: Atom, allowed: Range) -> None:
        before = self.atom_range(atom)
        low, high = after = _narrowed(before, allowed)
        if after == before:
            return
        self._atoms[atom] = after
        self._computed = {}
        if atom.kind is Kind.DIV and not atom.arguments[1].parts and atom.arguments[1].constant > 0:
            divisor = atom.arguments[1].constant
            self.bound(atom.arguments[0], add_multiple((0, divisor - 1), (low, high), divisor))


def _narrowed(known: Range, more: Range) -> Range:
    """Facts that contradict each other belong to dead code, where it is enough to stay well formed."""
    low, high = meet(known, more)
    return (low, high) if low <= high else known
