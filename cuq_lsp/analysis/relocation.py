"""Moves the spans of a kernel's report across an edit that did not touch the kernel."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, cast

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import KernelReport, Step


class _Touched(Exception):
    """The edit changed text that the report points at."""


@dataclass(frozen=True)
class _FileChange:
    old: list[str]
    new: list[str]
    lines: Mapping[int, int]  # old number to new, for lines whose code is the same
    comments_only: bool
    # The first and last line of the changed stretch, in the old text and in the new.
    stretches: tuple[tuple[int, int], tuple[int, int]]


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
        for spans in items:
            change = self._changes.get(spans[0].file)
            if change and all(
                span.line < first and last < span.end_line
                for span, (first, last) in zip(spans, change.stretches, strict=True)
            ):
                touched.discard(spans[0].file)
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

    def carry(self, report: KernelReport) -> KernelReport | None:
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
        if isinstance(moved, Step) and moved.span and (change := self._changes.get(moved.span.file)):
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


def _compare(old_text: str, new_text: str) -> _FileChange:
    old, new = old_text.split("\n"), new_text.split("\n")
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    lines = {n + 1: n + 1 for n in range(head)} | {len(old) - n: len(new) - n for n in range(tail)}
    before, after = (
        [(n + 1, code) for n in range(head, len(text) - tail) if (code := _code(text[n]))]
        for text in (old, new)
    )
    comments_only = [code for _, code in before] == [code for _, code in after]
    if comments_only:
        lines |= {was: now for (was, _), (now, _) in zip(before, after, strict=True)}
    return _FileChange(
        old, new, lines, comments_only, ((head + 1, len(old) - tail), (head + 1, len(new) - tail))
    )


def _code(line: str) -> str:
    """The line without a comment, where that is sure to be one and is not meant for Cuq."""
    code, _, comment = line.partition("//")
    return line if '"' in code or "cuq" in comment.lower() or "*/" in comment else code.rstrip()
