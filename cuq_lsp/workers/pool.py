"""Schedules requests on worker processes, and resumes a check whose worker died."""

import asyncio
import contextlib
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cuq_lsp.analysis.checkpoint import Checkpoint, Task
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.workers import messages
from cuq_lsp.workers.worker import Listener, Worker

if TYPE_CHECKING:
    from cuq_lsp.rust import Unit


class WorkerFault(Exception):
    """A request got no answer. The message says why."""


class Pool:
    """A unit keeps to one worker, whose caches know it. A worker starts only when the others are busy."""

    def __init__(self, settings: Settings, size: int, *, warm_up: bool = True) -> None:
        self._queues = [_WorkerQueue(messages.Options(settings, warm_up)) for _ in range(size)]
        self._affinity: dict[tuple[Unit, int], _WorkerQueue] = {}  # for each share of a unit

    def start(self) -> None:
        """Starts the first worker before any request needs it."""
        with contextlib.suppress(OSError, ToolMissing):  # the first request tries again, and says why
            self._queues[0].replace_worker()

    async def run(
        self, request: messages.Request, listener: Listener = lambda _: None, *, urgent: bool
    ) -> Any:
        """Cancelling the caller interrupts the worker. An urgent request goes before all others."""
        selection = request.selection if isinstance(request, messages.Check) else None
        key = request.unit, selection.share if selection else 0
        if key not in self._affinity:
            self._affinity[key] = min(self._queues, key=_WorkerQueue.load)
        job = _Job(request, listener, asyncio.get_running_loop().create_future())
        self._affinity[key].add(job, urgent)
        return await job.result

    async def confirm(self, unit: "Unit", listener: Listener) -> None:
        """Follows an early check that did without Coq. Its findings stay on show until this one has ended."""
        reports: deque[UnitReport] = deque(maxlen=1)

        def hear(news: UnitReport | messages.Activity) -> None:
            if isinstance(news, UnitReport):
                reports.append(news)
            else:
                listener(news)

        await self.run(messages.Check(unit), hear, urgent=False)
        listener(reports.pop())

    def forget(self, unit: "Unit") -> None:
        self._affinity.pop((unit, 0), None)

    def move_cursor(self, line: Span) -> None:
        """The kernel there is checked before any other of its unit."""
        for queue in self._queues:
            queue.move_cursor(messages.Cursor(line))

    def close(self) -> None:
        for queue in self._queues:
            queue.close()


@dataclass(frozen=True, eq=False)
class _Job:
    request: messages.Request
    listener: Listener
    result: "asyncio.Future[Any]"


class _WorkerQueue:
    """A queue of jobs, and a worker that is replaced when it dies."""

    def __init__(self, options: messages.Options) -> None:
        self._options = options
        self._waiting: deque[_Job] = deque()
        self._current: _Job | None = None
        self._worker: Worker | None = None
        self._runner: asyncio.Task[None] | None = None
        self._cursor: messages.Cursor | None = None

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

    def move_cursor(self, cursor: messages.Cursor) -> None:
        """An idle worker hears of it with its next job: if it hung, its pipe would fill and block us."""
        if cursor != self._cursor and self._current and self._worker:
            self._worker.point_at(cursor)
        self._cursor = cursor

    def replace_worker(self) -> Worker:
        if self._worker:
            self._worker.stop()
        self._worker = Worker(self._options)
        return self._worker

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

    async def _perform(self, job: _Job) -> messages.Outcome:
        def pass_on(news: UnitReport | messages.Activity) -> None:
            if not job.result.done():
                job.listener(news)

        given_up: set[Task | None] = set()
        outcome = await self._start(messages.Start(job.request), pass_on)
        while isinstance(outcome, Checkpoint):
            if outcome.task in given_up:  # the files changed, so the checkpoint did not apply
                return messages.Failed(outcome.reason)
            given_up.add(outcome.task)
            outcome = await self._start(messages.Start(job.request, outcome), pass_on)
        return outcome

    async def _start(self, start: messages.Start, listener: Listener) -> messages.Outcome | Checkpoint:
        if self._worker and self._worker.alive:
            outcome = await self._worker.perform(start, self._cursor, listener)
            if self._worker.has_begun or not isinstance(outcome, messages.Failed):
                return outcome
        # What became of a worker while it was idle is no fault of this job.
        try:
            worker = self.replace_worker()
        except (OSError, ToolMissing) as error:
            return messages.Failed(f"the analysis process could not start: {error}")
        return await worker.perform(start, self._cursor, listener)

    def _settle(self, job: _Job, outcome: messages.Outcome) -> None:
        if job.result.done():
            return
        match outcome:
            case messages.Done(result):
                job.result.set_result(result)
            case messages.Failed(reason):
                job.result.set_exception(WorkerFault(reason))
            case messages.Interrupted():  # to make way for an urgent job
                self._waiting.append(job)
