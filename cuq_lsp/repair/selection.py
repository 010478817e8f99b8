"""Which fixes can be applied at once, so that each kernel ends up as it was checked."""

from collections.abc import Iterable, Iterator

from cuq_lsp.base.spans import Edit, are_disjoint
from cuq_lsp.report.findings import Diagnostic, Fix


def preferred(diagnostics: Iterable[Diagnostic]) -> list[Fix]:
    return [fix for diagnostic in diagnostics for fix in diagnostic.fixes if fix.preferred]


def merged(fixes: list[Fix]) -> Fix:
    edits = sorted({edit for fix in fixes for edit in fix.edits})
    shared = sorted({edit for fix in fixes for edit in fix.shared})
    return Fix(", ".join(fix.title for fix in fixes), tuple(edits), preferred=True, shared=tuple(shared))


def independent(fixes: Iterable[Fix]) -> Iterator[Fix]:
    """Of one fix for each kernel, those that agree in all that other kernels can see."""
    taken: set[Edit] = set()
    shared: set[Edit] = set()
    for fix in fixes:
        if not taken or (
            set(fix.shared) == shared and set(fix.edits) - taken and are_disjoint({*fix.edits, *taken})
        ):
            shared = set(fix.shared)
            taken.update(fix.edits)
            yield fix
