"""Turns a check that came to no conclusion into its diagnostic and verdict."""

from dataclasses import replace

from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.common.wording import user_span
from cuq_lsp.checks.not_checked.boxes import declare_boxes
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.report.findings import Fix, Verdict
from cuq_lsp.report.verdicts import not_checked
from cuq_lsp.search.outcome import Inconclusive


def unknown(context: CheckContext, doubt: Inconclusive) -> tuple[Verdict, str]:
    """An unsupported construct has its reason in the side table.

    Only the first check, whose verdict is the kernel's, underlines the cause.
    """
    subject = context.subject
    origin = subject.lowered.origins.get(doubt.site) if doubt.site is not None else None
    reason = doubt.reason or (origin.operation if origin else "")
    span = user_span(subject.compiled, origin.frames) if origin else None
    if not context.earlier:
        diagnostic = not_checked(reason, span or subject.source.name_span)
        context.builder.add(replace(diagnostic, fixes=_fixes(context)))
    context.builder.place = span
    return Verdict.UNKNOWN, reason


def _fixes(context: CheckContext) -> tuple[Fix, ...]:
    """It has only to make the whole kernel understood, so findings may come of it."""
    fix = declare_boxes(context.subject)
    trial = fix and FixValidator(context).trial(fix)
    return (trial.fix,) if trial and not unsupported(trial.after.subject.lowered.kernel.body) else ()
