"""Has Coq check witnesses and certificates in the background, and caches the outcomes."""

import contextlib
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, ThreadPoolExecutor, wait

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.text import digest
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Outcome, Unavailable
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.coq.theorems import Script

STILL_BUILDING = "Coq is building its theory, which happens once; results are confirmed when it is ready"

_POLL_SECONDS = 0.05


class _UnlessBuilding(Future[Outcome]):
    """Stops waiting for an answer as soon as the theory has to be built first."""

    def __init__(self, answer: Future[Outcome], build: Callable[[], Future[Outcome]]) -> None:
        super().__init__()
        self._answer = answer
        self._build = build

    def result(self, timeout: float | None = None) -> Outcome:
        wait([self._answer, build := self._build()], timeout, FIRST_COMPLETED)
        return self._answer.result() if self._answer.done() else build.result(0)


class CoqClient:
    """Coq is driven from a thread of its own, so that it works while fixes are being checked."""

    def __init__(self, program: str | None, cache: ResultCache, progress: Callable[[str], None]) -> None:
        self._program = program
        self._cache = cache
        self._checker = CoqChecker(program, self._on_compile)
        self._progress = progress
        self._build = Future[Outcome]()  # done while a job compiles modules
        self._thread = ThreadPoolExecutor(1, "coq")
        self._identity: str | None = None
        self._closing = False
        self.is_patient = True  # whether an answer waits for the theory to be built

    def warm_up(self) -> None:
        self._submit(lambda: self._checker.warm_up(Budget(cancelled=lambda: self._closing)))

    def wait_for_build(self, budget: Budget) -> None:
        """Unlike waiting for an answer behind it, this can be cancelled."""
        if self._build.done():
            idle = self._thread.submit(int)
            while not wait([idle], _POLL_SECONDS).done:
                budget.check()

    def close(self) -> None:
        self._closing = True
        self._thread.shutdown(cancel_futures=True)
        self._checker.close()

    def load(self, script: Script, budget: Budget) -> Future[Outcome]:
        answered: Future[Outcome] = Future()
        try:
            self._identity = self._identity or find_coq(self._program).identity
        except CoqUnavailable as error:
            answered.set_result(Unavailable(str(error)))
            return answered
        key = "coq", self._identity, script.modules, digest(script.text)
        known = self._cache.recall(key)
        if known is None:
            answer = self._submit(lambda: self._answer(key, script, budget))
            return answer if self.is_patient else _UnlessBuilding(answer, lambda: self._build)
        answered.set_result(known)
        return answered

    def _submit(self, job: Callable[[], Outcome]) -> Future[Outcome]:
        def run() -> Outcome:
            try:
                return job()
            finally:
                if self._build.done():
                    self._build = Future()

        return self._thread.submit(run)

    def _on_compile(self, doing: str) -> None:
        with contextlib.suppress(InvalidStateError):
            self._build.set_result(Unavailable(STILL_BUILDING))
        self._progress(doing)

    def _answer(self, key: object, script: Script, budget: Budget) -> Outcome:
        """An impatient check may have asked already."""
        outcome: Outcome = self._cache.recall(key) or self._checker.load(script, budget)
        if not isinstance(outcome, Unavailable):
            self._cache.store(key, outcome)
        return outcome
