"""The state of one LSP session, and the throttled publishing of its diagnostics."""

import asyncio
import time
from collections.abc import Iterable

from lsprotocol import types
from pygls.workspace import PositionCodec

from cuq_lsp.base.spans import Span
from cuq_lsp.rust import Unit
from cuq_lsp.server.client import Client
from cuq_lsp.server.config import Config
from cuq_lsp.server.features import status
from cuq_lsp.server.features.diagnostics import diagnostics
from cuq_lsp.server.features.view import View
from cuq_lsp.server.state.checks import Checks, UnitState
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
        self.triggers = Triggers(self.checks, self.documents, client.wants("cuqKernels"))
        self._codec = codec
        self._published: dict[str, tuple[str, list[types.Diagnostic]]] = {}
        self._unpublished: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._rested_at = 0.0
        self._said: set[object] = set()
        self._logged: dict[Unit, list[str]] = {}  # the problems of each unit, as the log last told them
        self._status: dict[str, object] = {}

    def views(self, path: str) -> list[View]:
        return [View(state, self.documents, self._codec) for state in self.checks.depending_on(path)]

    def all_views(self) -> list[View]:
        return [View(state, self.documents, self._codec) for state in self.checks.states.values()]

    def move_cursor(self, path: str, line: int) -> None:
        """LSP does not tell where it is, but edits and requests for code actions do."""
        self.checks.pool.move_cursor(Span(path, line + 1, 1, line + 2, 1))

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
        if self.checks.depending_on(path):
            self._send_status()
            self.client.announce_results()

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
        self._send_status()

    def files_changed(self) -> None:
        self.triggers.update_watches()

    def _send_status(self) -> None:
        current = status.status(self.all_views(), self.checks.busy, self.triggers.covers_workspace)
        if current != self._status:
            self._status = current
            self.client.send_status(current)

    def _flush(self, confirm: bool = False) -> None:
        """With `confirm`, an open file hears its result even if that is the same as before."""
        started = time.monotonic()
        if self._timer:
            self._timer.cancel()
        files, self._unpublished, self._timer = self._unpublished, set(), None
        for path in sorted(files):
            self._publish(path, always=confirm and self.documents.at(path) is not None)
        self.client.refresh(hints=self.config.inlay_hints)
        self.client.announce_results()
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
            for notice in state.snapshot.report.notices:
                self._say_once(notice, notice, types.MessageType.Warning)
            if not state.outdated:
                self._report_failures(state)

    def _report_failures(self, state: UnitState) -> None:
        """The log follows every change. A message pops up once, and not for each crate of a workspace."""
        problems = {status.problem(state, each): each for each in state.snapshot.report.failures}
        former = self._logged.pop(state.unit, [])
        if problems:
            self._logged[state.unit] = list(problems)
        elif former:
            self.client.log(f"{state.unit.name} is checked again: what stopped it has gone.")
        is_quiet = self.triggers.covers_workspace and not any(map(self.documents.at, state.files))
        for message, failure in problems.items():
            # A compile error is said once for the unit, whatever the error.
            topic = state.unit if failure.is_compile_error else message
            kind = types.MessageType.Info if failure.is_compile_error else types.MessageType.Error
            if message not in former and (is_quiet or not self._say_once(topic, message, kind)):
                self.client.log(message, kind)

    def _say_once(self, topic: object, message: str, kind: types.MessageType) -> bool:
        is_new = topic not in self._said
        if is_new:
            self._said.add(topic)
            self.client.say(message, kind)
        return is_new
