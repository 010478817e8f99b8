"""`check --fix`: writes preferred fixes into the user's files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cuq_lsp.base.spans import Edit, are_disjoint
from cuq_lsp.base.text import apply_edits, digest, write_atomically
from cuq_lsp.report.findings import Fix, UnitReport


def apply_fixes(report: UnitReport) -> list[Fix]:
    """One round: at most one fix for each kernel, since each was checked without the others.

    Nothing is written if a file is no longer the one that was checked.
    """
    fixes = list(_compatible(_first_preferred(report)))
    by_file: dict[str, set[Edit]] = defaultdict(set)
    for fix in fixes:
        for edit in fix.edits:
            by_file[edit.span.file].add(edit)
    texts = {file: Path(file).read_bytes().decode("utf-8") for file in by_file}
    if any(digest(text) != report.sources.get(file) for file, text in texts.items()):
        return []
    for file, edits in by_file.items():
        write_atomically(Path(file), apply_edits(texts[file], edits).encode("utf-8"))
    return fixes


def _first_preferred(report: UnitReport) -> Iterator[Fix]:
    for kernel in report.kernels:
        preferred = (fix for diagnostic in kernel.diagnostics for fix in diagnostic.fixes if fix.preferred)
        if fix := next(preferred, None):
            yield fix


def _compatible(fixes: Iterable[Fix]) -> Iterator[Fix]:
    taken: set[Edit] = set()
    for fix in fixes:
        fresh = set(fix.edits) - taken
        if fresh and are_disjoint(fresh | taken):
            taken |= fresh
            yield fix
