"""The state of one LSP session, and the throttled publishing of its diagnostics."""

import asyncio
import time
from collections.abc import Iterable

from lsprotocol import types
from pygls.workspace import PositionCodec

from cuq_lsp.server.client import Client
from cuq_lsp.server.config import Config
from cuq_lsp.server.features import status
from cuq_lsp.server.features.diagnostics import diagnostics
from cuq_lsp.server.features.view import View
from cuq_lsp.server.state.checks import Checks
from cuq_lsp.server.state.documents import Documents
from cuq_lsp.server.state.triggers import Triggers

# After publishing, rest this many times as long as it took. A small file never notices, and the
# hundreds of reports of a large crate are merged instead of crowding out hovers.
_REST_FACTOR = 4
_LONGEST_REST_SECONDS = 0.25


class Session:
    def __init__(self, client: Client, config: Config, codec: PositionCodec) -> None:
        self.client = client
        self.config = config
        self.documents = Documents()
        self.checks = Checks(config, self)
        self.triggers = Triggers(self.checks, self.documents)
        self._codec = codec
        self._published: dict[str, tuple[str, list[types.Diagnostic]]] = {}
        self._unpublished: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._rested_at = 0.0
        self._said: set[object] = set()
        self._status: dict[str, object] = {}

    def views(self, path: str) -> list[View]:
        return [View(state, self.documents, self._codec) for state in self.checks.depending_on(path)]

    def configure(self, config: Config) -> None:
        former, self.config = self.config, config
        if (config.analysis, config.workers) != (former.analysis, former.workers):
            self.checks.reconfigure(config)
        if config != former:
            self.client.refresh(hints=True)

    def close(self) -> None:
        self.checks.close()
        self.triggers.close()

    def edited(self, path: str) -> None:
        """Moves or withdraws the ranges in a file, and the related ones that point into it."""
        for each in {path}.union(*(state.files for state in self.checks.depending_on(path))):
            self._publish(each)

    def results_changed(self, files: Iterable[str], finished: bool = False) -> None:
        self._unpublished.update(files)
        if finished:
            self._flush(confirm=True)
            self._report_problems()
        elif self._timer is None:
            pause = max(0.0, self._rested_at - time.monotonic())
            self._timer = asyncio.get_running_loop().call_later(pause, self._flush)

    def activity_changed(self) -> None:
        if not self.checks.busy and self._unpublished:
            self._flush()
        if self.client.progress:
            self.client.progress.update(status.activity(self.checks))
        if (current := status.status(self.checks)) != self._status:
            self._status = current
            self.client.send_status(current)

    def files_changed(self) -> None:
        self.triggers.update_watches()

    def _flush(self, confirm: bool = False) -> None:
        """With `confirm`, an open file hears its result even if that is the same as before."""
        started = time.monotonic()
        if self._timer:
            self._timer.cancel()
        files, self._unpublished, self._timer = self._unpublished, set(), None
        for path in sorted(files):
            self._publish(path, always=confirm and self.documents.at(path) is not None)
        self.client.refresh(hints=self.config.inlay_hints)
        now = time.monotonic()
        self._rested_at = now + min(_REST_FACTOR * (now - started), _LONGEST_REST_SECONDS)

    def _publish(self, path: str, always: bool = False) -> None:
        found = diagnostics(self.views(path), path)
        if not (found or always or path in self._published):
            return
        uri, document = self.documents.uri(path), self.documents.at(path)
        former_uri, former = self._published.pop(path, (uri, []))
        if former_uri != uri:
            self.client.publish(former_uri, None, [])
        if always or (uri, found) != (former_uri, former):
            self.client.publish(uri, document.version if document else None, found)
        if found:
            self._published[path] = uri, found

    def _report_problems(self) -> None:
        for state in self.checks.states.values():
            report = state.snapshot.report
            for notice in report.notices:
                self._say_once(notice, notice, types.MessageType.Warning)
            for failure in report.failures:
                message = status.problem(state, failure)
                if failure.is_compile_error:  # once for the unit, whatever the error
                    self._say_once(state.unit, message, types.MessageType.Info)
                else:
                    self._say_once(message, message, types.MessageType.Error)

    def _say_once(self, topic: object, message: str, kind: types.MessageType) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.client.say(message, kind)
