"""A worker: one `Analyzer`, with its caches and its warm Coq, serving requests from standard input."""

import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import IO, Any

from cuq_lsp.analysis.analyzer import Analyzer
from cuq_lsp.base.budget import Cancelled
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.server.workers import wire

_HEARTBEAT_SECONDS = 1.0

_Inbox = queue.SimpleQueue[tuple[wire.Request, threading.Event]]


def main() -> None:
    requests, replies = _claim_standard_streams()
    messages = wire.receive(requests)
    analyzer = Analyzer(next(messages))
    inbox: _Inbox = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(messages, inbox), daemon=True).start()
    analyzer.warm_up()
    outbox = _Outbox(replies)
    while True:
        request, interrupted = inbox.get()
        outbox.send(wire.Heartbeat())
        outbox.send(_Job(analyzer, outbox, interrupted).attempt(request))


def _claim_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Whatever a library prints goes to the log, and cannot damage a message."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return sys.stdin.buffer, replies


def _listen(messages: Iterator[Any], inbox: _Inbox) -> None:
    interrupted = threading.Event()
    for message in messages:
        if isinstance(message, wire.Interrupt):
            interrupted.set()
        else:
            interrupted = threading.Event()
            inbox.put((message, interrupted))
    os._exit(0)  # The server has gone. Our own children end with us.


class _Outbox:
    """Lets any thread of the analysis send."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self.last_sent = 0.0

    def send(self, message: object) -> None:
        with self._lock:
            wire.send(self._stream, message)
            self.last_sent = time.monotonic()


class _Job:
    def __init__(self, analyzer: Analyzer, outbox: _Outbox, interrupted: threading.Event) -> None:
        self._analyzer = analyzer
        self._outbox = outbox
        self._interrupted = interrupted
        self._reported = UnitReport()

    def attempt(self, request: wire.Request) -> wire.Outcome:
        try:
            return wire.Interrupted() if self._interrupted.is_set() else wire.Done(self._perform(request))
        except Cancelled:
            return wire.Interrupted()
        except Exception as error:
            traceback.print_exc()
            return wire.Failed(f"{type(error).__name__}: {error}")

    def _perform(self, request: wire.Request) -> object:
        match request:
            case wire.Check(unit):
                self._report(self._analyzer.check(unit, self._report, self._cancelled, self._progress))
                return None
            case wire.ShowKernel(unit, name):
                return self._analyzer.show_kernel(unit, name, self._cancelled)
            case wire.Export(unit, folder):
                return self._analyzer.export(unit, folder, self._cancelled)

    def _report(self, report: UnitReport) -> None:
        if report is not self._reported:
            self._outbox.send(wire.Revision.between(self._reported, report))
            self._reported = report

    def _progress(self, text: str) -> None:
        self._outbox.send(wire.Activity(text))

    def _cancelled(self) -> bool:
        if time.monotonic() - self._outbox.last_sent > _HEARTBEAT_SECONDS:
            self._outbox.send(wire.Heartbeat())
        return self._interrupted.is_set()


if __name__ == "__main__":
    main()
