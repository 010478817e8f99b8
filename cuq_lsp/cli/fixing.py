"""`check --fix`: writes preferred fixes into the user's files, and checks again, until none is left."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cuq_lsp.base.spans import Edit, by_file
from cuq_lsp.base.text import apply_edits, digest
from cuq_lsp.repair.selection import independent, preferred
from cuq_lsp.report.findings import Failure, Fix, UnitReport
from cuq_lsp.rust import Unit

_ANY_WRITE_PERMISSION = 0o222


class Fixer:
    def __init__(self, check: Callable[[Unit], UnitReport], on_fix: Callable[[Fix], None]) -> None:
        self._check = check
        self._on_fix = on_fix
        self._digests: dict[str, str] = {}  # of each file as it was last written
        self._applied: set[tuple[frozenset[Edit], tuple[str, ...]]] = set()  # with the texts that they met
        self._unwritable: dict[str, Failure] = {}

    def fix(self, units: Sequence[Unit], reports: Sequence[UnitReport]) -> list[UnitReport]:
        """The reports of the files as they end up. A fix in one unit may change those of others."""
        current, rounds = list(reports), -1
        while rounds < len(self._applied):
            rounds = len(self._applied)
            current = [self._settled(unit, report) for unit, report in zip(units, current, strict=True)]
        return [self._with_failures(report) for report in current]

    def _settled(self, unit: Unit, report: UnitReport) -> UnitReport:
        if any(report.sources.get(file, now) != now for file, now in self._digests.items()):
            report = self._check(unit)
        while self._apply(list(independent(self._first_fixes(report))), report):
            report = self._check(unit)
        return report

    def _first_fixes(self, report: UnitReport) -> Iterator[Fix]:
        """One for each kernel, since it may make the kernel's other fixes needless."""
        for kernel in report.kernels:
            fixes = preferred(kernel.diagnostics)
            if fix := next((fix for fix in fixes if all(map(self._is_writable, by_file(fix.edits)))), None):
                yield fix

    def _is_writable(self, file: str) -> bool:
        """The system lets root write a read-only file, but its owner still meant it to stay as it is."""
        try:
            if not os.stat(file).st_mode & _ANY_WRITE_PERMISSION or not os.access(file, os.W_OK):
                self._refuse(file, "the file is read-only")
        except OSError as error:
            self._refuse(file, str(error))
        return file not in self._unwritable

    def _apply(self, fixes: list[Fix], report: UnitReport) -> bool:
        """Nothing is written if a file is no longer the one that was checked, or if this was done before."""
        edits = frozenset(edit for fix in fixes for edit in fix.edits)
        own = by_file(edits)
        try:
            old = {file: Path(file).read_bytes().decode("utf-8") for file in own}
            met = tuple(map(digest, old.values()))
            if not edits or met != tuple(map(report.sources.get, old)) or (edits, met) in self._applied:
                return False
            new = {file: apply_edits(text, own[file]) for file, text in old.items()}
            _write_all(old, new)
        except (OSError, UnicodeError) as error:
            for file in own:
                self._refuse(file, str(error))
            return False
        self._applied.add((edits, met))
        self._digests |= {file: digest(text) for file, text in new.items()}
        for fix in fixes:
            self._on_fix(fix)
        return True

    def _refuse(self, file: str, reason: str) -> None:
        self._unwritable.setdefault(file, Failure(file, f"a fix could not be written: {reason}"))

    def _with_failures(self, report: UnitReport) -> UnitReport:
        files = [file for file in self._unwritable if file in report.sources]
        return replace(report, failures=(*report.failures, *map(self._unwritable.pop, files)))


def _write_all(old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """If one write fails, as on a full disk, every file gets its old text back."""
    started = []
    try:
        for file, text in new.items():
            started.append(file)
            _overwrite(file, text)
    except BaseException:
        for file in started:
            _overwrite(file, old[file])
        raise


def _overwrite(file: str, text: str) -> None:
    """In place, which keeps the owner, permissions and hard links, and the disk space of the old text."""
    with open(file, "r+b") as stream:
        stream.write(text.encode("utf-8"))
        stream.truncate()
