"""How the verdicts of a kernel's checks make the kernel's own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import (
    CheckName,
    CheckReport,
    Code,
    Diagnostic,
    KernelReport,
    Severity,
    Verdict,
)

BEST_FIRST = (Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED, Verdict.UNKNOWN, Verdict.VIOLATION)


def is_worse(verdict: Verdict, than: Verdict) -> bool:
    return BEST_FIRST.index(verdict) > BEST_FIRST.index(than)


def worst_first(kernels: Iterable[KernelReport]) -> list[KernelReport]:
    def rank(kernel: KernelReport) -> tuple[int, bool]:
        verdicts = (kernel.verdict, *(check.verdict for check in kernel.checks))
        return -max(map(BEST_FIRST.index, verdicts)), not kernel.diagnostics

    return sorted(kernels, key=rank)


def deciding(checks: Sequence[CheckReport]) -> CheckReport:
    """The one whose verdict the kernel has."""
    return next((check for check in checks if check.verdict is Verdict.VIOLATION), checks[0])


def is_settled(kernel: KernelReport) -> bool:
    """Whether the check that gives its verdict has ended. Others may still run."""
    return kernel.final or deciding(kernel.checks).final


def pending(name: CheckName) -> CheckReport:
    return CheckReport(name, Verdict.UNKNOWN, "being checked", final=False)


def with_checks(kernel: KernelReport, checks: Sequence[CheckReport]) -> KernelReport:
    """`kernel` holds only what belongs to no check."""
    proved = {text for check in checks if check.verdict is Verdict.PROVED for text in check.discharges}
    assumptions = (*kernel.assumptions, *(each for check in checks for each in check.assumptions))
    return replace(
        kernel,
        verdict=deciding(checks).verdict,
        detail=deciding(checks).detail,
        assumptions=tuple(dict.fromkeys(each for each in assumptions if each.text not in proved)),
        diagnostics=(*kernel.diagnostics, *(each for check in checks for each in check.diagnostics)),
        final=all(check.final for check in checks),
        checks=tuple(checks),
        needs=tuple(dict.fromkeys(need for check in checks for need in check.needs)),
        seconds=kernel.seconds + sum(check.seconds for check in checks),
    )


def cut_short(check: CheckReport, reason: str) -> CheckReport:
    """A violation that was already found stands."""
    if check.final or check.verdict is Verdict.VIOLATION:
        return replace(check, final=True)
    return replace(check, detail=reason, final=True)


def stopped(kernel: KernelReport, reason: str) -> KernelReport:
    """With each check that was still running cut short."""
    if kernel.final:
        return kernel
    checks = tuple(cut_short(check, reason) for check in kernel.checks)
    return replace(kernel, detail=deciding(checks).detail, checks=checks, final=True)


def unchecked(
    name: str, span: Span, checks: Iterable[CheckName], reason: str, cause: Span | None = None
) -> KernelReport:
    """A kernel that no check can look at."""
    unknown = tuple(CheckReport(check, Verdict.UNKNOWN, reason) for check in checks)
    diagnostics = (not_checked(reason, cause or span),)
    return KernelReport(name, span, Verdict.UNKNOWN, reason, diagnostics=diagnostics, checks=unknown)


def not_checked(reason: str, span: Span) -> Diagnostic:
    return Diagnostic(Code.NOT_CHECKED, Severity.INFORMATION, f"Not checked: {reason.rstrip('.')}.", span)
