"""Source files as people save them: with or without a BOM, with either line end."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from cuq_lsp.base.spans import Edit, Span

_BOM = "\ufeff"


def read_source(path: str | Path) -> str:
    """The text that spans refer to: no BOM, and line feeds for line ends."""
    return normalise(Path(path).read_bytes().decode("utf-8", "replace"))


def read_if_present(path: str) -> str | None:
    try:
        return read_source(path) if os.path.isfile(path) else None
    except OSError:
        return None


def normalise(text: str) -> str:
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def digest(text: str) -> str:
    """Identifies a text whatever its BOM and line ends, so that an edit can name what it was made for."""
    return hashlib.sha256(normalise(text).encode("utf-8", "replace")).hexdigest()


def excerpt(text: str, span: Span) -> str:
    start, end = offsets(text, span)
    return text[start:end]


def offsets(text: str, span: Span) -> tuple[int, int]:
    return _offsets(_line_starts(text), span)


def span_between(file: str, text: str, start: int, end: int) -> Span:
    def position(offset: int) -> tuple[int, int]:
        return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)

    return Span(file, *position(start), *position(end))


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits that do not overlap, keeping the BOM and line ends of `text`."""
    body = text.removeprefix(_BOM)
    mark = text[: len(text) - len(body)]
    line_end = "\r\n" if body.count("\r\n") * 2 > body.count("\n") else "\n"
    starts = _line_starts(body)
    for edit in sorted(edits, key=lambda edit: edit.span)[::-1]:
        start, end = _offsets(starts, edit.span)
        body = body[:start] + edit.text.replace("\n", line_end) + body[end:]
    return mark + body


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one. Symlinks and permissions are kept."""
    target = path.resolve()
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".cuq-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def _line_starts(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]


def _offsets(starts: list[int], span: Span) -> tuple[int, int]:
    last = len(starts) - 1
    return (
        starts[min(span.line - 1, last)] + span.column - 1,
        starts[min(span.end_line - 1, last)] + span.end_column - 1,
    )
