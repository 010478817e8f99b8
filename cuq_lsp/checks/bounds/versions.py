"""The analysis of one version of a kernel, and how two versions compare."""

from collections.abc import Hashable

from cuq_lsp.checks.bounds.obligations import Obligations, obligations
from cuq_lsp.checks.bounds.outcome import Analysis
from cuq_lsp.checks.common.validation.version import Version, places_by_site
from cuq_lsp.kernel.stmt import Fence, Meet
from cuq_lsp.kernel.walk import access_of, expressions, statements, target_of


def analysed(version: Version) -> tuple[Obligations, Analysis]:
    found = obligations(version.subject, version.budget)

    def compute() -> Analysis:
        with version.budget.off_the_clock():  # a check whose results are all cached needs no prover
            from cuq_lsp.checks.bounds.analysis import analyse
        return analyse(found, version.budget)

    analysis = version.cache.remember(("bounds", found.key), compute)
    return found, analysis.with_origins_of(found.lowered)


def open_places(version: Version) -> set[Hashable]:
    """Where a claim is not proved. No search is needed to see that an edit has not added one."""
    found, analysis = analysed(version)
    places = places_by_site(version.subject.compiled, found.lowered, version.line_before)
    return {(places[claim.stmt.site], claim.is_reportable) for claim in analysis.open}


def has_same_indices(before: Version, after: Version) -> bool:
    """Whether they differ at most in orderings, fences and barriers, as after most fixes of a race."""

    def outline(version: Version) -> object:
        kernel = version.subject.lowered.kernel
        return (kernel.requires, kernel.buffers), [
            (type(stmt), target_of(stmt), expressions(stmt), access and (access.buffer, access.width))
            for stmt in statements(kernel.body)
            if not (isinstance(stmt, Fence) or (isinstance(stmt, Meet) and stmt.target is None))
            for access in [access_of(stmt)]
        ]

    return outline(before) == outline(after)
