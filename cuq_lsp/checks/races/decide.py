"""Runs the search and the provers on one lowered kernel. Every answer is cached by that kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cuq_lsp.assume.partner import ThroughFlag
from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.races.dead_code import racing_if_reached
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Effort, Explored, Found, Hint, Ignore, Inconclusive, Outcome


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
        """Most bugs fall to a quick search and most correct kernels to the prover, so those go first."""
        quick = self.quick_search(question, budget)
        if isinstance(quick, Found):
            return quick
        return self._cache.remember(("decide", question.key), lambda: _settle(question, budget))

    def proves(self, kernel: Kernel, budget: Budget) -> bool:
        """On the solver's word alone."""
        return self._cache.remember(
            ("proves", kernel), lambda: not isinstance(prove(kernel, budget), NoProof)
        )

    def quick_search(self, question: Question, budget: Budget, hints: tuple[Hint, ...] = ()) -> Outcome:
        return self._cache.remember(
            ("quick_search", question.key, hints), lambda: _search(question, budget, Effort.QUICK, hints)
        )


def prove(kernel: Kernel, budget: Budget) -> Certificate | SolverOnly | NoProof:
    return load_prover(budget)(kernel, budget)


def load_prover(budget: Budget) -> Callable[[Kernel, Budget], Certificate | SolverOnly | NoProof]:
    """Importing it takes a sixth of the time of a check whose results are all cached."""
    with budget.off_the_clock():
        from cuq_lsp.prove import prover

    return prover.prove


def _settle(question: Question, budget: Budget) -> Decision:
    kernel = question.kernel
    if gaps := unsupported(kernel.body):
        return Inconclusive("", gaps[0].site)
    attempt = _prove(kernel, budget) if question.is_whole else None
    if isinstance(attempt, Safe | Inconclusive):
        return attempt
    outcome = _search(question, budget, Effort.THOROUGH, attempt.hints if attempt else ())
    if not isinstance(outcome, Explored):
        return outcome
    if outcome.unreached and isinstance(prove(racing_if_reached(kernel, outcome.unreached), budget), NoProof):
        return Inconclusive(_never_ran(len(outcome.unreached)), outcome.unreached[0])
    return Bounded(outcome.bound, attempt)


def _never_ran(accesses: int) -> str:
    which = "an access" if accesses == 1 else f"{accesses} accesses"
    return f"there is no proof, and {which} that may be reachable ran in no launch that was tried"


def _search(question: Question, budget: Budget, effort: Effort, hints: tuple[Hint, ...]) -> Outcome:
    return find_violation(question.kernel, budget, hints, effort, question.ignore, question.counts)


def _prove(kernel: Kernel, budget: Budget) -> Safe | NoProof | Inconclusive:
    proof = prove(kernel, budget)
    if isinstance(proof, NoProof):
        return proof
    example = example_launch(kernel, budget)
    if isinstance(example, Inconclusive):
        return example
    hypotheses = proof.hypotheses if isinstance(proof, Certificate) else ()
    return Safe(None if isinstance(proof, SolverOnly) else proof, example.launch, hypotheses)
