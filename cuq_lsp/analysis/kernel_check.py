"""Runs every registered check on one lowered kernel, and closes its report."""

from cuq_lsp.base.budget import OutOfMemory, OutOfTime
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.comments.kernel_comments import invalid_comments
from cuq_lsp.checks.common.report_builder import KernelResult
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.checks.registry import CHECKS
from cuq_lsp.search.outcome import Inconclusive


def preview_kernel(context: CheckContext) -> None:
    for check in CHECKS:
        check(context).preview()


def check_kernel(context: CheckContext) -> KernelResult:
    builder = context.builder
    for diagnostic in invalid_comments(context.subject):
        builder.add(diagnostic)
    try:
        verdicts = [check(context).run() for check in CHECKS]
        return builder.close(*(builder.violation() or verdicts[0]))
    except (OutOfTime, OutOfMemory) as error:
        builder.is_repeatable = False
        return builder.close(*(builder.violation() or unknown(context, Inconclusive(str(error)))))
