"""Shows on a terminal how far a check has come."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cuq_lsp.cli.terminal import console_for
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.report.printable import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


class ProgressBar:
    """Each crate is an equal part of it, which fills as the checks of its kernels end."""

    def __init__(self, units: int) -> None:
        console = console_for(sys.stderr)
        self._progress = _bar(console, units) if console and console.is_interactive else None
        self._parts = [0.0] * units

    def shown(self) -> contextlib.AbstractContextManager[object]:
        return self._progress or contextlib.nullcontext()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """For whatever else is written to the terminal meanwhile."""
        live = self._progress.live if self._progress and self._progress.live.is_started else None
        if live:
            live.stop()
        yield
        if live:
            live.start(refresh=True)

    def say(self, doing: str) -> None:
        if self._progress:
            self._progress.update(self._progress.task_ids[0], description=printable(doing))

    def follow(self, unit: int, report: UnitReport, has_ended: bool) -> None:
        if self._progress:
            finals = [check.final for kernel in report.kernels for check in kernel.checks]
            self._parts[unit] = 1 if has_ended else sum(finals) / max(len(finals), 1)
            self._progress.update(self._progress.task_ids[0], completed=sum(self._parts))


def _bar(console: "Console", units: int) -> "Progress":
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bar = Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=units)
    return bar
