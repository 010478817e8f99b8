"""Gives the stored report of each unit whose inputs are unchanged, and has workers check the others."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cuq_lsp.analysis.freshness import is_current
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.contents import are_current
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.base.text import digest
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.cli.update import News, Update
from cuq_lsp.coq.program import CoqUnavailable, installation_of
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.rust import Unit
from cuq_lsp.rust.modules import crate_sources
from cuq_lsp.rust.toolchain import named_rustc, selecting_files

if TYPE_CHECKING:
    from cuq_lsp.cli.runner import Runner


class Checker:
    def __init__(self, settings: Settings, jobs: int | None, *, reuses_reports: bool) -> None:
        self._settings = settings
        self._jobs = jobs
        self._cache = ResultCache(on_disk=True) if reuses_reports and settings.use_cache else None
        self._runner: Runner | None = None

    def check(self, units: Sequence[Unit], *, early: bool) -> Iterator[News]:
        """Like `Runner.check`."""
        waiting = []
        for position, unit in enumerate(units):
            around = _surroundings(unit, self._settings) if self._cache else None
            if report := self._stored(unit, around):
                yield Update(position, report, has_ended=True)
            else:
                waiting.append((position, around))
        if not waiting:
            return
        for news in self._started().check([units[position] for position, _ in waiting], early=early):
            if isinstance(news, Update):
                position, around = waiting[news.unit]
                if self._cache and around and news.has_ended and news.report.is_repeatable:
                    self._cache.store(self._key(units[position]), (around, news.report))
                news = replace(news, unit=position)
            yield news

    def close(self) -> None:
        if self._runner:
            self._runner.close()

    def _stored(self, unit: Unit, around: str | None) -> UnitReport | None:
        if self._cache and around and (stored := self._cache.recall(self._key(unit))):
            report: UnitReport = stored[1]
            is_unchanged = is_current(report) and are_current(report.unwatched_inputs)
            return report if stored[0] == around and is_unchanged else None
        return None

    def _key(self, unit: Unit) -> object:
        return "report", unit, self._settings

    def _started(self) -> "Runner":
        from cuq_lsp.cli.runner import Runner  # its imports take as long as the rest of a stored check

        self._runner = self._runner or Runner(self._settings, self._jobs)
        return self._runner


def _surroundings(unit: Unit, settings: Settings) -> str | None:
    """A digest of what decides a report apart from the files that it lists. None if a tool is missing.

    Any variable may be read by a macro or a build script, and a new file may be a module or a fix's concern.
    """
    with suppress(ToolMissing, CoqUnavailable, OSError):
        tools = named_rustc(), selecting_files(unit.package_folder), installation_of(settings.coq)
        files = list(crate_sources(unit.root, {})), [each.root for each in unit.neighbours]
        return digest(repr((tools, files, Path.cwd(), sorted(os.environ.items()))))
    return None
