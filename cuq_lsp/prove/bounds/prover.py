"""Proves a kernel's claims, for each version of it that differs only in what is assumed or asserted."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.data import Node, node
from cuq_lsp.coq.terms import expression
from cuq_lsp.kernel.expr import ZERO, Expr, Param, Var
from cuq_lsp.kernel.layout import Layout
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Assert, Assume, Because, MemoryStmt, Stmt
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.prove.arith.decide import Arithmetic, Valid
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.bounds.claims import Claim, claims
from cuq_lsp.prove.phases.certificate import view_data
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation, unknowns_in
from cuq_lsp.prove.phases.generator import Description, Generator
from cuq_lsp.prove.phases.invariants import infer_invariants
from cuq_lsp.prove.phases.obligations import Goal, claim_goal
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.refutation import Narrowing, by_core, kept_by
from cuq_lsp.prove.phases.symbolic_state import register_key
from cuq_lsp.prove.phases.views import View

_WIDE_WRAPS = (WrapTo(64, False), WrapTo(64, True))  # which only the size of the buffer rules out
_RECENT_ASSERTIONS = 4


@dataclass(frozen=True)
class Goals:
    """Coq lists those about invariants first."""

    invariants: list[Goal]
    claims: list[Claim]
    steps: list[Description]


class BoundsProver:
    def __init__(self, kernel: Kernel, layout: Layout, budget: Budget) -> None:
        self.context, self._layout = ProofContext(kernel, budget, dict(_watched(kernel))), layout
        followed = frozenset(map(register_key, self.context.relevance.followed))
        self._view = View(followed, infer_invariants(self.context))
        lengths = (each.length for each in layout.values() if isinstance(each.length, Param))
        self.lengths = frozenset(map(self.context.formulas.make, lengths))
        self._arithmetic, self._sign_law = Arithmetic(budget), cache(self._prove_sign_law)
        self._wraps_widely = cache(lambda term: any(part.head in _WIDE_WRAPS for part in term.subterms()))
        self._asserted: set[Term] = set()
        # By what was supposed, the hypotheses that have refuted it: more assumptions spoil no refutation.
        self._refuted: dict[tuple[Term, ...], list[tuple[tuple[Term, ...], Node]]] = {}

    @property
    def view(self) -> Node:
        return view_data(self.context, self._view)

    def goals(self, kernel: Kernel) -> Goals:
        formulas = self.context.formulas
        pairs = Pairs(kernel, formulas)
        generator = Generator(formulas, self.context.budget, self._view.hints)
        result = generator.describe(kernel.body, self._view.followed)
        invariants = [claim_goal(claim, pairs) for claim in result.claims]
        owed = list(claims(pairs, self._layout, result.steps))
        self._asserted.update(claim.holds for claim in owed if isinstance(claim.stmt, Assert))
        return Goals(invariants, owed, result.steps)

    @cached_property
    def panics_on_lengths(self) -> set[Term]:
        """What range indexing and `assert!` demand of a length. These are preconditions, not guards."""

        def asserted(stmt: Stmt) -> tuple[Stmt]:
            if type(stmt) is Assume and stmt.because is Because.PANIC:
                return (Assert(stmt.site, stmt.condition, stmt.because, ZERO),)
            return (stmt,)

        kernel = self.context.kernel
        body = rewrite(kernel.body, asserted)
        found = self.goals(replace(kernel, body=body)).claims if body != kernel.body else []
        return {
            each.holds
            for each in found
            if isinstance(each.stmt, Assert) and each.holds.unknowns & self.lengths
        }

    def refute(
        self,
        goal: Goal,
        lemmas: Sequence[Expr] = (),
        products: Sequence[tuple[Term, Term]] = (),
        quickly: bool = False,
    ) -> Node | None:
        """First shows the lemmas, which alone may draw on other buffers' lengths, and the products' signs."""
        if lemmas:
            shown, lemmas = self.context.formulas.of(lemmas[0]), lemmas[1:]
            denied = replace(goal, supposed=(negation(shown),), facts=goal.hypotheses, setting=())
            why = self._refute(denied, (), quickly=False, without=goal.supposed)
        elif products:
            (shown, why), products = self._sign_law(*products[0]), products[1:]
        else:
            return self._refute(goal, self.setting(goal), quickly)
        rest = why and self.refute(replace(goal, supposed=(shown, *goal.supposed)), lemmas, products)
        claim = expression(self.context.formulas.expression(shown))
        return why and rest and node("Refutation.Showing", claim, why, rest)

    def implies(self, goal: Goal, given: Iterable[Expr], conditions: Sequence[Expr]) -> bool:
        """Whether they follow in a launch whose sizes are not 0, as where an access runs. A quick guess."""
        of = self.context.formulas.of
        known, wanted = [*map(of, given)], [*map(of, conditions)]
        sizes = sorted(unknowns_in([*known, *wanted]), key=hash)
        facts = [*known, *(self.context.formulas.true <= size for size in sizes), *goal.setting]
        return all(self.context.solver.implied(facts, (), wanted, lean=False))

    def setting(self, goal: Goal) -> list[Term]:
        """Without what is assumed of other buffers' lengths."""
        wanted = unknowns_in((*goal.supposed, *goal.facts)) & self.lengths
        stmt = goal.steps and goal.steps[0].statement
        if isinstance(stmt, MemoryStmt) and any(map(self._wraps_widely, (*goal.supposed, *goal.facts))):
            wanted |= {self.context.formulas.of(self._layout[stmt.access.buffer].length)}
        linked = unknowns_in(fact for fact in goal.setting if not wanted.isdisjoint(fact.unknowns))
        return [fact for fact in goal.setting if fact.unknowns & self.lengths <= linked]

    def _prove_sign_law(self, a: Term, b: Term) -> tuple[Term, Node | None]:
        formulas, zero = self.context.formulas, self.context.formulas.false
        law = (a < zero) | ((b < zero) | (zero <= a * b))
        denial, *factors = formulas.expressions((negation(law), a, b))
        found = self._arithmetic.refute_by_scaling([denial], *factors)
        return law, by_core(found) if isinstance(found, Valid) else None

    def _refute(
        self, goal: Goal, setting: Sequence[Term], quickly: bool, without: Container[Term] = ()
    ) -> Node | None:
        self.context.budget.check()
        for kept, evidence in self._refuted.get(goal.supposed, ()):
            if (narrowing := Narrowing.of(goal.hypotheses, kept)).kept == kept:
                return narrowing.then(evidence)
        if not unknowns_in(goal.supposed) and (found := self._by(goal, set(), (), quickly=True)):
            return found
        facts = {fact for fact in goal.facts if fact not in without}
        older = [fact for fact in goal.facts if fact in self._asserted][_RECENT_ASSERTIONS:]
        # Each assertion is a fact from there on, so a long kernel's goals would grow with its length.
        if len(older) > _RECENT_ASSERTIONS and (
            found := self._by(goal, facts.difference(older), setting, quickly)
        ):
            return found
        return self._by(goal, facts, setting, quickly)

    def _by(self, goal: Goal, facts: set[Term], setting: Sequence[Term], quickly: bool) -> Node | None:
        supposed = set(goal.supposed)
        narrowing = Narrowing.of(goal.hypotheses, [*supposed, *facts, *setting])
        kept = narrowing.kept
        guards = len([each for each in kept if each in supposed])
        known = guards + len([each for each in kept if each in facts and each not in supposed])
        part = replace(goal, supposed=kept[:guards], facts=kept[guards:known], setting=kept[known:])
        solver = self.context.solver
        found = solver.refute_quickly(part) if quickly else solver.refute_without_model(part)
        if not (found or quickly) and _only_bounds_show(part):
            verdict = self._arithmetic.refute(self.context.formulas.expressions(kept))
            found = by_core(verdict) if isinstance(verdict, Valid) else None
        if found:
            needed, rest = kept_by(found, kept)
            self._refuted.setdefault(goal.supposed, []).append((tuple(needed), rest))
        return found and narrowing.then(found)


def _only_bounds_show(goal: Goal) -> bool:
    """A claim about the thread's index may rest on a counter's bounds, which no slice links to it."""

    def has_variable(terms: Sequence[Term]) -> bool:
        return any(isinstance(each.head, Var) for each in unknowns_in(terms))

    return has_variable(goal.facts) and not has_variable(goal.supposed)


def _watched(kernel: Kernel) -> Iterator[tuple[int, Expr]]:
    for stmt in statements(kernel.body):
        if isinstance(stmt, Assert):
            yield stmt.site, stmt.condition
        elif isinstance(stmt, MemoryStmt):
            yield stmt.site, stmt.access.offset
