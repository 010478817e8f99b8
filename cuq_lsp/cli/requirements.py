"""`check --require`: the least verdict that every kernel must have, as a whole or in one check."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from cuq_lsp.report.findings import CheckName, KernelReport, Verdict
from cuq_lsp.report.headlines import check_detail
from cuq_lsp.report.verdicts import deciding, is_worse

_ALL = "all"
_LEVELS = (Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED)


@dataclass(frozen=True)
class Shortfall:
    """A verdict that fails the run."""

    heading: str
    kernel: KernelReport | None = None
    reason: str = ""

    @property
    def in_full(self) -> str:
        return f"{self.heading}: {self.reason}" if self.reason else self.heading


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

    def unmet(
        self, kernels: Sequence[KernelReport], accepted: Callable[[KernelReport], Collection[str]]
    ) -> Iterator[Shortfall]:
        """`accepted` gives the checks of a kernel that a baseline judges instead."""
        if not kernels:
            yield Shortfall(f"not {self.level}: no kernel was found")
        for kernel in kernels:
            named = [check for check in kernel.checks if self.check in (_ALL, check.name)]
            if self.check and not named:
                yield Shortfall(f"{self.check} is required, but is not among the checks that ran", kernel)
            for check in named if self.check else [deciding(kernel.checks)]:
                if is_worse(check.verdict, self.level) and check.name not in accepted(kernel):
                    heading = f"{check.name} not {self.level}" if self.check else f"not {self.level}"
                    yield Shortfall(heading, kernel, check_detail(check))


def in_words(shortfalls: Iterable[Shortfall]) -> Iterator[str]:
    """One line for each way of falling short."""
    names: dict[str, dict[str, None]] = {}
    for each in shortfalls:
        names.setdefault(each.heading, {}).update({each.kernel.name: None} if each.kernel else {})
    for heading, kernels in names.items():
        yield f"{heading}: {', '.join(kernels)}" if kernels else heading
