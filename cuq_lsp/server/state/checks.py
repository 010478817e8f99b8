"""Starts, cancels and restarts the check of each crate or lone file, and keeps its latest report."""

import asyncio
import logging
import os
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from cuq_lsp.analysis.freshness import is_current
from cuq_lsp.report.findings import Failure, UnitReport
from cuq_lsp.rust import Unit, find_units
from cuq_lsp.server.config import Config
from cuq_lsp.server.state.snapshot import Snapshot
from cuq_lsp.workers import messages
from cuq_lsp.workers.pool import Pool, WorkerFault

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class UnitState:
    unit: Unit
    snapshot: Snapshot = field(default_factory=Snapshot)
    files: frozenset[str] = frozenset()  # the texts that its findings may point into
    inputs: frozenset[str] = frozenset()  # the other files that can change its results
    may_differ: bool = False  # the unit itself may have changed since it was found
    afresh: bool = False  # the next check is to reuse no report
    check: "asyncio.Task[None] | None" = None
    outdated: bool = True  # the snapshot is from before the check that is running
    is_urgent: bool = False  # that check went before all others
    activity: str = ""

    @property
    def watched(self) -> frozenset[str]:
        return self.files | self.inputs


class Observer(Protocol):
    def results_changed(self, files: Iterable[str], finished: bool = False) -> None: ...
    def activity_changed(self) -> None: ...
    def files_changed(self) -> None: ...


class Checks:
    def __init__(self, config: Config, observer: Observer) -> None:
        self.pool = Pool(config.analysis, config.workers)
        self.states: dict[Unit, UnitState] = {}
        self._observer = observer
        self._searches: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()

    @property
    def busy(self) -> bool:
        return bool(self._searches) or any(state.check for state in self.states.values())

    def depending_on(self, path: str) -> list[UnitState]:
        return [state for state in self.states.values() if path in state.files]

    async def next_news(self) -> None:
        """Returns when any result has changed, or any check has ended."""
        await self._news.wait()

    def discover(self, path: str, *, urgent: bool) -> None:
        """Checks the units of a file or folder, except those that are known to depend on it already."""
        if earlier := self._searches.get(path):
            earlier.cancel()
        self._searches[path] = _start(self._discover(path, urgent))
        self._observer.activity_changed()

    def restart(self, state: UnitState, *, saved: bool, retry: bool = True) -> None:
        """A save goes straight to the worker. Any other change may have altered the unit itself."""
        if state.check:
            state.check.cancel()
        state.may_differ |= not saved
        state.check = _start(self._check(state, saved, retry))
        state.outdated, state.is_urgent, state.activity = True, saved, ""
        self._announce(state)

    def drop(self, state: UnitState) -> None:
        if state.check:
            state.check.cancel()
        state.check = None
        del self.states[state.unit]
        self.pool.forget(state.unit)
        self._announce(state)
        self._observer.files_changed()

    def reconfigure(self, config: Config) -> None:
        self.pool.close()
        self.pool = Pool(config.analysis, config.workers)
        for state in self.states.values():
            self.restart(state, saved=False)

    def close(self) -> None:
        for task in (*self._searches.values(), *(state.check for state in self.states.values())):
            if task:
                task.cancel()
        self.pool.close()

    async def _discover(self, path: str, urgent: bool) -> None:
        for unit in await _units_of(Path(path)):
            state = self.states.setdefault(unit, UnitState(unit))
            file = str(unit.root) if os.path.isdir(path) else path
            if file not in state.files:
                self._set_files(state, {file, *state.files}, state.inputs)
                self.restart(state, saved=urgent)
        del self._searches[path]
        self._observer.activity_changed()

    async def _check(self, state: UnitState, saved: bool, retry: bool) -> None:
        if state.may_differ and not await self._still_exists(state):
            return
        watched = state.watched
        report = await self._analyse(state, urgent=saved)
        failure = report.failures[0] if report.failures and not report.kernels else None
        if (failure or not state.snapshot.report.kernels) and not await self._still_exists(state):
            return
        if failure:
            state.snapshot = state.snapshot.abandoned(failure, keep_finished=not state.outdated)
        state.check, state.outdated, state.afresh = None, False, False
        if (retry or state.watched - watched) and not is_current(report):
            self.restart(state, saved=False, retry=False)
        else:
            self._announce(state, finished=True)

    async def _analyse(self, state: UnitState, urgent: bool) -> UnitReport:
        """Shows each report as it comes. A failure leaves the kernels of the last good one in place."""
        latest = UnitReport()

        def hear(news: UnitReport | messages.Activity) -> None:
            nonlocal latest
            if isinstance(news, messages.Activity):
                state.activity = news.text
                self._observer.activity_changed()
                return
            latest = news
            if news.failures and not news.kernels:
                self._set_files(state, {*news.sources, *state.files}, {*news.inputs, *state.inputs})
            else:
                self._adopt(state, news)

        try:
            if await self.pool.run(messages.Check(state.unit, state.afresh, early=True), hear, urgent=urgent):
                await self.pool.confirm(state.unit, hear)
        except WorkerFault as fault:
            return UnitReport(failures=(Failure(str(state.unit.root), str(fault)),))
        return latest

    def _adopt(self, state: UnitState, report: UnitReport) -> None:
        former = state.files
        state.snapshot, state.outdated = state.snapshot.followed_by(report), False
        self._set_files(state, report.sources, report.inputs)
        self._wake()
        self._observer.results_changed(former | state.files)

    async def _still_exists(self, state: UnitState) -> bool:
        """Replaces a unit that was deleted, lost its kernels or changed its kind by what is there now."""
        units = await _units_of(state.unit.root)
        if state.unit in units:
            state.unit = units[units.index(state.unit)]  # equal, but with the manifest's latest settings
            state.may_differ = False
            return True
        if units:
            self.discover(str(state.unit.root), urgent=False)
        self.drop(state)
        return False

    def _set_files(self, state: UnitState, paths: Iterable[str], inputs: Iterable[str]) -> None:
        files = frozenset({str(state.unit.root), *paths}), frozenset(inputs)
        if files != (state.files, state.inputs):
            state.files, state.inputs = files
            self._observer.files_changed()

    def _announce(self, state: UnitState, finished: bool = False) -> None:
        self._wake()
        self._observer.results_changed(state.files, finished)
        self._observer.activity_changed()

    def _wake(self) -> None:
        self._news.set()
        self._news = asyncio.Event()


async def _units_of(path: Path) -> list[Unit]:
    try:
        return await asyncio.to_thread(find_units, path)
    except Exception as error:
        _log.warning("Cannot tell whether %s has kernels: %s", path, error)
        return []


def _start(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    task = asyncio.create_task(work)
    task.add_done_callback(_log_failure)
    return task


def _log_failure(task: "asyncio.Task[None]") -> None:
    if not task.cancelled() and task.exception():
        _log.error("A check failed", exc_info=task.exception())
