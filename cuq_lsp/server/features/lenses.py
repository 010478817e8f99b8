"""Code lenses that show the verdict above each kernel."""

import textwrap
from collections.abc import Iterable

from lsprotocol import types

from cuq_lsp.report.findings import CheckReport, KernelReport, Verdict
from cuq_lsp.report.headlines import check_state, headline, other_checks
from cuq_lsp.report.verdicts import is_settled
from cuq_lsp.server.features import commands
from cuq_lsp.server.features.target import target_of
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
                target = {**target_of(view, kernel), "uri": uri}
                command = types.Command(summary(view, kernel), _COMMANDS[kernel.verdict], arguments=[target])
                found[kernel.span, kernel.name, command.title] = types.CodeLens(where, command)
    return list(found.values())


def summary(view: View, kernel: KernelReport) -> str:
    """Never lets an old verdict pass for one of the text on screen."""
    has_failed = kernel.verdict is Verdict.UNKNOWN and view.snapshot.report.failures
    if (stale := view.staleness()) and (view.state.outdated or not has_failed):
        return stale
    others = [] if _is_unchecked(kernel) else other_checks(kernel)
    return " · ".join([_own_verdict(kernel), *map(_other_verdict, others)])


def _is_unchecked(kernel: KernelReport) -> bool:
    return all(check.verdict is Verdict.UNKNOWN for check in kernel.checks)


def _own_verdict(kernel: KernelReport) -> str:
    """Only a proof is about every launch. A search says what it explored, and a witness its one launch."""
    title = headline(kernel)
    if kernel.verdict is Verdict.VIOLATION:
        launches = {each.trace.launch for each in kernel.diagnostics if each.trace}
        return f"{title}, with {_shortened(*launches)}" if len(launches) == 1 else title
    if not is_settled(kernel):
        return title
    if kernel.verdict is Verdict.UNKNOWN:
        return f"{title}: {_shortened(kernel.detail)}"
    if kernel.verdict is Verdict.BOUNDED:
        return f"{title}: {_shortened(kernel.detail.partition('; ')[0].removeprefix('no violation in '))}"
    return ", ".join(filter(None, (title, kernel.launch)))


def _other_verdict(check: CheckReport) -> str:
    rests_on_needs = check.needs and check.verdict in (Verdict.PROVED, Verdict.PASSED)
    return f"{check.name} {check_state(check)}{' given its needs' if rests_on_needs else ''}"


def _shortened(text: str) -> str:
    return textwrap.shorten(text, _LONGEST_DETAIL, placeholder="…")
