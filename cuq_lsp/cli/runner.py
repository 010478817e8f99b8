"""A blocking interface to the pool of worker processes, whose event loop runs on its own thread."""

import asyncio
import os
import queue
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from cuq_lsp.analysis.settings import Settings
from cuq_lsp.cli.update import News, Update
from cuq_lsp.report.findings import Failure, UnitReport
from cuq_lsp.workers import messages
from cuq_lsp.workers.pool import Pool, WorkerFault
from cuq_lsp.workers.sharing import SharedCheck

if TYPE_CHECKING:
    from cuq_lsp.rust import Unit

_T = TypeVar("_T")

# Each job has a Coq process of its own, of some 400 MB.
_MOST_DEFAULT_JOBS = 4
_UNITS_WORTH_A_JOB = 3
_KERNELS_WORTH_A_JOB = 10


_Tell = Callable[[News], None]


class Runner:
    def __init__(self, settings: Settings, jobs: int | None) -> None:
        self._jobs = jobs
        self._selection = settings.selection
        self._loop = asyncio.new_event_loop()
        self._pool = Pool(settings, jobs or _MOST_DEFAULT_JOBS, warm_up=False)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._loop.call_soon(self._pool.start)
        self._thread.start()

    def check(self, units: Sequence["Unit"], *, early: bool) -> Iterator[News]:
        """As they come. If `early`, no crate's findings wait while Coq's theory is being built."""
        news = queue.SimpleQueue[News | None]()
        checks = self._submit(self._check_all(units, early, news.put))
        checks.add_done_callback(lambda _: news.put(None))
        while (item := news.get()) is not None:
            yield item
        checks.result()

    def run(self, request: messages.Request) -> Any:
        """Raises `WorkerFault`."""
        return self._submit(self._pool.run(request, urgent=False)).result()

    def close(self) -> None:
        self._submit(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _submit(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _check_all(self, units: Sequence["Unit"], early: bool, tell: _Tell) -> None:
        most = self._jobs or min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS)
        slots = asyncio.Semaphore(self._jobs or max(min(most, len(units) // _UNITS_WORTH_A_JOB), 1))

        def workers_for(kernels: int) -> int:
            return min(most // len(units), kernels if self._jobs else kernels // _KERNELS_WORTH_A_JOB)

        await asyncio.gather(
            *(self._check(*each, early, tell, slots, workers_for) for each in enumerate(units))
        )

    async def _check(
        self,
        position: int,
        unit: "Unit",
        early: bool,
        tell: _Tell,
        slots: asyncio.Semaphore,
        workers_for: Callable[[int], int],
    ) -> None:
        latest = UnitReport()

        def hear(news: UnitReport | messages.Activity) -> None:
            nonlocal latest
            if isinstance(news, UnitReport):
                latest = news
            tell(Update(position, news, has_ended=False) if isinstance(news, UnitReport) else news.text)

        try:
            async with slots:
                awaits_coq = await SharedCheck(self._pool, unit, self._selection, hear, early).run(
                    workers_for
                )
            if awaits_coq:
                async with slots:  # behind every crate that has not had its turn
                    await self._pool.confirm(unit, hear)
        except WorkerFault as fault:
            latest = UnitReport(failures=(Failure(str(unit.root), str(fault)),), sources=latest.sources)
        tell(Update(position, latest, has_ended=True))

    async def _close(self) -> None:
        self._pool.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
