"""What the steps of one proof attempt share: the terms, the solver, and the goals of an outline."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Collective
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.families import family_goals
from cuq_lsp.prove.phases.formulas import Formulas, negation
from cuq_lsp.prove.phases.generator import Generator, SymbolicResult
from cuq_lsp.prove.phases.obligations import Goal, Obligations, claim_goal
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.regions import Owner, region_goals
from cuq_lsp.prove.phases.relevance import Relevance
from cuq_lsp.prove.phases.solver import GoalSolver
from cuq_lsp.prove.phases.uniform_loads import uniformity_goals
from cuq_lsp.prove.phases.views import Outline, Plan, View


class ProofContext:
    def __init__(self, kernel: Kernel, budget: Budget, watched: Mapping[int, Expr] | None = None) -> None:
        self.kernel, self.budget, self._watched = kernel, budget, watched
        self.formulas = Formulas()
        self.pairs = Pairs(kernel, self.formulas)
        self.solver = GoalSolver(self.pairs, budget)
        self._described: dict[View, SymbolicResult] = {}

    def about(self, kernel: Kernel, watched: Mapping[int, Expr]) -> "ProofContext":
        """With the same terms and solver, for another body under the same assumptions."""
        other = ProofContext(kernel, self.budget, watched)
        other.formulas, other.pairs, other.solver = self.formulas, self.pairs, self.solver
        return other

    @cached_property
    def relevance(self) -> Relevance:
        return Relevance(self.kernel, self.budget, self._watched)

    def goals(self, outline: Outline) -> Iterator[Goal]:
        """`safety_goals` of `coq/Proof/Sound.v`, with nothing deferred."""
        steps = self.describe(outline.across_blocks).steps
        yield from family_goals(self.pairs, outline.families, steps)
        yield from self.thread_goals(outline.across_blocks)
        yield from region_goals(self.pairs, Owner.THREAD, outline.thread_regions, steps)
        yield from region_goals(self.pairs, Owner.BLOCK, outline.block_regions, steps)
        across = self.obligations(outline.across_blocks, self.pairs.in_two_blocks, outline)
        yield from across.across_blocks(outline.block_regions)
        for view, obligations in self._cases(outline.ordering, outline):
            yield from self.thread_goals(view)
            yield from obligations.membership(lambda collective: collective is Collective.SYNC)
            yield from obligations.agreement()
            yield from obligations.returns()
            yield from obligations.within_block()
        yield from self.convergence_goals(outline.converging)

    def convergence_goals(self, plan: Plan) -> Iterator[Goal]:
        for view, obligations in self._cases(plan):
            yield from self.thread_goals(view)
            yield from obligations.membership(lambda _: True)
            yield from obligations.agreement()
            yield from obligations.desertions()
        alone = self.obligations(plan.views[0], ())
        yield from alone.own_lanes()
        yield from alone.full_warps()

    def describe(self, view: View) -> SymbolicResult:
        if view not in self._described:
            generator = Generator(
                self.formulas, self.budget, view.hints, partial(view.update, self.kernel, self.formulas)
            )
            self._described[view] = generator.describe(self.kernel.body, view.followed)
        return self._described[view]

    def obligations(
        self, view: View, placing: tuple[Term, ...], outline: Outline | None = None
    ) -> Obligations:
        setting = (*placing, *self.pairs.two_threads)
        steps = self.describe(view).steps
        return Obligations(self.kernel, self.pairs, view, steps, setting, self.budget, outline)

    def placing(self, classes: tuple[Term, ...], level: int) -> tuple[Term, ...]:
        """Two threads of a block that are alike in the first `level` classes, and not in the next."""
        alike = [self.pairs.alike(each) for each in classes]
        return (*alike[:level], *map(negation, alike[level : level + 1]), *self.pairs.in_one_block)

    def _cases(self, plan: Plan, outline: Outline | None = None) -> Iterator[tuple[View, Obligations]]:
        for level, view in enumerate(plan.views):
            yield view, self.obligations(view, self.placing(plan.classes, level), outline)

    def thread_goals(self, view: View) -> Iterator[Goal]:
        yield from (claim_goal(claim, self.pairs) for claim in self.describe(view).claims)
        yield from uniformity_goals(self.pairs, view, self.describe(view).steps)
