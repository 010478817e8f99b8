"""Deciding whether conditions over the integers can all hold.

A goal is a list of conditions that should be contradictory. Registers, arguments and indices are all
unknowns of any size. z3 works on a linear abstraction that lemmas refine; a small prover of our own then
redoes the few formulas that mattered, in steps that Coq can follow.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel.evaluate import Leaf, evaluate
from cuq_lsp.kernel.expr import Expr, Param, Special, Var
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.prove.arith import atoms, evidence, tableau
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.abstraction import Abstraction, Guess
from cuq_lsp.prove.arith.definitions import Definitions
from cuq_lsp.prove.arith.formula import Algebra, Disj, Formula
from cuq_lsp.prove.arith.lemmas import Lemma, between, meaning, scale
from cuq_lsp.prove.arith.linear import LinearSolver, Series
from cuq_lsp.prove.arith.omega import TooHard
from cuq_lsp.prove.arith.products import Products
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.smt.session import Answer

_ROUNDS = 40
_MODEL_ROUNDS = 5
_MOST_LEMMAS = 300
_MOST_SEARCH_STEPS = 1_000_000
_MOST_QUICK_STEPS = 100_000  # five times what any guess that holds has taken
_FEW_SPLITS = 8
_FEW_CHOICES = 5
_QUICK_WIDENINGS = 1
_WIDENINGS = 14
_FEW_MONOMIALS = 24
_MOST_MONOMIALS = 400
_SMALL_VALUES = (4, 64, 4096)


@dataclass(frozen=True)
class Valid:
    """Evidence for the goal that has only the conditions at these positions."""

    positions: tuple[int, ...]
    evidence: Node  # of `coq/Arith/Evidence.v`


@dataclass(frozen=True)
class Model:
    """Values, small where possible, under which every condition holds."""

    values: Mapping[Leaf, int]


@dataclass(frozen=True)
class Undecided:
    reason: str
    solver_refutes: bool = False  # z3 found the goal contradictory, but there is no evidence for Coq


class Arithmetic:
    """Use one for all the goals of a kernel: it remembers the terms that they share."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._algebra = Algebra()
        self._series = Series()
        self._arguments: dict[Term, list[evidence.Argument]] = {}  # by the newest of their premises

    def decide(self, goal: Sequence[Expr]) -> Valid | Model | Undecided:
        if known := self._known(goal):
            return known
        problem = self._problem(goal, wants_core=True)
        return self._refutation(goal, problem) or problem.counterexample(goal)

    def refute(self, goal: Sequence[Expr]) -> Valid | Undecided | None:
        """As `decide`, but spends nothing on a model."""
        return self._known(goal) or self._refutation(goal, self._problem(goal, wants_core=True))

    def refute_by_scaling(self, goal: Sequence[Expr], a: Expr, b: Expr) -> Valid | Undecided | None:
        """For a goal about the sign of `a * b`. A search is slow to find the factors if they are long."""
        problem = self._problem(goal, wants_core=True)
        problem.learn(Lemma(scale, (self._algebra.terms.of(a), self._algebra.terms.of(b))))
        return self._refutation(goal, problem)

    @property
    def steps(self) -> int:
        """A count of the solver's work, the same on every machine. Only its growth over one goal tells."""
        return self._series.session.steps()

    def core(self, goal: Sequence[Expr], widens: bool = False) -> Valid | None:
        """For searches, in which many goals fail and nobody asks why."""
        limits = (_WIDENINGS, None) if widens else (0, _MOST_SEARCH_STEPS)
        verdict = self._known(goal) or self._refutation(goal, self._problem(goal, wants_core=True), *limits)
        return verdict if isinstance(verdict, Valid) else None

    def is_contradictory(self, goal: Sequence[Expr]) -> bool:
        """Quicker than `decide`, and gives up sooner."""
        return self._problem(goal, wants_core=False).brief_search() is Answer.UNSAT

    def implied(self, hypotheses: Sequence[Expr], claims: Sequence[Expr]) -> list[bool]:
        """For each claim, whether it contradicts the hypotheses for it to be false."""
        problem = self._problem(hypotheses, wants_core=False)
        denials = [problem.denial(claim) for claim in claims]
        verdicts: dict[Formula, bool] = {}
        for denial in denials:
            if denial not in verdicts:
                outcome = problem.brief_search(denial)
                verdicts[denial] = outcome is Answer.UNSAT
                if isinstance(outcome, Guess):
                    verdicts |= {d: False for d in denials if d not in verdicts and d.holds(outcome.values)}
        return [verdicts[denial] for denial in denials]

    def _conditions(self, goal: Sequence[Expr]) -> list[Term]:
        return [part for expr in goal for part in self._algebra.terms.of(expr).conjuncts()]

    def _known(self, goal: Sequence[Expr]) -> Valid | None:
        """Few conditions matter to a goal, and many goals of a kernel have the same few."""
        present = frozenset(self._conditions(goal))
        likely = (each for term in present for each in self._arguments.get(term, ()))
        return next((self._valid(goal, each) for each in likely if each.premises <= present), None)

    def _valid(self, goal: Sequence[Expr], argument: evidence.Argument) -> Valid:
        parts = [self._algebra.terms.of(expr).conjuncts() for expr in goal]
        owners = {part: at for at in reversed(range(len(goal))) for part in parts[at]}
        kept = sorted({owners[premise] for premise in argument.premises})
        return Valid(tuple(kept), argument.data([part for at in kept for part in parts[at]]))

    def _refutation(
        self, goal: Sequence[Expr], problem: "_Problem", widenings: int = _WIDENINGS, steps: int | None = None
    ) -> Valid | Undecided | None:
        answer = problem.search((), widenings, steps=steps)
        # z3 may branch without end on a small goal about divisibility, which elimination settles at once.
        is_refuted = answer is Answer.UNSAT
        if not (is_refuted or (answer is Answer.UNKNOWN and steps is None and problem.is_small)):
            return None
        try:
            argument = problem.argument(by_core=is_refuted)
        except TooHard:
            return Undecided("the proof has too many cases", solver_refutes=True) if is_refuted else None
        self._arguments.setdefault(max(argument.premises, key=hash), []).append(argument)
        return self._valid(goal, argument)

    def _problem(self, goal: Sequence[Expr], wants_core: bool) -> "_Problem":
        return _Problem(
            Definitions(self._conditions(goal), self._budget),
            Abstraction(self._algebra, LinearSolver(self._series), wants_core),
            self._budget,
        )


