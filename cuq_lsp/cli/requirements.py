"""`check --require`: the least verdict that every kernel must have, as a whole or in one check."""

from argparse import ArgumentTypeError
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuq_lsp.report.findings import CheckName, KernelReport, Verdict
from cuq_lsp.report.verdicts import is_worse

_ALL = "all"
_LEVELS = (Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED)


@dataclass(frozen=True)
class Requirement:
    check: str  # a check's name or `all`; empty for the kernel's own verdict
    level: Verdict

    @staticmethod
    def read(text: str) -> "Requirement":
        check, _, level = (part.strip() for part in text.lower().rpartition("="))
        if check not in ("", _ALL, *CheckName):
            raise ArgumentTypeError(
                f"there is no check {check!r}; choose from {', '.join([*CheckName, _ALL])}"
            )
        if level not in _LEVELS:
            raise ArgumentTypeError(f"there is no level {level!r}; choose from {', '.join(_LEVELS)}")
        return Requirement(check, Verdict(level))

    def complaints(self, kernels: Sequence[KernelReport]) -> Iterator[str]:
        if not kernels:
            yield f"not {self.level}: no kernel was found"
        short: dict[str, list[str]] = {}
        for kernel in kernels:
            for heading in self._unmet_by(kernel):
                short.setdefault(heading, []).append(kernel.name)
        yield from (f"{heading}: {', '.join(names)}" for heading, names in short.items())

    def _unmet_by(self, kernel: KernelReport) -> Iterator[str]:
        if not self.check:
            yield from [f"not {self.level}"] if is_worse(kernel.verdict, self.level) else ()
            return
        checks = [check for check in kernel.checks if self.check in (_ALL, check.name)]
        if not checks:
            yield f"{self.check} is required, but is not among the checks that ran"
        yield from (f"{each.name} not {self.level}" for each in checks if is_worse(each.verdict, self.level))
