"""Which kernel, and which of its findings, a command is about."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import KernelReport
from cuq_lsp.rust.outline import outline
from cuq_lsp.server.features.view import View


class NothingToShow(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Target:
    """A command's one argument. Every part is optional."""

    uri: str | None = None
    kernel: str | None = None
    line: int | None = None  # 0-based
    finding: int | None = None  # its position among the kernel's
    check: str | None = None

    @staticmethod
    def read(arguments: tuple[object, ...]) -> "Target":
        given = arguments[0] if arguments else None
        fields: dict[str, Any] = given if isinstance(given, dict) else {"uri": given}
        kinds = {"uri": str, "kernel": str, "line": int, "finding": int, "check": str}
        return Target(
            **{key: fields[key] for key, kind in kinds.items() if isinstance(fields.get(key), kind)}
        )


class Chosen(NamedTuple):
    view: View
    kernel: KernelReport
    finding: int | None


def target_of(view: View, kernel: KernelReport) -> dict[str, object]:
    name = view.range(kernel.span)
    line = {"line": name.start.line} if name else {}
    return {"uri": view.documents.uri(kernel.span.file), "kernel": kernel.name, **line}


def choose(views: Iterable[View], path: str, target: Target) -> Chosen:
    """The kernel with a finding on the line, else the one that the line is in, else the only one."""
    candidates = [
        Chosen(view, kernel, _finding_at(view, kernel, path, target.line))
        for view in views
        for kernel in view.snapshot.report.kernels
        if target.kernel in (None, kernel.name)
    ]
    in_file = [each for each in candidates if _is_in_file(each.kernel, path)]
    chosen = [each for each in candidates if each.finding is not None] or [
        each for each in in_file if _holds(each.view, each.kernel, path, target.line)
    ]
    if not (chosen or in_file):
        raise NothingToShow("There is no checked kernel here.")
    if not chosen and target.line is not None and len({each.kernel.name for each in in_file}) > 1:
        raise NothingToShow("Put the cursor in a kernel, or on one of its findings.")
    best = max(chosen or in_file, key=lambda each: bool(each.kernel.diagnostics))
    return best if target.finding is None else best._replace(finding=target.finding)


def _is_in_file(kernel: KernelReport, path: str) -> bool:
    return path in (kernel.span.file, *(each.span.file for each in kernel.diagnostics))


def _finding_at(view: View, kernel: KernelReport, path: str, line: int | None) -> int | None:
    """One that is underlined there comes before one that only points there."""

    def is_here(span: Span) -> bool:
        found = view.range(span) if span.file == path else None
        return found is not None and line is not None and found.start.line <= line <= found.end.line

    findings = list(enumerate(kernel.diagnostics))
    underlined = (at for at, each in findings if is_here(each.span))
    related = (at for at, each in findings if any(is_here(other.span) for other in each.related))
    return next(underlined, next(related, None))


def _holds(view: View, kernel: KernelReport, path: str, line: int | None) -> bool:
    """Whether the line is in the kernel's item, or among the comments above it."""
    name = view.range(kernel.span) if kernel.span.file == path else None
    if name is None or line is None:
        return False
    text = view.shown_text(path)
    declared, lines = outline(path, text), text.split("\n")
    items = [each.span for each in declared.functions] + [each.span for each in declared.macro_calls]
    item = next((each for each in items if each.line <= name.start.line + 1 <= each.end_line), None)
    if item is None or line >= item.end_line:
        return False
    return all(each.lstrip().startswith("//") for each in lines[line : item.line - 1])
