"""Tells which of two accesses of one thread came first, by its loops' counters. Mirrors `coq/Async/Stamps.v`.

A stamp has, for each loop around a statement, its place in the text and its counter, and then the
statement's own place. Stamps grow in dictionary order as the thread runs, and start afresh at each step of
some streams. So a loop that commits its copies needs no counter: the counts tell its trips apart.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.walk import assigned, bodies, statements, variables
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.connectives import Claim, all_of, implies
from cuq_lsp.prove.asynchronous.counts import closed_forms
from cuq_lsp.prove.asynchronous.slots import Fields
from cuq_lsp.prove.asynchronous.streams import Acting
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import Formulas, Renaming
from cuq_lsp.prove.phases.generator import Description, Generator, InvariantClaim, LoopHint, before, now
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key, register_key, term_of
from cuq_lsp.prove.phases.views import beforehand


@dataclass(frozen=True)
class Stamping:
    stamps: Mapping[int, tuple[Expr, ...]]  # by site, all of one length
    components: range
    restarts: Mapping[int, frozenset[int]]  # streams, with their sites
    keys: frozenset[Key]
    hints: Mapping[int, LoopHint]

    def before(self, one: Fields, other: Fields, first: Description, second: Description) -> Claim:
        """What holds if the first comes before the second in one thread."""
        earlier, later = (self._terms(one.formulas, step) for step in (first, second))
        if not earlier or not later:
            return True
        alike = all_of(one.counted(stream).eq(other.counted(stream)) for stream in self.restarts)
        return implies(alike, _sorts_before([*map(one.localised, earlier)], [*map(other.localised, later)]))

    def claims(self, context: ProofContext) -> Iterator[InvariantClaim]:
        formulas = context.formulas
        generator = Generator(formulas, context.budget, self.hints, partial(self._update, formulas))
        described = generator.describe(context.kernel.body, self.keys)
        yield from described.claims
        for step in described.steps:
            if isinstance(step.statement, s.MemoryStmt) and self._of(step.statement):
                latest = [step.earlier[ghost_key(ghost)] for ghost in self.components]
                terms = self._terms(formulas, step)
                yield InvariantClaim(
                    step.statement.site, None, _sorts_before(latest, terms) if terms else None, step.later
                )

    def _terms(self, formulas: Formulas, step: Description) -> list[Term]:
        terms = [term_of(step.earlier, formulas.of(each)) for each in self._of(step.statement) or ()]
        return [each for each in terms if each] if all(terms) else []

    def _of(self, statement: Acting) -> tuple[Expr, ...] | None:
        return self.stamps.get(statement.site) if isinstance(statement, s.MemoryStmt) else None

    def _update(self, formulas: Formulas, statement: Acting) -> dict[int, Term]:
        if _restarts(self.restarts, statement):
            return dict.fromkeys(self.components, formulas.false)
        return {ghost: beforehand(formulas, each) for ghost, each in enumerate(self._of(statement) or (), 1)}


def infer_stamping(
    context: ProofContext,
    sites: Container[int],
    restarts: Mapping[int, frozenset[int]],
    hints: Mapping[int, LoopHint],
    followed: frozenset[Key],
) -> Stamping:
    """`hints` and `followed` are those of the registers."""
    formulas, places = context.formulas, count(1)
    stamps: dict[int, tuple[Expr, ...]] = {}
    heads: dict[int, tuple[Expr, ...]] = {}

    def visit(body: s.Body, prefix: tuple[Expr, ...]) -> None:
        for stmt in body:
            if isinstance(stmt, s.MemoryStmt) and stmt.site in sites:
                stamps[stmt.site] = (*prefix, Const(next(places)))
            elif not isinstance(stmt, s.Loop):
                for inner in bodies(stmt):
                    visit(inner, prefix)
            elif any(_restarts(restarts, each) for each in statements(stmt.body)):
                visit(stmt.body, heads.setdefault(stmt.site, ()))
            elif counter := _counter(formulas, hints[stmt.site]):
                head, earlier = (*prefix, Const(next(places)), counter), len(stamps)
                visit(stmt.body, head)
                if len(stamps) > earlier:
                    heads[stmt.site] = head
            # A counter that has already moved on stands for the trip before.
            moved = assigned((stmt,))
            prefix = tuple(
                Binary(Op.SUB, each, Const(1)) if moved & variables(each) else each for each in prefix
            )

    visit(context.kernel.body, ())
    components = range(1, 1 + max(map(len, stamps.values()), default=0))
    ghosts = frozenset(map(ghost_key, components))
    latest = [now(formulas, ghost_key(ghost)) for ghost in components]
    at_head = Renaming(lambda u: now(formulas, register_key(u.head.index)) if isinstance(u.head, Var) else u)
    own_hints = {site: LoopHint(hint.changing) for site, hint in hints.items()}
    for site, head in heads.items() if stamps else ():
        if head:
            grown = _sorts_before(latest[: len(head)], [at_head(formulas.of(each)) for each in head])
        else:
            grown = latest[0].eq(0) | latest[0].eq(before(formulas, ghost_key(1)))
        own_hints[site] = LoopHint(hints[site].changing | ghosts, (grown,))
    padded = {site: stamp + (ZERO,) * (len(components) - len(stamp)) for site, stamp in stamps.items()}
    return Stamping(padded, components, restarts, followed | ghosts if stamps else frozenset(), own_hints)


def _restarts(restarts: Mapping[int, frozenset[int]], statement: Acting) -> bool:
    return isinstance(statement, s.Operate) and any(statement.site in sites for sites in restarts.values())


def _counter(formulas: Formulas, hint: LoopHint) -> Expr | None:
    """A register that each trip moves the same way, negated if that is down."""
    for key, value in closed_forms(formulas, hint).items():
        expr = formulas.expression(value)
        first, second, third = (evaluate(expr, partial(_in_trip, number)) for number in range(3))
        if third - second == second - first != 0:
            return Var(key // 2) if first < second else Binary(Op.SUB, ZERO, Var(key // 2))
    return None


def _in_trip(number: int, leaf: Leaf) -> int:
    return number if leaf == Var(1) else 1


def _sorts_before(one: Sequence[Term], other: Sequence[Term]) -> Term:
    last = one[-1] < other[-1]
    for a, b in zip(one[-2::-1], other[-2::-1], strict=True):
        last = (a < b) | (a.eq(b) & last)
    return last
