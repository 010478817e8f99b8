"""Shows on a terminal how far a check has come."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from cuq_lsp.report.findings import UnitReport
from cuq_lsp.report.printable import printable


class ProgressBar:
    """Each crate is an equal part of it, which fills as the checks of its kernels end."""

    def __init__(self, units: int) -> None:
        console = Console(stderr=True)
        self._progress = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not console.is_interactive,
        )
        self._task = self._progress.add_task("", total=units)
        self._parts = [0.0] * units

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if self._progress.disable:  # some releases of rich would still end with an empty line
            yield
        else:
            with self._progress:
                yield

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """For whatever else is written to the terminal meanwhile."""
        was_shown = self._progress.live.is_started
        self._progress.live.stop()
        yield
        if was_shown:
            self._progress.live.start(refresh=True)

    def say(self, doing: str) -> None:
        self._progress.update(self._task, description=printable(doing))

    def follow(self, unit: int, report: UnitReport, has_ended: bool) -> None:
        finals = [check.final for kernel in report.kernels for check in kernel.checks]
        self._parts[unit] = 1 if has_ended else sum(finals) / max(len(finals), 1)
        self._progress.update(self._task, completed=sum(self._parts))
