"""What is said of the kernels that a `cfg` kept from the compiler."""

from dataclasses import dataclass, field

from cuq_lsp.report.findings import CheckName, KernelReport
from cuq_lsp.report.paths import shown
from cuq_lsp.report.verdicts import unchecked
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.cargo.settings import FEATURE_KEYS
from cuq_lsp.rust.disabled import disabled_kernels


@dataclass
class LeftOut:
    reports: list[KernelReport] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def left_out(compiled: Compiled, checks: list[CheckName]) -> LeftOut:
    """A kernel whose feature is off only by default is `unknown`, so that `--require` fails.

    Any other gets a notice: the project chose its features, or no setting could turn the kernel on.
    """
    unit, found = compiled.unit, LeftOut()
    by_default = unit.cargo is not None and not any(key in unit.settings for key in FEATURE_KEYS)
    for kernel in disabled_kernels(compiled):
        reason, span = f"this build leaves it out, under {kernel.condition}", kernel.name_span
        if by_default and "feature" in kernel.condition.replace("target_feature", ""):
            reason += "; set `features` or `all-features` in `[package.metadata.cuq]`"
            found.reports.append(unchecked(kernel.name, span, checks, reason))
        else:
            found.notices.append(f"`{kernel.name}` in {shown(span.file)} was not checked: {reason}")
    return found
