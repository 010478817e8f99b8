"""The syntax of `// cuq:` comments. Users store these, so whatever parses today must always parse."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedInput

from cuq_lsp.base.spans import Span

Node = Tree[Token]

_LONGEST = 1000  # characters
_DEEPEST = 100  # nested operators
_EXAMPLES = {
    "block": "block = 256` or `block = (16, 16), grid = 1",
    "grid": "grid = 1` or `block = (16, 16), grid = (4, 4)",
    "requires": "requires stride >= n && *lock == 0",
    "target": "target = sm_90",
    "cooperative": "cooperative",
    "cluster": "cluster = 2",
    "dependent": "dependent",
    "ready": "ready weights` or `ready(weights, bias)",
    "box": "box a_map = (64, 128) of f16",
    "allow": "allow(data-race) the reason` or `allow(data-race: tile) the reason",
}


class InvalidComment(Exception):
    """The message says what is wrong, for the user."""


@dataclass(frozen=True)
class Complaint:
    span: Span
    message: str


def parse_comment(body: str) -> list[Node]:
    """A node for each directive in the text after the colon."""
    if len(body) > _LONGEST:
        raise InvalidComment(f"a `// cuq:` comment may be at most {_LONGEST} characters long")
    try:
        directives = nodes(_parser().parse(body))
    except UnexpectedInput as error:
        raise InvalidComment(_explain(body, error)) from None
    level = directives
    for _ in range(_DEEPEST):
        level = [child for node in level for child in nodes(node)]
    if level:
        raise InvalidComment(f"a condition may nest at most {_DEEPEST} operators")
    return directives


def nodes(node: Node) -> list[Node]:
    return [child for child in node.children if isinstance(child, Tree)]


def tokens(node: Node) -> list[Token]:
    return [child for child in node.children if isinstance(child, Token)]


def text_of(node: Node, body: str) -> str:
    return body[node.meta.start_pos : node.meta.end_pos]


def keyword_of(body: str) -> str:
    return re.split(r"\W", body, maxsplit=1)[0].lower()


def _explain(body: str, error: UnexpectedInput) -> str:
    keyword = keyword_of(body)
    if keyword not in _EXAMPLES:
        found = f", not `{keyword}`" if keyword else ""
        *others, last = (f"`{each}`" for each in _EXAMPLES)
        return f"expected {', '.join(others)} or {last}{found}"
    at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
    where = "ends too early" if at_end else f"cannot be read from `{body[error.pos_in_stream or 0 :][:20]}`"
    return f"this comment {where}; write it like `{_EXAMPLES[keyword]}`"


def warm_up() -> None:
    _parser()


@functools.cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("comments.lark").read_text(encoding="utf-8")
    return Lark(grammar, start="comment", parser="lalr", propagate_positions=True)
