"""Runs the search and the provers on one lowered kernel. Every answer is cached by that kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cuq_lsp.assume.partner import ThroughFlag
from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.races.dead_code import racing_if_reached
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.find import Located, explain, locate
from cuq_lsp.search.machine.program import prepared
from cuq_lsp.search.outcome import Effort, Explored, Found, Hint, Ignore, Inconclusive, Outcome

_SECONDS_FOR_A_THOROUGH_SEARCH = 0.8  # of a protocol, roughly


@dataclass(frozen=True)
class Safe:
    """The solver found the kernel safe, and `example` is a launch in which it really runs."""

    certificate: Certificate | None  # None if there is no evidence that Coq could check
    example: Launch
    hypotheses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bounded:
    bound: str
    unproved: NoProof | None = None


Decision = Found | Safe | Bounded | Inconclusive


@dataclass(frozen=True)
class Question:
    kernel: Kernel
    ignore: Ignore = field(default_factory=Ignore)
    counts: ThroughFlag | None = None

    @property
    def is_whole(self) -> bool:
        """Whether every violation counts, so that a proof would answer it."""
        return self.counts is None and self.ignore == Ignore()

    @property
    def key(self) -> object:
        return self.kernel, sorted(self.ignore.sites), sorted(self.ignore.pairs), self.counts


class Decider:
    def __init__(self, cache: ResultCache) -> None:
        self._cache = cache

    def decide(self, question: Question, budget: Budget) -> Decision:
        answer = self.settle(question, budget)
        return self.explain(question, answer, budget) if isinstance(answer, Located) else answer

    def settle(self, question: Question, budget: Budget) -> Located | Safe | Bounded | Inconclusive:
        """Most bugs fall to a quick search and most correct kernels to the prover, so those go first."""
        quick = self.locate(question, budget)
        return quick if isinstance(quick, Located) else self._settled(question, budget)

    def screen(
        self, question: Question, budget: Budget, hint: Hint
    ) -> Located | Safe | Bounded | Inconclusive:
        """For a kernel that had a violation, and so no proof to lose: a search will do if quicker."""
        quick = self.locate(question, budget, (hint,))
        if isinstance(quick, Located):
            return quick
        if question.is_whole and self._is_slow_protocol(question.kernel, budget):
            outcome = _locate(question, budget, Effort.THOROUGH, (hint,))
            if isinstance(outcome, Located):
                return outcome
            if isinstance(outcome, Explored) and not outcome.unreached:
                return Bounded(outcome.bound)
        return self._settled(question, budget)

    def proof(self, kernel: Kernel, budget: Budget) -> Certificate | SolverOnly | NoProof:
        return self._cache.remember(("proof", kernel), lambda: prove(kernel, budget))

    def known_failure(self, kernel: Kernel) -> NoProof | None:
        """Of an attempt at a proof that has been made already."""
        attempt = self._cache.recall(("proof", kernel))
        return attempt if isinstance(attempt, NoProof) else None

    def proves(self, kernel: Kernel, budget: Budget) -> bool:
        """On the solver's word alone."""
        return not isinstance(self.proof(kernel, budget), NoProof)

    def quick_search(self, question: Question, budget: Budget, hints: tuple[Hint, ...] = ()) -> Outcome:
        answer = self.locate(question, budget, hints)
        return self.explain(question, answer, budget) if isinstance(answer, Located) else answer

    def locate(
        self, question: Question, budget: Budget, hints: tuple[Hint, ...] = ()
    ) -> Located | Explored | Inconclusive:
        """By a quick search."""
        return self._cache.remember(
            ("locate", question.key, hints), lambda: _locate(question, budget, Effort.QUICK, hints)
        )

    def explain(self, question: Question, located: Located, budget: Budget) -> Found | Inconclusive:
        return self._cache.remember(
            ("explain", question.key, located),
            lambda: explain(question.kernel, budget, located, question.ignore, question.counts),
        )

    def _is_slow_protocol(self, kernel: Kernel, budget: Budget) -> bool:
        """Only of a protocol is the search sure to be short."""
        if not prepared(kernel).facts.has_schedules:
            return False
        load_prover(budget)
        try:
            self.proof(kernel, Budget(_SECONDS_FOR_A_THOROUGH_SEARCH, budget.cancelled))
        except OutOfTime:
            return True
        return False

    def _settled(self, question: Question, budget: Budget) -> Located | Safe | Bounded | Inconclusive:
        return self._cache.remember(("settle", question.key), lambda: self._settle(question, budget))

    def _settle(self, question: Question, budget: Budget) -> Located | Safe | Bounded | Inconclusive:
        kernel = question.kernel
        if gaps := unsupported(kernel.body):
            return Inconclusive("", gaps[0].site)
        proof = self.proof(kernel, budget) if question.is_whole else None
        if isinstance(proof, Certificate | SolverOnly):
            return _safe(kernel, proof, budget)
        outcome = _locate(question, budget, Effort.THOROUGH, proof.hints if proof else ())
        if not isinstance(outcome, Explored):
            return outcome
        if outcome.unreached and not self.proves(racing_if_reached(kernel, outcome.unreached), budget):
            return Inconclusive(_never_ran(len(outcome.unreached)), outcome.unreached[0])
        return Bounded(outcome.bound, proof)


def prove(kernel: Kernel, budget: Budget) -> Certificate | SolverOnly | NoProof:
    return load_prover(budget)(kernel, budget)


def load_prover(budget: Budget) -> Callable[[Kernel, Budget], Certificate | SolverOnly | NoProof]:
    """Importing it takes a sixth of the time of a check whose results are all cached."""
    with budget.off_the_clock():
        from cuq_lsp.prove import prover

    return prover.prove


def _never_ran(accesses: int) -> str:
    which = "an access" if accesses == 1 else f"{accesses} accesses"
    return f"{which} that may be reachable ran in no launch that was tried"


def _locate(
    question: Question, budget: Budget, effort: Effort, hints: tuple[Hint, ...]
) -> Located | Explored | Inconclusive:
    return locate(question.kernel, budget, hints, effort, question.ignore, question.counts)


def _safe(kernel: Kernel, proof: Certificate | SolverOnly, budget: Budget) -> Safe | Inconclusive:
    example = example_launch(kernel, budget)
    if isinstance(example, Inconclusive):
        return example
    hypotheses = proof.hypotheses if isinstance(proof, Certificate) else ()
    return Safe(None if isinstance(proof, SolverOnly) else proof, example.launch, hypotheses)
