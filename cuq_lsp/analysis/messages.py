"""The words of diagnostics."""

from cuq_lsp.analysis.narration import Narrator
from cuq_lsp.base.spans import Span
from cuq_lsp.repair.cause import Cause
from cuq_lsp.report.findings import Code, Diagnostic, Related, Severity
from cuq_lsp.search.witness import Act, Event


def diagnose(narrator: Narrator, cause: Cause, caveat: str, *, is_warning: bool) -> Diagnostic:
    first, second = narrator.first, narrator.second
    what = _divergence(narrator) if first.act is Act.ARRIVE else _race(narrator)
    message = f"{what}: {cause.link}" if cause.link else what
    accesses = [
        Related(span, _one_side(narrator, event))
        for event in (first, second)
        if (span := narrator.span(event))
    ]
    if len(accesses) == 1:
        # A partner has no source, so its access is shown at the operation that it pairs with.
        [partner] = [event for event in (first, second) if not narrator.span(event)]
        accesses.append(Related(cause.span, f"{_one_side(narrator, partner)} on the other side of this"))
    return Diagnostic(
        cause.code,
        Severity.WARNING if is_warning else Severity.ERROR,
        f"{sentence(message)} {caveat}".strip(),
        cause.span,
        related=tuple(dict.fromkeys((*accesses, *cause.related))),
        story=narrator.story(cause.events),
    )


def _race(narrator: Narrator) -> str:
    first, second = narrator.first, narrator.second
    cell, other_cell = narrator.cell(first), narrator.cell(second)
    same = "it" if cell == other_cell else f"`{other_cell}`"
    return f"{_one_side(narrator, first)} while {narrator.who(second)} {narrator.does(second)} {same}"


def _divergence(narrator: Narrator) -> str:
    first, second = narrator.first, narrator.second
    here, there = narrator.meeting(first), narrator.meeting(second)
    elsewhere = "another" if here == there else f"a {there}"
    return f"{narrator.who(first)} waits at a {here} while {narrator.who(second)} waits at {elsewhere}"


def _one_side(narrator: Narrator, event: Event) -> str:
    if event.act is Act.ARRIVE:
        return f"{narrator.who(event)} waits here"
    return f"{narrator.who(event)} {narrator.does(event)} `{narrator.cell(event)}`"


def not_checked(reason: str, span: Span) -> Diagnostic:
    return Diagnostic(Code.NOT_CHECKED, Severity.INFORMATION, f"Not checked: {reason.rstrip('.')}.", span)


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."
