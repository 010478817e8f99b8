"""Builds diagnostics and their messages from a witness and its cause."""

from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.common.wording import sentence
from cuq_lsp.repair.cause import Cause
from cuq_lsp.report.findings import Diagnostic, Related, Severity
from cuq_lsp.search.witness import Act


def diagnose(text: WitnessText, cause: Cause, caveat: str, *, is_warning: bool) -> Diagnostic:
    first, second = text.first, text.second
    what = cause.what or (_divergence(text) if Act.ARRIVE in (first.act, second.act) else _race(text))
    message = f"{what}: {cause.link}" if cause.link else what
    accesses = [
        Related(span, text.one_side(event)) for event in (first, second) if (span := text.span(event))
    ]
    if len(accesses) == 1 and Act.RETURN not in (first.act, second.act):
        # A partner has no source, so its access is shown at the operation that it pairs with.
        [partner] = [event for event in (first, second) if not text.span(event)]
        accesses.append(Related(cause.span, f"{text.one_side(partner)} on the other side of this"))
    return Diagnostic(
        cause.code,
        Severity.WARNING if is_warning or cause.caveat else Severity.ERROR,
        " ".join(filter(None, (sentence(message), cause.caveat, caveat))),
        cause.span,
        related=tuple(dict.fromkeys((*accesses, *cause.related))),
        trace=text.trace(cause.events),
    )


def _race(text: WitnessText) -> str:
    first, second = text.first, text.second
    if first.act is Act.OPERATE:
        return f"{text.one_side(first)} while {text.one_side(second)}"
    cell, other_cell = text.cell(first), text.cell(second)
    same = "it" if cell == other_cell else f"`{other_cell}`"
    other = "another" if text.who(first) == text.who(second) else text.who(second)
    return f"{text.one_side(first)} while {other} {text.does(second)} {same}"


def _divergence(text: WitnessText) -> str:
    first, second = text.first, text.second
    here, there = text.meeting(first), text.meeting(second)
    if Act.RETURN in (first.act, second.act):
        gone, waiting = (first, second) if first.act is Act.RETURN else (second, first)
        return f"{text.who(gone)} returns without the {here} that {text.who(waiting)} runs"
    if first is second and text.is_aligned(first):
        return f"{text.who(first)} runs a {here} in a warp that the block does not fill"
    if first is second:
        return f"{text.who(first)} joins a {here} whose mask leaves out its own lane"
    elsewhere = "another" if here == there else f"a {there}"
    return f"{text.who(first)} waits at a {here} while {text.who(second)} waits at {elsewhere}"
