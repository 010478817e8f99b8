"""The server's end of one worker, which it kills only if the worker hangs or takes too much memory."""

import asyncio
import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable

import psutil

from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base import process
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.server.workers import wire

Listener = Callable[[UnitReport | wire.Activity], None]

_INSPECTION_SECONDS = 0.5
_INTERRUPT_GRACE_SECONDS = 3.0
_SILENCE_GRACE_SECONDS = 15.0  # beyond the time limit, which a healthy worker enforces itself


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # -P keeps the project's folder off the import path.
        command = [sys.executable, "-P", "-m", "cuq_lsp.server.workers"]
        self._process = process.start(command, stderr=sys.stderr.fileno())
        self._messages: asyncio.Queue[object] = asyncio.Queue()
        self.has_begun = False  # on the latest request
        self._ready = False
        self._last_heard = 0.0
        self._interrupted_at: float | None = None
        threading.Thread(target=self._listen, args=(asyncio.get_running_loop(),), daemon=True).start()
        self._send(settings)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def perform(self, request: wire.Request, listener: Listener) -> wire.Outcome:
        self.has_begun, self._interrupted_at = False, None
        self._last_heard = time.monotonic()
        self._send(request)
        inspector = asyncio.create_task(self._inspect(self._settings.for_project(request.unit.settings)))
        try:
            outcome = await self._follow(listener)
        finally:
            inspector.cancel()
        abandoned = isinstance(outcome, wire.Failed) and self._interrupted_at is not None
        return wire.Interrupted() if abandoned else outcome

    def interrupt(self) -> None:
        if self._interrupted_at is None:
            self._interrupted_at = time.monotonic()
            self._send(wire.Interrupt())

    def stop(self) -> None:
        process.stop(self._process)

    async def _follow(self, listener: Listener) -> wire.Outcome:
        report = UnitReport()
        while True:
            message = await self._messages.get()
            if message is None:
                self.stop()
                return wire.Failed(f"the analysis process {_fate(self._process.returncode)}")
            self._last_heard = time.monotonic()
            if not self._ready and self._interrupted_at is not None:
                self._interrupted_at = self._last_heard  # it could not have answered while starting
            self._ready = self.has_begun = True
            if isinstance(message, wire.Revision):
                report = message.applied_to(report)
                listener(report)
            elif isinstance(message, wire.Activity):
                listener(message)
            elif isinstance(message, wire.Outcome):
                return message

    async def _inspect(self, limits: Settings) -> None:
        complaint = None
        while complaint is None:
            await asyncio.sleep(_INSPECTION_SECONDS)
            complaint = self._hanging(limits) or self._overgrown(limits)
        self._messages.put_nowait(wire.Failed(f"the analysis process {complaint}, and was stopped"))
        self.stop()

    def _hanging(self, limits: Settings) -> str | None:
        now = time.monotonic()
        if self._ready and self._interrupted_at and now - self._interrupted_at > _INTERRUPT_GRACE_SECONDS:
            return "ignored an interruption"
        if now - self._last_heard > limits.time_limit + _SILENCE_GRACE_SECONDS:
            return f"did not answer within the time limit of {limits.time_limit:g} s"
        return None

    def _overgrown(self, limits: Settings) -> str | None:
        """The compiler is exempt: it needs what it needs in the user's own builds."""
        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(self._process.pid)
            provers = [child for child in worker.children() if child.name().startswith(("coq", "rocq"))]
            if max(each.memory_info().rss for each in (worker, *provers)) > limits.memory_limit << 20:
                return f"went over the memory limit of {limits.memory_limit} MB"
        return None

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # `_listen` reports a dead worker
            wire.send(self._process.stdin, message)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        assert self._process.stdout is not None
        with contextlib.suppress(RuntimeError):  # the loop has closed
            for message in wire.receive(self._process.stdout):
                loop.call_soon_threadsafe(self._messages.put_nowait, message)
            loop.call_soon_threadsafe(self._messages.put_nowait, None)


def _fate(status: int) -> str:
    if status < 0:
        return f"was ended by a signal ({signal.strsignal(-status)})"
    return f"exited with status {status}"
