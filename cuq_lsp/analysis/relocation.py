"""Moves the spans of a kernel's report across an edit that did not touch the kernel."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, cast

from cuq_lsp.base.alignment import common_ends
from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import KernelReport, TraceStep


class _Touched(Exception):
    """The edit changed text that the report points at."""


@dataclass(frozen=True)
class _FileChange:
    old: list[str]
    new: list[str]
    lines: Mapping[int, int]  # old number to new, for lines whose code is the same
    comments_only: bool


class Relocation:
    """Where the lines of one version of a unit's files are in the next."""

    def __init__(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        self._changes = {
            file: _compare(old.get(file, ""), new.get(file, ""))
            for file in old.keys() | new.keys()
            if old.get(file) != new.get(file)
        }

    def is_confined_to(self, items: Iterable[tuple[Span, Span]]) -> bool:
        """Whether, comments apart, only the inside of these items changed. Each has its old and new span."""
        touched = {file for file, change in self._changes.items() if not change.comments_only}
        for was, now in items:
            change = self._changes.get(was.file)
            if (
                change
                and change.old[: was.line] == change.new[: now.line]
                and change.old[was.end_line - 1 :] == change.new[now.end_line - 1 :]
            ):
                touched.discard(was.file)
        return not touched

    def keeps(self, span: Span, now: Span) -> bool:
        """Whether the code in a span is unchanged, and is what `now` holds."""
        change = self._changes.get(span.file)
        if change is None:
            return span == now
        before, after = change.old[span.line - 1 : span.end_line], change.new[now.line - 1 : now.end_line]
        return span.file == now.file and [*filter(None, map(_code, before))] == [
            *filter(None, map(_code, after))
        ]

    def carry(self, report: KernelReport, files: Set[str]) -> KernelReport | None:
        """`files` are its `files_of`. An unmoved report stays the same object, which is not sent again."""
        if files.isdisjoint(self._changes):
            return report
        try:
            return cast(KernelReport, self._carry(report))
        except _Touched:
            return None

    def _carry(self, value: Any) -> Any:
        if isinstance(value, Span):
            return self._span(value)
        if isinstance(value, tuple):
            return tuple(map(self._carry, value))
        if not is_dataclass(value) or isinstance(value, type):
            return value
        moved = replace(
            value, **{field.name: self._carry(getattr(value, field.name)) for field in fields(value)}
        )
        if isinstance(moved, TraceStep) and moved.span and (change := self._changes.get(moved.span.file)):
            return replace(moved, source_line=change.new[moved.span.line - 1].strip())
        return moved

    def _span(self, span: Span) -> Span:
        change = self._changes.get(span.file)
        if change is None:
            return span
        line = change.lines.get(span.line)
        if line is None:
            raise _Touched
        end_line = line + span.end_line - span.line
        before, after = change.old[span.line - 1 : span.end_line], change.new[line - 1 : end_line]
        if before != after and (span.end_line > span.line or span.end_column > len(_code(before[0])) + 1):
            raise _Touched
        return Span(span.file, line, span.column, end_line, span.end_column)


def files_of(value: object) -> Iterator[str]:
    """Of all the spans in a report."""
    if isinstance(value, Span):
        yield value.file
    elif isinstance(value, tuple):
        for each in value:
            yield from files_of(each)
    elif is_dataclass(value):
        for field in fields(value):
            yield from files_of(getattr(value, field.name))


def _compare(old_text: str, new_text: str) -> _FileChange:
    """Only the two ends are matched: between them, a diff could take one repeated line for another."""
    old, new = old_text.split("\n"), new_text.split("\n")
    before, after = (
        {n: code for n, line in enumerate(text, 1) if (code := _code(line))} for text in (old, new)
    )
    head, tail = common_ends(list(before.values()), list(after.values()))
    was, now = ([*numbers[:head], *numbers[len(numbers) - tail :]] for numbers in (list(before), list(after)))
    return _FileChange(old, new, dict(zip(was, now, strict=True)), head == len(before) == len(after))


def _code(line: str) -> str:
    """The line without a comment, where that is sure to be one and is not meant for Cuq."""
    code, _, comment = line.partition("//")
    return line if '"' in code or "cuq" in comment.lower() or "*/" in comment else code.rstrip()
