"""The PTX of each atomic, fence and barrier, as an inlay hint after it."""

from collections.abc import Iterable

from lsprotocol import types

from cuq_lsp.server.features.view import View


def hints(views: Iterable[View], path: str, visible: types.Range) -> list[types.InlayHint]:
    found = {}
    for view in views:
        for operation in (each for kernel in view.snapshot.report.kernels for each in kernel.operations):
            where = view.range(operation.span) if operation.span.file == path else None
            if where and visible.start <= where.end <= visible.end:
                label = " ".join(operation.ptx.split())
                found[operation.span, label] = types.InlayHint(where.end, label, padding_left=True)
    return sorted(found.values(), key=lambda hint: hint.position)
