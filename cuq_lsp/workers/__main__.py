"""The main loop of a worker process: one `Analyzer`, serving requests from standard input."""

import gc
import logging
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO, Any

from cuq_lsp.analysis.analyzer import Analyzer
from cuq_lsp.analysis.checkpoint import Checkpoint
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.analysis.unit_check import Listener
from cuq_lsp.base.budget import MEGABYTE, Cancelled, resident_bytes
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.common.coq_client import STILL_BUILDING
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.report.printable import printable
from cuq_lsp.workers import messages

_GROWTH_WORTH_A_COLLECTION = 32 * MEGABYTE
# Merging the paths of a `match` gives a term as deep as it has arms. A stack of 8 MB holds this many calls.
_RECURSION_LIMIT = 10_000

_Inbox = queue.SimpleQueue[tuple[messages.Start, threading.Event]]


def main() -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    requests, replies = _claim_standard_streams()
    incoming = messages.receive(requests)
    options: messages.Options = next(incoming)
    inbox: _Inbox = queue.SimpleQueue()
    cursor = deque[Span | None]([None], maxlen=1)
    threading.Thread(target=_listen, args=(incoming, inbox, cursor), daemon=True).start()
    analyzer = Analyzer(options.settings)
    if options.warm_up:
        analyzer.warm_up()
    gc.freeze()
    send, heap = _sender(replies), _Heap()
    most_bytes = max(options.settings.memory_limit, Settings.memory_limit) * MEGABYTE
    while heap.size_when_collected() < most_bytes:
        start, interrupted = inbox.get()
        send(_Job(analyzer, send, interrupted, lambda: cursor[0]).attempt(start))
    os._exit(0)  # Memory that a collection does not free comes back with a new worker.


def _claim_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Whatever a library prints goes to the log, and cannot damage a message."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    log = logging.StreamHandler()
    log.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[log])
    return sys.stdin.buffer, replies


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _listen(incoming: Iterator[Any], inbox: _Inbox, cursor: deque[Span | None]) -> None:
    interrupted = threading.Event()
    for message in incoming:
        if isinstance(message, messages.Interrupt):
            interrupted.set()
        elif isinstance(message, messages.Cursor):
            cursor.append(message.line)
        else:
            interrupted = threading.Event()
            inbox.put((message, interrupted))
    os._exit(0)  # The supervisor has gone. Our own children end with us.


def _sender(stream: IO[bytes]) -> Callable[[object], None]:
    """Lets any thread of the analysis send."""
    lock = threading.Lock()

    def send(message: object) -> None:
        with lock:
            messages.send(stream, message)

    return send


class _Heap:
    """An old crate is a few objects in cycles that hold large syntax trees, and Python counts objects."""

    def __init__(self) -> None:
        self._collected_at = resident_bytes()

    def size_when_collected(self) -> int:
        if resident_bytes() > self._collected_at + _GROWTH_WORTH_A_COLLECTION:
            gc.collect()
            self._collected_at = resident_bytes()
        else:
            gc.collect(1)  # or the next check would stop for what this one left
        return self._collected_at


class _Job:
    def __init__(
        self,
        analyzer: Analyzer,
        send: Callable[[object], None],
        interrupted: threading.Event,
        cursor: Callable[[], Span | None],
    ) -> None:
        self._analyzer = analyzer
        self._send = send
        self._reported = UnitReport()
        self._listener = Listener(
            self._report,
            interrupted.is_set,
            lambda text: send(messages.Activity(text)),
            on_limits=lambda task, limits: send(messages.Enforce(task, limits)),
            cursor=cursor,
        )

    def attempt(self, start: messages.Start) -> messages.Outcome:
        if self._listener.cancelled():
            return messages.Interrupted()
        try:
            return messages.Done(self._perform(start.request, start.checkpoint))
        except Cancelled:
            return messages.Interrupted()
        except Exception as error:
            logging.exception("a request failed")
            return messages.Failed(f"{type(error).__name__}: {error}")

    def _perform(self, request: messages.Request, checkpoint: Checkpoint | None) -> object:
        analyzer, listener = self._analyzer, self._listener
        match request:
            case messages.Check(unit, afresh, early, selection, finished):
                if afresh:
                    analyzer.forget(unit)
                self._report(
                    analyzer.run(unit, listener, checkpoint or finished, early=early, selection=selection)
                )
                return STILL_BUILDING in self._reported.notices
            case messages.ShowKernel(unit, name):
                return analyzer.show_kernel(unit, name, listener)
            case messages.Theorems(unit):
                return analyzer.theorems(unit, listener, checkpoint)
            case messages.Export(unit, name, folder):
                return analyzer.export(unit, name, folder, listener, checkpoint)

    def _report(self, report: UnitReport) -> None:
        if report is not self._reported:
            self._send(messages.Revision.between(self._reported, report))
            self._reported = report


if __name__ == "__main__":
    main()
