"""Has Coq check witnesses and certificates in the background, and caches the outcomes."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Outcome, Unavailable
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.search.witness import Witness


class CoqClient:
    """Coq is driven from a thread of its own, so that it works while fixes are being checked."""

    def __init__(self, program: str | None, cache: ResultCache, progress: Callable[[str], None]) -> None:
        self._program = program
        self._cache = cache
        self._checker = CoqChecker(program, progress)
        self._thread = ThreadPoolExecutor(1, "coq")
        self._identity: str | None = None
        self._closing = False

    def warm_up(self) -> None:
        self._thread.submit(self._checker.warm_up, Budget(cancelled=lambda: self._closing))

    def confirm(self, kernel: Kernel, witness: Witness, budget: Budget) -> Future[Outcome]:
        return self._ask((kernel, witness), lambda: self._checker.confirm(kernel, witness, budget))

    def check(
        self, kernel: Kernel, certificate: Certificate, example: Launch, budget: Budget
    ) -> Future[Outcome]:
        return self._ask(
            (kernel, certificate), lambda: self._checker.check(kernel, certificate, example, budget)
        )

    def load(self, script: Script, budget: Budget) -> Future[Outcome]:
        return self._ask(script, lambda: self._checker.load(script, budget))

    def close(self) -> None:
        self._closing = True
        self._thread.shutdown(cancel_futures=True)
        self._checker.close()

    def _ask(self, question: object, ask: Callable[[], Outcome]) -> Future[Outcome]:
        answered: Future[Outcome] = Future()
        try:
            self._identity = self._identity or find_coq(self._program).identity
        except CoqUnavailable as error:
            answered.set_result(Unavailable(str(error)))
            return answered
        key = "coq", self._identity, question
        known = self._cache.recall(key)
        if known is None:
            return self._thread.submit(self._answer, key, ask)
        answered.set_result(known)
        return answered

    def _answer(self, key: object, ask: Callable[[], Outcome]) -> Outcome:
        outcome = ask()
        if not isinstance(outcome, Unavailable):
            self._cache.store(key, outcome)
        return outcome
