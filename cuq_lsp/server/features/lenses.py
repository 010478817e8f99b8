"""Code lenses that show the verdict above each kernel."""

import textwrap
from collections.abc import Iterable

from lsprotocol import types

from cuq_lsp.report.findings import KernelReport, Verdict
from cuq_lsp.report.headlines import check_state, headline, other_checks
from cuq_lsp.report.verdicts import is_settled
from cuq_lsp.server.features import commands
from cuq_lsp.server.features.view import View

_LONGEST_DETAIL = 90
_COMMANDS = {
    Verdict.PROVED: commands.OPEN_PROOF,
    Verdict.PASSED: commands.SHOW_KERNEL,
    Verdict.BOUNDED: commands.SHOW_KERNEL,
    Verdict.VIOLATION: commands.SHOW_WITNESS,
    Verdict.UNKNOWN: commands.RECHECK,
}


def lenses(views: Iterable[View], path: str, uri: str) -> list[types.CodeLens]:
    found = {}
    for view in views:
        for kernel in view.snapshot.kernels_in(path):
            if where := view.range(kernel.span):
                target = {"uri": uri, "kernel": kernel.name, "line": where.start.line}
                command = types.Command(summary(view, kernel), _COMMANDS[kernel.verdict], arguments=[target])
                found[kernel.span, kernel.name, command.title] = types.CodeLens(where, command)
    return list(found.values())


def summary(view: View, kernel: KernelReport) -> str:
    """Never lets an old verdict pass for one of the text on screen."""
    if view.state.outdated:
        return "Checking…"
    has_failed = kernel.verdict is Verdict.UNKNOWN and view.snapshot.report.failures
    if view.is_edited() and not has_failed:
        return "Edited: save to check"
    others = [] if _is_unchecked(kernel) else other_checks(kernel)
    return " · ".join([_own_verdict(kernel), *(f"{check.name} {check_state(check)}" for check in others)])


def _is_unchecked(kernel: KernelReport) -> bool:
    return all(check.verdict is Verdict.UNKNOWN for check in kernel.checks)


def _own_verdict(kernel: KernelReport) -> str:
    if not is_settled(kernel) and kernel.verdict is not Verdict.VIOLATION:
        return headline(kernel)
    if kernel.verdict is Verdict.UNKNOWN:
        return f"{headline(kernel)}: {textwrap.shorten(kernel.detail, _LONGEST_DETAIL, placeholder='…')}"
    return ", ".join(filter(None, (headline(kernel), kernel.launch)))