class _Problem:
    def __init__(self, definitions: Definitions, abstraction: Abstraction, budget: Budget) -> None:
        self._definitions, self._abstraction, self._budget = definitions, abstraction, budget
        self._algebra, self._solver = abstraction.algebra, abstraction.solver
        self._products, self._wants_model = Products(abstraction), False
        for position, condition in definitions.remaining().items():
            budget.check()
            abstraction.assume(condition, position)

    def learn(self, lemma: Lemma) -> None:
        self._abstraction.try_lemmas([lemma])

    def denial(self, claim: Expr) -> Formula:
        formula = self._abstraction.mention(self._definitions.expand(self._algebra.terms.of(claim)), False)
        self._solver.offer(formula)
        return formula

    def brief_search(self, *also: Formula) -> Answer | Guess:
        return self.search(also, _QUICK_WIDENINGS, steps=_MOST_QUICK_STEPS)

    def search(
        self, also: Sequence[Formula], widenings: int, rounds: int = _ROUNDS, steps: int | None = None
    ) -> Answer | Guess:
        """A guess violates no lemma that we know to try, but need not be a model."""
        last_step = steps and self._solver.steps() + steps
        for _ in range(rounds):
            self._budget.check()
            if last_step and self._solver.steps() > last_step:
                break
            answer = self._solver.check([*self._abstraction.assumed(), *also])
            if answer is not Answer.SAT:
                return answer
            guess = Guess(self._abstraction)
            if self._abstraction.guessed > _MOST_LEMMAS:
                return guess
            if not self._refine(guess):
                widenings -= 1
                if widenings < 0 or not self._widen(guess):
                    return guess
        return Answer.UNKNOWN

    @property
    def is_small(self) -> bool:
        return self._abstraction.guessed == 0 and len(self._abstraction.monomials) <= _FEW_MONOMIALS

    def argument(self, by_core: bool) -> evidence.Argument:
        formulas = self._small_core() if by_core else self._abstraction.assumed()
        core = {formula: self._abstraction.sources[formula] for formula in formulas}
        core |= {formula: lemma for formula, lemma in self._shortcuts(core) if formula not in core}
        proof = tableau.refute(core, self._algebra, self._budget)
        return evidence.assemble(proof, core, self._definitions, self._algebra)

    def counterexample(self, goal: Sequence[Expr]) -> Model | Undecided:
        """Multiplies exactly, which z3 can afford once the unknowns are small."""
        self._wants_model = True
        for product in self._abstraction.products():
            self._solver.require_product(product)
        for limit in (*_SMALL_VALUES, None):
            outcome = self.search(self._bounds(limit) if limit else (), _QUICK_WIDENINGS, _MODEL_ROUNDS)
            if isinstance(outcome, Guess) and (model := self._model(goal, outcome)):
                return model
            if outcome is not Answer.UNSAT and limit != _SMALL_VALUES[0]:
                break
        return Undecided("the arithmetic is too hard", solver_refutes=outcome is Answer.UNSAT)

    def _small_core(self) -> list[Formula]:
        """z3's cores have slack, and each needless case split can double the evidence."""
        core = self._solver.core()
        splits = [formula for formula in core if any(isinstance(fact, Disj) for fact in formula.facts)]
        last_step = self._solver.steps() + _MOST_SEARCH_STEPS
        for doubtful in reversed(splits if len(splits) > _FEW_SPLITS else ()):
            self._budget.check()
            if self._solver.steps() > last_step:
                break
            if doubtful in core and self._solver.check(f for f in core if f is not doubtful) is Answer.UNSAT:
                core = self._solver.core()
        return core

    def _shortcuts(self, core: Mapping[Formula, int | Lemma]) -> Iterator[tuple[Formula, Lemma]]:
        """Bounds on choices. Without them, a count that grows under each of n branches takes 2^n cases."""
        defined = (
            each.operands[0] for each in core.values() if isinstance(each, Lemma) and each.rule is meaning
        )
        choices = [atom for atom in defined if atom.head is SELECT]
        for lemma in (Lemma(between, (atom,)) for atom in choices if len(choices) > _FEW_CHOICES):
            yield self._algebra.formula(lemma.statement(), True), lemma

    def _refine(self, guess: Guess) -> bool:
        wanted = [
            *atoms.general_lemmas(self._abstraction, guess, self._wants_model),
            *self._products.comparisons(guess),
        ]
        return any(map(self._abstraction.try_lemmas, (wanted, atoms.length_lemmas(self._abstraction))))

    def _widen(self, guess: Guess) -> bool:
        if len(self._abstraction.monomials) > _MOST_MONOMIALS:
            return False
        wanted = [*atoms.value_lemmas(self._abstraction, guess), *self._products.substitutions(guess)]
        return self._abstraction.try_lemmas(wanted)

    def _bounds(self, limit: int) -> list[Formula]:
        unknowns = [poly.single((atom.number,)) for atom in self._abstraction.atoms if atom.is_unknown]
        bounds: list[Formula] = [
            self._algebra.below(-limit, poly.scale(unknown, sign), poly.ZERO)
            for unknown in unknowns
            for sign in (1, -1)
        ]
        for bound in bounds:
            self._solver.offer(bound)
        return bounds

    def _model(self, goal: Sequence[Expr], guess: Guess) -> Model | None:
        leaves = (
            part for expr in goal for part in subexpressions(expr) if isinstance(part, Var | Param | Special)
        )
        # A definition that nothing else mentions has atoms of which the guess knows nothing.
        terms = self._algebra.terms
        defined = {leaf: terms.expression(self._definitions.expand(terms.make(leaf))) for leaf in leaves}
        values = {leaf: evaluate(its, lambda free: guess(terms.make(free))) for leaf, its in defined.items()}
        return Model(values) if all(evaluate(expr, values.__getitem__) for expr in goal) else None
