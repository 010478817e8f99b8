"""Hovers: a kernel's verdicts, needs and assumptions, or the PTX of an atomic, fence or barrier."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from lsprotocol import types

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import KernelReport, SyncOperation
from cuq_lsp.report.headlines import check_state
from cuq_lsp.server.features import commands
from cuq_lsp.server.features.lenses import summary
from cuq_lsp.server.features.markdown import code_block, prose
from cuq_lsp.server.features.view import View


def hover(
    views: Sequence[View], path: str, position: types.Position, markdown: bool, links: bool
) -> types.Hover | None:
    """With `links`, a finding that has a witness leads to it."""
    writer = _Writer(markdown)
    found = list(_witness_links(views, path, position)) if links else []
    return writer.hover(*_described(views, path, position, writer), found)


def _witness_links(views: Iterable[View], path: str, position: types.Position) -> Iterator[str]:
    for view in views:
        for kernel, finding in view.snapshot.findings():
            if finding.trace and finding.span.file == path and _around(view, finding.span, position):
                show = commands.witness_command(view, kernel, finding)
                yield f"[{prose(show.title)}](command:{show.command}?{quote(json.dumps(show.arguments))})"


def _described(
    views: Iterable[View], path: str, position: types.Position, writer: "_Writer"
) -> tuple[Iterable[str], types.Range | None]:
    for view in views:
        for kernel in view.snapshot.kernels_in(path):
            if where := _around(view, kernel.span, position):
                return writer.kernel(view, kernel), where
        operations = dict.fromkeys(
            operation
            for kernel in view.snapshot.report.kernels
            for operation in kernel.operations
            if operation.span.file == path and _around(view, operation.span, position)
        )
        if operations:
            innermost = max(operation.span for operation in operations)
            # A helper's operation has one entry for each way in which it is called.
            chosen = (operation for operation in operations if operation.span == innermost)
            paragraphs = (paragraph for each in chosen for paragraph in writer.operation(view, each))
            return dict.fromkeys(paragraphs), view.range(innermost)
    return (), None


def _around(view: View, span: Span, position: types.Position) -> types.Range | None:
    where = view.range(span)
    return where if where and where.start <= position <= where.end else None


class _Writer:
    def __init__(self, markdown: bool) -> None:
        self._markdown = markdown

    def hover(
        self, paragraphs: Iterable[str], where: types.Range | None, links: list[str]
    ) -> types.Hover | None:
        kind = types.MarkupKind.Markdown if self._markdown else types.MarkupKind.PlainText
        text = "\n\n".join(filter(None, (" · ".join(links), *paragraphs)))
        return types.Hover(types.MarkupContent(kind, text), where) if text else None

    def kernel(self, view: View, kernel: KernelReport) -> Iterator[str]:
        title = self._text(summary(view, kernel))
        yield f"**{title}**" if self._markdown else title
        if not (view.staleness() or title.endswith(self._text(kernel.detail))):
            yield "\n".join(
                self._item(view, f"{each.name} {check_state(each)}: {each.detail}", each.place, kernel.span)
                for each in kernel.checks
            )
        if kernel.needs:
            yield "Needs of its caller:"
            yield "\n".join(self._item(view, f"`{need}`", None, kernel.span) for need in kernel.needs)
        if kernel.assumptions:
            yield "Assuming:"
            yield "\n".join(
                self._item(view, f"{each.text} — {each.reason}", each.span, kernel.span)
                for each in kernel.assumptions
            )

    def operation(self, view: View, operation: SyncOperation) -> Iterator[str]:
        yield code_block(operation.ptx, "ptx") if self._markdown else operation.ptx
        yield self._text(operation.explanation)
        yield "\n".join(
            self._item(view, each.message, each.span, operation.span) for each in operation.orders
        )

    def _item(self, view: View, text: str, span: Span | None, origin: Span) -> str:
        location = view.location(span)
        if span is None or location is None:
            return f"- {self._text(text)}"
        line = location.range.start.line + 1
        place = f"line {line}" if span.file == origin.file else f"{os.path.basename(span.file)}:{line}"
        return f"- {self._text(f'{text} ({place})')}"

    def _text(self, text: str) -> str:
        return prose(text) if self._markdown else text
