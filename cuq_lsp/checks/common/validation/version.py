"""One kernel in one text: as it is, or with a candidate fix."""

from collections.abc import Callable
from dataclasses import dataclass

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import KernelBudget
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.kernel.origin import PARTNER, Lowered
from cuq_lsp.kernel.walk import access_of, by_site
from cuq_lsp.rust import Compiled

# What a statement does, to which buffer, and the user's lines that lead to it. Unlike a site, this is
# the same for the copies of an unrolled loop and can be followed through an edit.
Place = tuple[str, str, tuple[tuple[str, int], ...]]


@dataclass(frozen=True)
class Version:
    subject: Subject
    cache: ResultCache
    budget: KernelBudget
    # For a span of this subject's text, its line in the text without the fix.
    line_before: Callable[[Span], int] = lambda span: span.line

    def places(self) -> dict[int, Place]:
        return places_by_site(self.subject.compiled, self.subject.lowered, self.line_before)


def places_by_site(
    compiled: Compiled, lowered: Lowered, line_before: Callable[[Span], int]
) -> dict[int, Place]:
    found = {}
    for site, stmt in by_site(lowered.kernel.body).items():
        if origin := lowered.origins.get(site):
            lines = (
                (span.file, line_before(span)) for span in origin.frames if compiled.is_editable(span.file)
            )
            kind = PARTNER if origin.operation == PARTNER else type(stmt).__name__
            access = access_of(stmt)
            found[site] = kind, lowered.buffer_origins[access.buffer].name if access else "", tuple(lines)
    return found
