"""Checks many units, in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from cuq_lsp.analysis.analyzer import Analyzer
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.report.findings import Failure, UnitReport
from cuq_lsp.rust import Unit

# Each job has a Coq process of its own, of some 400 MB.
_MOST_DEFAULT_JOBS = 4
_UNITS_WORTH_A_JOB = 3

_worker_analyzer: Analyzer


class Runner:
    def __init__(self, settings: Settings, jobs: int | None) -> None:
        self._settings = settings
        self._jobs = jobs
        self._analyzer = Analyzer(settings)

    def check(self, units: Sequence[Unit], progress: Callable[[str], None]) -> Iterator[UnitReport]:
        """One report for each unit, in their order."""
        default = min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS, len(units) // _UNITS_WORTH_A_JOB)
        jobs = min(self._jobs or default, len(units))
        if jobs > 1:
            yield from self._in_parallel(units, jobs)
        else:
            yield from (self._analyzer.check(unit, progress=progress) for unit in units)

    def close(self) -> None:
        self._analyzer.close()

    def _in_parallel(self, units: Sequence[Unit], jobs: int) -> Iterator[UnitReport]:
        done = 0
        while done < len(units):
            try:
                for report in self._pooled(units[done:], jobs):
                    done += 1
                    yield report
            except BrokenProcessPool:
                # Any of the running units may have been the cause, so the first gets a try alone.
                try:
                    yield from self._pooled(units[done : done + 1], 1)
                except BrokenProcessPool:
                    yield UnitReport(failures=(Failure(str(units[done].root), "the checking process died"),))
                done += 1

    def _pooled(self, units: Sequence[Unit], jobs: int) -> Iterator[UnitReport]:
        pool = ProcessPoolExecutor(
            jobs, multiprocessing.get_context("spawn"), _start_worker, (self._settings,)
        )
        try:
            yield from pool.map(_check_in_worker, units)
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(settings: Settings) -> None:
    global _worker_analyzer
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, daemon=True).start()
    _worker_analyzer = Analyzer(settings)


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check_in_worker(unit: Unit) -> UnitReport:
    return _worker_analyzer.check(unit)
