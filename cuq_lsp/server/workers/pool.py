"""Which worker serves which unit, and in what order."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any

from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.rust import Unit
from cuq_lsp.server.workers import wire
from cuq_lsp.server.workers.worker import Listener, Worker


class WorkerFault(Exception):
    """A request got no answer. The message says why."""


class Pool:
    """A unit keeps to one worker, whose caches know it. A worker starts only when the others are busy."""

    def __init__(self, settings: Settings, size: int) -> None:
        self._stations = [_Station(settings) for _ in range(size)]
        self._homes: dict[Unit, _Station] = {}

    async def run(self, request: wire.Request, listener: Listener = lambda _: None, *, urgent: bool) -> Any:
        """Cancelling the caller interrupts the worker. An urgent request goes before all others."""
        if request.unit not in self._homes:
            self._homes[request.unit] = min(self._stations, key=_Station.load)
        job = _Job(request, listener, asyncio.get_running_loop().create_future())
        self._homes[request.unit].add(job, urgent)
        return await job.result

    def forget(self, unit: Unit) -> None:
        self._homes.pop(unit, None)

    def close(self) -> None:
        for station in self._stations:
            station.close()


@dataclass(frozen=True, eq=False)
class _Job:
    request: wire.Request
    listener: Listener
    result: "asyncio.Future[Any]"


class _Station:
    """A queue of jobs, and a worker that is replaced when it dies."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting: deque[_Job] = deque()
        self._current: _Job | None = None
        self._worker: Worker | None = None
        self._runner: asyncio.Task[None] | None = None

    def load(self) -> int:
        return sum(job is not None and not job.result.done() for job in (self._current, *self._waiting))

    def add(self, job: _Job, urgent: bool) -> None:
        job.result.add_done_callback(lambda _: self._interrupt(job))
        if urgent:
            self._waiting.appendleft(job)
            self._interrupt(self._current)
        else:
            self._waiting.append(job)
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._drain())

    def close(self) -> None:
        for job in (self._current, *self._waiting):
            if job:
                job.result.cancel()
        if self._runner:
            self._runner.cancel()
        if self._worker:
            self._worker.stop()

    def _interrupt(self, job: _Job | None) -> None:
        if job and job is self._current and self._worker:
            self._worker.interrupt()

    async def _drain(self) -> None:
        while self._waiting:
            job = self._waiting.popleft()
            if not job.result.done():
                self._current = job
                outcome = await self._perform(job)
                self._current = None
                self._settle(job, outcome)

    async def _perform(self, job: _Job) -> wire.Outcome:
        def pass_on(news: UnitReport | wire.Activity) -> None:
            if not job.result.done():
                job.listener(news)

        if self._worker and self._worker.alive:
            outcome = await self._worker.perform(job.request, pass_on)
            if self._worker.has_begun or not isinstance(outcome, wire.Failed):
                return outcome
        # What became of a worker while it was idle is no fault of this job.
        if self._worker:
            self._worker.stop()
        try:
            self._worker = Worker(self._settings)
        except (OSError, ToolMissing) as error:
            return wire.Failed(f"the analysis process could not start: {error}")
        return await self._worker.perform(job.request, pass_on)

    def _settle(self, job: _Job, outcome: wire.Outcome) -> None:
        if job.result.done():
            return
        match outcome:
            case wire.Done(result):
                job.result.set_result(result)
            case wire.Failed(reason):
                job.result.set_exception(WorkerFault(reason))
            case wire.Interrupted():  # to make way for an urgent job
                self._waiting.append(job)
