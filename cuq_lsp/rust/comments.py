"""Finds `// cuq:` directives in comments, however they are punctuated or wrapped over lines."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from cuq_lsp.rust.model import Comment
from cuq_lsp.rust.syntax import Syntax

_LINE_OPENER = re.compile(r"//[/!]?")
_PREFIX = re.compile(r"cuq\s*:", re.IGNORECASE)
_LOOSE_PREFIX = re.compile(r"[#@\[]?cuq(?:[-_]lsp)?\b[\s\]:\uff1a;,.=-]*", re.IGNORECASE)
_ALLOW = re.compile(r"allow\s*\(", re.IGNORECASE)
_KEYWORD = re.compile(
    r"\b(?:(?:block|grid|cluster|target)\s*=|requires\b(?=.*[=<>(])|(?:cooperative|dependent)$)",
    re.IGNORECASE,
)
_MISTYPED = re.compile(r"(?:\w+\s*=|(?:block|grid)[\s:]+)\s*[\d(]|allow\s+\w+[-_]\w", re.IGNORECASE)
_TWO_WORDS = re.compile(r"\w\s+\w")  # which prose has, and an expression does not
_LEADING_OPERATOR = re.compile(r"(?:[=!<>]=|<<|>>|[-+*/%<>&|^])\s+[\w(*!]")
_TRAILING_OPERATOR = re.compile(r"(?:[-+*/%<>=&|^:]|\brequires)$", re.IGNORECASE)
_TARGET = re.compile(r'(?:^|[,;])\s*target\s*=\s*"?(?:sm|compute)_(\d{2,3})(?!\d)', re.IGNORECASE)


def stated_sms(comment: Comment) -> list[int]:
    """Read apart from the other directives, because the compiler has to be told."""
    code = _without_remark(comment.body)
    return [] if _ALLOW.match(code) else [int(number) for number in _TARGET.findall(code)]


def directives(syntax: Syntax, node: Node) -> list[Comment]:
    """Those of a block comment, or of the run of line comments that `node` starts."""
    found: list[Comment] = []
    last: Comment | None = None  # the directive above, with no other text since
    for line in _block_lines(syntax, node) if node.type == "block_comment" else _run(syntax, node):
        body = _after_prefix(line.body)
        if last and _continues(last.body, line.body if body is None else body, has_prefix=body is not None):
            found[-1] = last = _joined(last, line, line.body if body is None else body)
        elif body is not None or (last and _is_directive(line.body)):
            last = replace(line, body=line.body if body is None else body)
            found.append(last)
        elif line.body:
            last = None
    return found


def _run(syntax: Syntax, node: Node) -> Iterator[Comment]:
    if _follows(syntax, node.prev_named_sibling, node):
        return
    while True:
        text, span = syntax.text(node).rstrip(), syntax.span(node)
        span = replace(span, end_line=span.line, end_column=span.column + len(text))
        yield Comment(text, span, _LINE_OPENER.sub("", text, count=1).strip(), syntax.starts_line(node))
        below = node.next_named_sibling
        if below is None or not _follows(syntax, node, below):
            return
        node = below


def _follows(syntax: Syntax, above: Node | None, below: Node) -> bool:
    return (
        above is not None
        and above.type == below.type == "line_comment"
        and above.start_point[0] + 1 == below.start_point[0]
        and syntax.starts_line(below)
    )


def _block_lines(syntax: Syntax, node: Node) -> Iterator[Comment]:
    text, span = syntax.text(node), syntax.span(node)
    for line in text[2:-2].removeprefix("!").split("\n"):
        yield Comment(text, span, line.strip().strip("*").strip(), syntax.starts_line(node))


def _after_prefix(line: str) -> str | None:
    """Without the colon, a line that starts with the name may just be a remark about Cuq."""
    if prefix := _PREFIX.match(line):
        return line[prefix.end() :].strip()
    prefix = _LOOSE_PREFIX.match(line)
    rest = line[prefix.end() :] if prefix else ""
    return rest if _is_directive(rest) or _MISTYPED.match(rest) else None


def _is_directive(text: str) -> bool:
    code = _without_remark(text)
    return bool(_ALLOW.match(code) or (_KEYWORD.match(code) and not _is_prose(code)))


def _is_prose(code: str) -> bool:
    return _TWO_WORDS.search(_KEYWORD.sub(",", code)) is not None


def _continues(above: str, below: str, has_prefix: bool) -> bool:
    above, below = _without_remark(above), _without_remark(below)
    if _ALLOW.match(above) or not below:
        return False
    if below.startswith(("&&", "||")) or (_LEADING_OPERATOR.match(below) and not _is_prose(below)):
        return True
    is_open = not above or _TRAILING_OPERATOR.search(above) or above.count("(") > above.count(")")
    return bool(is_open) and not (has_prefix and _is_directive(below))


def _joined(first: Comment, line: Comment, body: str) -> Comment:
    span = replace(first.span, end_line=line.span.end_line, end_column=line.span.end_column)
    text = first.text if span == first.span else f"{first.text}\n{line.text}"
    return Comment(text, span, f"{_without_remark(first.body)} {body}".strip(), first.alone)


def _without_remark(text: str) -> str:
    return text.partition("//")[0].rstrip()
