"""`// cuq: allow(code) reason`, which silences the finding on its line or the next line of code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cuq_lsp.assume.comments import InvalidComment, keyword_of, parse_comment, tokens
from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import Code
from cuq_lsp.rust import Comment

_ALLOWABLE = [
    Code.WEAK_ORDERING,
    Code.NARROW_SCOPE,
    Code.DATA_RACE,
    Code.BARRIER_DIVERGENCE,
    Code.INVALID_ORDERING,
    Code.COMPILER_HAZARD,
    Code.ASSUMED_LAUNCH,
    Code.NOT_CHECKED,
]


@dataclass(frozen=True)
class Allow:
    codes: frozenset[Code]
    reason: str
    span: Span
    line: int  # the line that it speaks for
    subject: str  # the text of that line

    def covers(self, code: Code, spans: Iterable[Span]) -> bool:
        return code in self.codes and any((s.file, s.line) == (self.span.file, self.line) for s in spans)


def is_allow(comment: Comment) -> bool:
    return keyword_of(comment.body) == "allow"


def read_allow(comment: Comment, sources: Mapping[str, str]) -> Allow:
    words = tokens(parse_comment(comment.body)[0])
    codes = frozenset(_code(word) for word in words if word.type == "CODE")
    reason = "".join(word for word in words if word.type == "REASON").lstrip(":- ")
    lines, line = sources[comment.span.file].split("\n"), comment.span.line
    if comment.alone:
        line += next((n for n, text in enumerate(lines[line:], 1) if not _is_preamble(text)), 0)
    return Allow(codes, reason, comment.span, line, lines[line - 1])


def _is_preamble(line: str) -> bool:
    text = line.strip()
    return not text or text.startswith("//") or (text.startswith("#[") and text.endswith("]"))


def _code(word: str) -> Code:
    name = word.lower().replace("_", "-")
    if name not in _ALLOWABLE:
        raise InvalidComment(f"`{word}` cannot be allowed; the codes are {', '.join(_ALLOWABLE)}")
    return Code(name)
