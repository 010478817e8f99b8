"""The ranges of registers that go round, as the stage of a ring and its phase do. Widening loses them."""

from collections.abc import Mapping

from cuq_lsp.kernel.intervals import Range, hull, meet, of_type, within
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.loops import Carried, invariant_ranges, symbol
from cuq_lsp.kernel.simplify.terms import Kind, Term, atoms, registers, single

_BIT_MASKS = (1, 3, 7, 15, 255)


class Rings:
    """Ask about a loop after those within it."""

    def __init__(self) -> None:
        # By register, its first value, and a range that no trip of its loop takes it out of.
        self._closed: dict[int, tuple[Term, Range]] = {}

    def narrowed(
        self, carried: Mapping[int, Carried], entry: KnownBounds, end: KnownBounds
    ) -> dict[int, Range]:
        """The invariant ranges of the carried registers."""
        ranges, inner = invariant_ranges(carried, entry, end), dict(self._closed)
        for register, values in carried.items():
            limits = _limits(values.next, inner) if ranges[register][1] > 1 else ()
            closed = next(((0, n) for n in limits if _keeps(register, values, (0, n), inner, end)), None)
            if closed:
                self._closed[register] = values.first, closed
                if within(_by_cases(values.first, entry.copy()), closed):
                    ranges[register] = meet(ranges[register], closed)
        return ranges


def _limits(update: Term, inner: Mapping[int, tuple[Term, Range]]) -> list[int]:
    limits = {int(inner[register][1][1]) for register in registers(update) if register in inner}
    if update.atom is None:
        return [1] if update.constant == 1 and [factor for _, factor in update.parts] == [-1] else []
    if update.atom.kind in (Kind.SELECT, Kind.XOR):
        for atom in atoms(update):
            if atom.kind is Kind.XOR:
                limits.update(_BIT_MASKS)
            elif atom.kind in (Kind.EQ, Kind.NE, Kind.LE):
                limits.update(abs(atom.arguments[0].constant) + off for off in (-1, 0))
    return sorted(limit for limit in limits if 0 < limit <= _BIT_MASKS[-1])


def _keeps(
    register: int, values: Carried, assumed: Range, inner: Mapping[int, tuple[Term, Range]], end: KnownBounds
) -> bool:
    bounds = end.copy()
    bounds.bound(symbol(register), assumed)
    for other, (first, closed) in sorted(inner.items()):
        if other > register and within(_by_cases(first, bounds), closed):
            bounds.bound(symbol(other), closed)
    return within(_by_cases(values.next, bounds), assumed)


def _by_cases(term: Term, bounds: KnownBounds) -> Range:
    """Teaches the bounds what each choice in the term can give, and which values need no wrapping."""
    for atom, _ in term.parts:
        if atom.kind is Kind.SELECT:
            test, *arms = atom.arguments
            _by_cases(test, bounds)
            yes, no = (_by_cases(arm, bounds.given(test, not at)) for at, arm in enumerate(arms))
            bounds.bound(single(atom), hull(yes, no))
            continue
        inside = [_by_cases(argument, bounds) for argument in atom.arguments]
        if atom.kind is Kind.WRAP and within(inside[0], of_type(atom.number, bool(atom.name))):
            bounds.bound(single(atom), inside[0])
    return bounds.range(term)
