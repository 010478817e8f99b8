"""Supervises one worker process, and kills it if it overruns limits that it should enforce itself."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable

import psutil

from cuq_lsp.analysis.checkpoint import Checkpoint
from cuq_lsp.base import process
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.workers import messages

Listener = Callable[[UnitReport | messages.Activity], None]

_INSPECTION_SECONDS = 0.2
_INTERRUPT_GRACE_SECONDS = 3.0
_START_SECONDS = 600.0


class Worker:
    def __init__(self, options: messages.Options) -> None:
        # Ours to delete, since a worker that is killed cannot.
        self._temporary = tempfile.TemporaryDirectory(prefix="cuq-", ignore_cleanup_errors=True)
        # -P keeps the project's folder off the import path.
        command = [sys.executable, "-P", "-m", "cuq_lsp.workers"]
        self._process = process.start(
            command, env={**os.environ, "TMPDIR": self._temporary.name}, stderr=None
        )
        self._inbox: asyncio.Queue[object] = asyncio.Queue()
        self.has_begun = False  # on the latest request
        self._ready = False
        self._enforced: messages.Enforce | None = None
        self._enforced_since = 0.0
        self._interrupted_at: float | None = None
        threading.Thread(target=self._listen, args=(asyncio.get_running_loop(),), daemon=True).start()
        self._send(options)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def perform(
        self, start: messages.Start, cursor: messages.Cursor | None, listener: Listener
    ) -> messages.Outcome | Checkpoint:
        """Gives a checkpoint if the process ended while it worked on one kernel."""
        self.has_begun, self._interrupted_at = False, None
        self._enforced, self._enforced_since = None, time.monotonic()
        if cursor:
            self.point_at(cursor)
        self._send(start)
        inspector = asyncio.create_task(self._inspect())
        try:
            outcome = await self._follow(listener)
        finally:
            inspector.cancel()
        abandoned = isinstance(outcome, messages.Failed | Checkpoint) and self._interrupted_at is not None
        return messages.Interrupted() if abandoned else outcome

    def interrupt(self) -> None:
        if self._interrupted_at is None:
            self._interrupted_at = time.monotonic()
            self._send(messages.Interrupt())

    def point_at(self, cursor: messages.Cursor) -> None:
        self._send(cursor)

    def stop(self) -> None:
        process.stop(self._process)
        self._temporary.cleanup()

    async def _follow(self, listener: Listener) -> messages.Outcome | Checkpoint:
        report = UnitReport()
        while True:
            message = await self._inbox.get()
            if message is None or isinstance(message, _Overrun):
                self.stop()
                reason = message or f"the analysis process {_fate(self._process.returncode)}"
                task = self._enforced.task if self._enforced else None
                return Checkpoint(report, task, str(reason)) if task else messages.Failed(str(reason))
            if not self._ready and self._interrupted_at is not None:
                self._interrupted_at = time.monotonic()  # it could not have answered while starting
            self._ready = self.has_begun = True
            if isinstance(message, messages.Revision):
                report = message.applied_to(report)
                listener(report)
            elif isinstance(message, messages.Activity):
                listener(message)
            elif isinstance(message, messages.Enforce):
                self._enforced, self._enforced_since = message, time.monotonic()
            elif isinstance(message, messages.Outcome):
                return message

    async def _inspect(self) -> None:
        while True:
            await asyncio.sleep(_INSPECTION_SECONDS)
            # A message that waits may bring other limits.
            if self._inbox.empty() and (reason := self._overrun()):
                self._inbox.put_nowait(_Overrun(reason))
                return

    def _overrun(self) -> str | None:
        now = time.monotonic()
        if self._ready and self._interrupted_at and now - self._interrupted_at > _INTERRUPT_GRACE_SECONDS:
            return "the analysis process ignored an interruption"
        waited = now - self._enforced_since
        if self._enforced is None:
            return "the analysis process did not start" if waited > _START_SECONDS else None
        try:
            return self._enforced.limits.overrun_by(psutil.Process(self._process.pid), waited)
        except psutil.Error:
            return None  # `_listen` reports a dead worker

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # `_listen` reports a dead worker
            messages.send(self._process.stdin, message)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        assert self._process.stdout is not None
        with contextlib.suppress(RuntimeError):  # the loop has closed
            for message in messages.receive(self._process.stdout):
                loop.call_soon_threadsafe(self._inbox.put_nowait, message)
            loop.call_soon_threadsafe(self._inbox.put_nowait, None)


class _Overrun(Exception):
    """Says which limit."""


def _fate(status: int) -> str:
    if status < 0:
        return f"was ended by a signal ({signal.strsignal(-status)})"
    return f"exited with status {status}"
