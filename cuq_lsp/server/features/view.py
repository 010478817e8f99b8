"""Maps spans in the checked text to LSP ranges in the editor's current text."""

import functools
import re
from bisect import bisect_right
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

from cuq_lsp.base.alignment import Alignment
from cuq_lsp.base.spans import Span
from cuq_lsp.server.state.checks import UnitState
from cuq_lsp.server.state.documents import Documents

CHECKING, EDITED = "Checking…", "Edited: save to check"


class View:
    """One unit's results at this moment. It must not be kept across an `await`."""

    def __init__(self, state: UnitState, documents: Documents, codec: PositionCodec) -> None:
        self.state = state
        self.snapshot = state.snapshot
        self.documents = documents
        self._codec = codec

    def offsets(self, span: Span) -> tuple[int, int] | None:
        """Where the span is in the editor's text. None if it was edited or its file is unknown."""
        checked = self.snapshot.texts.get(span.file)
        if checked is None:
            return None
        starts = _line_starts(checked).for_rustc
        start, end = (
            min(starts[min(line, len(starts)) - 1] + column - 1, len(checked))
            for line, column in ((span.line, span.column), (span.end_line, span.end_column))
        )
        return _alignment(checked, self.shown_text(span.file)).follow(start, end)

    def range(self, span: Span) -> types.Range | None:
        offsets = self.offsets(span)
        return types.Range(*(self._position(span.file, offset) for offset in offsets)) if offsets else None

    def location(self, span: Span | None) -> types.Location | None:
        found = self.range(span) if span else None
        return types.Location(self.documents.uri(span.file), found) if span and found else None

    def shown_text(self, path: str) -> str:
        document = self.documents.at(path)
        if document is None:
            return self.snapshot.texts[path]
        return document.text if document.replacement is None else document.replacement

    @functools.cached_property
    def edited_files(self) -> list[str]:
        """Those of the texts that the results depend on that differ in the editor."""
        texts = self.snapshot.texts
        return [
            path for path in self.documents.paths() if path in texts and self.shown_text(path) != texts[path]
        ]

    def staleness(self) -> str:
        """Why the results are not those of the text on screen. Empty if they are."""
        if self.state.outdated:
            return CHECKING
        return EDITED if self.edited_files else ""

    def _position(self, path: str, offset: int) -> types.Position:
        text = self.shown_text(path)
        starts = _line_starts(text).for_client
        line = bisect_right(starts, offset) - 1
        before = text[starts[line] : offset]
        if line == 0 and (document := self.documents.at(path)) and document.has_bom:
            before += "\ufeff"
        return types.Position(line, len(before) if before.isascii() else self._codec.client_num_units(before))


class _LineStarts(NamedTuple):
    for_rustc: list[int]
    for_client: list[int]  # to LSP a lone carriage return also ends a line


@functools.lru_cache(maxsize=32)
def _line_starts(text: str) -> _LineStarts:
    starts = [0, *(match.end() for match in re.finditer("[\r\n]", text))]
    return _LineStarts([start for start in starts if start == 0 or text[start - 1] == "\n"], starts)


_alignment = functools.lru_cache(maxsize=16)(Alignment)
