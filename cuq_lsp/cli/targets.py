"""Resolves the paths on the command line to the crates and lone files that are to be compiled."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuq_lsp.report.findings import Failure, UnitReport
from cuq_lsp.rust import CompileError, ToolMissing, Unit, find_units

_NO_KERNEL = "no kernel was found here"


def resolve(paths: Iterable[Path]) -> tuple[list[Unit], list[Failure]]:
    """A folder may hold no kernel, but a file that was named must."""
    units: dict[Unit, None] = {}
    failures = []
    for path in paths:
        file = str(path.resolve())
        if not path.exists():
            failures.append(Failure(file, "no such file or folder"))
            continue
        try:
            found = find_units(path)
        except (CompileError, ToolMissing, OSError) as error:
            failures.append(Failure(file, str(error)))
            continue
        if not found and not path.is_dir():
            failures.append(Failure(file, _NO_KERNEL))
        units |= dict.fromkeys(found)
    everyone = tuple(units)
    return [replace(unit, neighbours=everyone) for unit in units], failures


def require_kernels(report: UnitReport, unit: Unit, paths: Iterable[Path]) -> UnitReport:
    """Only compiling shows that a named file has none."""
    if report.kernels or report.failures or unit.root not in (path.resolve() for path in paths):
        return report
    return replace(report, failures=(Failure(str(unit.root), _NO_KERNEL),))
