"""`// cuq: allow(code: buffer) reason`, which silences a finding on its line or the next line of code."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cuq_lsp.assume.comments import InvalidComment, Node, keyword_of, nodes, parse_comment, tokens
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Load
from cuq_lsp.kernel.walk import access_of, by_site
from cuq_lsp.report.findings import Code, Diagnostic
from cuq_lsp.rust import Comment

_ALLOWABLE = [code for code in Code if code not in (Code.INVALID_COMMENT, Code.UNUSED_ALLOW)]


@dataclass(frozen=True)
class Allow:
    targets: tuple[tuple[Code, str], ...]  # each code with the buffer that is named for it, if one is
    reason: str
    span: Span
    line: int  # the line that it speaks for
    subject: str  # the text of that line

    def buffers(self, code: Code) -> list[str]:
        return [buffer for each, buffer in self.targets if each is code]

    def text_for(self, code: Code) -> str:
        return f"allow({', '.join(f'{code}: {name}' if name else code for name in self.buffers(code))})"

    def is_at(self, span: Span) -> bool:
        return (span.file, span.line) == (self.span.file, self.line)


class Allowances:
    """Decides which findings of one kernel the comments silence."""

    def __init__(self, allows: list[Allow], lowered: Lowered) -> None:
        self._allows = allows
        self._lowered = lowered
        self._chosen: dict[tuple[Allow, Code], str] = {}

    def at(self, diagnostic: Diagnostic) -> Iterator[Allow]:
        """Those for its code, on its line or that of either access."""
        spans = [diagnostic.span, *(related.span for related in diagnostic.related)]
        return (
            each for each in self._allows if each.buffers(diagnostic.code) and any(map(each.is_at, spans))
        )

    def covering(self, diagnostic: Diagnostic, buffer: str | None) -> Allow | None:
        return next(
            (each for each in self.at(diagnostic) if self._covers(each, diagnostic.code, buffer)), None
        )

    def _covers(self, allow: Allow, code: Code, buffer: str | None) -> bool:
        named = allow.buffers(code)
        if buffer is None or buffer in named:
            return (buffer or "") in named
        written, accessed = self._buffers_at(allow)
        if buffer not in accessed:
            # The line is the weak flag or fence, which is one cause whatever data it guards.
            return "" in named or bool(accessed.intersection(named))
        if "" not in named or buffer not in (written or accessed):
            return False
        return (
            self._chosen.setdefault((allow, code), buffer) == buffer
        )  # of several, the first with a finding

    def _buffers_at(self, allow: Allow) -> tuple[set[str], set[str]]:
        """Those that the line writes, and all that it accesses. A thread's own arrays do not count."""
        lowered = self._lowered
        written, accessed = set(), set()
        for site, stmt in by_site(lowered.kernel.body).items():
            access, origin = access_of(stmt), lowered.origins.get(site)
            is_here = origin is not None and any(map(allow.is_at, origin.frames))
            if access and is_here and lowered.kernel.buffers[access.buffer].space is not Space.LOCAL:
                name = lowered.buffer_origins[access.buffer].name
                accessed.add(name)
                if not isinstance(stmt, Load):
                    written.add(name)
        return written, accessed


def is_allow(comment: Comment) -> bool:
    return keyword_of(comment.body) == "allow"


def read_allow(comment: Comment, sources: Mapping[str, str]) -> Allow:
    [allow] = parse_comment(comment.body)
    reason = "".join(tokens(allow)).lstrip(":-;, ")
    span = comment.span
    lines, line = sources[span.file].split("\n"), span.line
    if comment.alone:
        below = [lines[span.end_line - 1][span.end_column - 1 :], *lines[span.end_line :]]
        line = next((n for n, text in enumerate(below, span.end_line) if not _is_preamble(text)), line)
    return Allow(tuple(map(_target, nodes(allow))), reason, span, line, lines[line - 1])


def _target(node: Node) -> tuple[Code, str]:
    """A buffer may be written as a message shows it: `*sum`, `tile[3]`."""
    code, *buffer = tokens(node)
    return _code(code), re.sub(r"[`*&]|\[.*", "", "".join(buffer))


def _is_preamble(line: str) -> bool:
    text = line.strip()
    return (
        not text
        or text.startswith("//")
        or re.fullmatch(r"/\*.*\*/", text) is not None
        or (text.startswith("#[") and text.endswith("]"))
    )


def _code(word: str) -> Code:
    name = word.lower().replace("_", "-")
    if name not in _ALLOWABLE:
        raise InvalidComment(f"`{word}` cannot be allowed; the codes are {', '.join(_ALLOWABLE)}")
    return Code(name)
