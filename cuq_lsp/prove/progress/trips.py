"""Guesses at a value that each trip round a loop lowers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Op, Var
from cuq_lsp.kernel.walk import rewrite
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.generator import Generator
from cuq_lsp.prove.phases.symbolic_state import Key
from cuq_lsp.prove.phases.trip import COMPARISONS, Trip

_ABOVE_ANY_INTEGER = 1 << 128


@dataclass(frozen=True)
class Variant:
    """A value that is not negative while the loop goes on."""

    now: Term
    at_entry: Term
    stride: int = 0  # if the loop ends only where it is exactly 0, by how much each trip may lower it

    def invariants(self, spared: Term | None = None) -> tuple[Term, ...]:
        """`spared` trips need not lower it. The last invariant bounds the others."""
        made, zero = self.now.table.make(Var(1)), self.now.table.make(0)
        counted = made if spared is None else made - spared
        exact = (zero <= self.now, (self.now % self.stride).eq(0))[: min(self.stride, 2)]
        return (*exact, self.now + counted <= self.at_entry, counted <= self.most)

    @property
    def most(self) -> Term:
        return self.at_entry.apply(Op.MAX, 0) + 1


class ProgressTrip(Trip):
    """One that takes no assumption for the end of its loop."""

    def __init__(self, loop: s.Loop, generator: Generator, followed: frozenset[Key]) -> None:
        super().__init__(rewrite(loop.body, _unless_assumed), generator, followed)

    @property
    def going_on(self) -> list[Term]:
        """What the registers must meet for there to be a whole trip."""
        return [fact for fact in self.facts if self.is_about_start(fact) and self.varies(fact)]

    def variants(self) -> list[Variant]:
        """From the tests that every trip passes."""
        if self.back is None:
            return [Variant(self.formulas.false, self.formulas.false)]
        return self._variants(self.facts)

    def other_variants(self) -> list[Variant]:
        """From any test within the loop, either way round."""
        tests = (part for fact in self.facts for part in fact.subterms() if part.head in COMPARISONS)
        return self._variants(each for test in dict.fromkeys(tests) for each in (test, test.eq(0)))

    def _variants(self, tests: Iterable[Term]) -> list[Variant]:
        found = []
        for low, high, is_distance in (order for test in tests for order in _orders(test)):
            if not (is_distance or self.is_about_start(high)):
                high = self.formulas.make(_ABOVE_ANY_INTEGER)
            if self.is_about_start(gap := high - low) and self.varies(gap):
                found.append(Variant(gap, self.at_entry(gap), self._stride(gap) if is_distance else 0))
        return list(dict.fromkeys(found))

    def _stride(self, gap: Term) -> int:
        """What a trip takes off, if that is a constant, as for an iterator over a slice. Otherwise 1."""
        fall = self.formulas.expression(gap - self.at_end(gap))
        samples = {evaluate(fall, lambda _: 64), evaluate(fall, lambda _: 96)}
        return max(1, *samples) if len(samples) == 1 else 1


def _unless_assumed(stmt: s.Stmt) -> tuple[s.Stmt, ...]:
    """A panic ends a loop. That its counter would overflow, or leave a buffer, does not."""
    return () if isinstance(stmt, s.Assume) and stmt.because is not s.Because.PANIC else (stmt,)


def _orders(test: Term) -> Iterator[tuple[Term, Term, bool]]:
    """The lower side and the higher, and whether the test only says that they differ."""
    is_denied = test.head is Op.EQ and test.operands[1].head == 0 and test.operands[0].head in COMPARISONS
    comparison = test.operands[0] if is_denied else test
    if comparison.head in (Op.LT, Op.LE):
        low, high = comparison.operands[:: -1 if is_denied else 1]
        yield low, high, False
    elif comparison.head is (Op.EQ if is_denied else Op.NE):
        left, right = comparison.operands
        yield from ((left, right, True), (right, left, True))
