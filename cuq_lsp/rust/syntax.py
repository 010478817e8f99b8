"""Rust syntax trees, with positions counted as rustc counts them."""

import re
from collections.abc import Iterator

import tree_sitter
import tree_sitter_rust
from tree_sitter import Node

from cuq_lsp.base.spans import Span
from cuq_lsp.rust.recent import keep_recent

_LANGUAGE = tree_sitter.Language(tree_sitter_rust.language())
COMMENTS = ("line_comment", "block_comment")
_REPEAT_MARK = re.compile(rb"\)\s*[,;]?\s*[*+?]")


class Syntax:
    """One file. Its text has no BOM and only line feeds."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.source = text.encode("utf-8", "replace")
        self.root = tree_sitter.Parser(_LANGUAGE).parse(self.source).root_node

    def text(self, node: Node | None) -> str:
        return self.source[node.start_byte : node.end_byte].decode("utf-8", "replace") if node else ""

    def field(self, node: Node, name: str) -> str:
        return self.text(node.child_by_field_name(name))

    def span(self, first: Node, last: Node | None = None) -> Span:
        last = last or first
        (line, column), (end_line, end_column) = first.start_point, last.end_point
        return Span(
            self.path,
            line + 1,
            self._column(first.start_byte, column),
            end_line + 1,
            self._column(last.end_byte, end_column),
        )

    def starts_line(self, node: Node) -> bool:
        return not self.source[node.start_byte - node.start_point[1] : node.start_byte].strip()

    def is_code(self, offset: int) -> bool:
        """Whether a byte lies outside comments and strings."""
        node = self.root.descendant_for_byte_range(offset, offset + 1)
        return node is None or not re.search("comment|string", node.type)

    def opened(self, tokens: Node) -> Node:
        """The inside of a macro's brackets, read as code, at its true position in the file."""
        code = bytearray(self.source[: tokens.end_byte])
        for node in descendants(tokens):
            if node.type == "metavariable":
                code[node.start_byte] = ord("_")
            elif node.type == "token_repetition":
                _blank_repetition(code, node)
        first, last = tokens.children[0], tokens.children[-1]
        inside = tree_sitter.Range(first.end_point, last.start_point, first.end_byte, last.start_byte)
        return tree_sitter.Parser(_LANGUAGE, included_ranges=[inside]).parse(bytes(code)).root_node

    def expression(self, first: Node, last: Node) -> Node | None:
        """A run of a macro's tokens, read as an expression."""
        tokens = tree_sitter.Range(first.start_point, last.end_point, first.start_byte, last.end_byte)
        end = tree_sitter.Range(last.end_point, last.end_point, last.end_byte, last.end_byte + 1)
        code = self.source[: last.end_byte] + b";"
        root = tree_sitter.Parser(_LANGUAGE, included_ranges=[tokens, end]).parse(code).root_node
        return None if root.has_error else next(iter(operands(operands(root)[0])), None)

    def _column(self, offset: int, bytes_in: int) -> int:
        return len(self.source[offset - bytes_in : offset].decode("utf-8", "replace")) + 1


@keep_recent(files=32)
def parse(path: str, text: str) -> Syntax:
    return Syntax(path, text)


def descendants(root: Node) -> Iterator[Node]:
    """Every named node in source order, without recursion."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node.named_children[::-1]


def operands(node: Node | None) -> list[Node]:
    """Named children, less comments and attributes."""
    skipped = (*COMMENTS, "attribute_item")
    return [child for child in node.named_children if child.type not in skipped] if node else []


def _blank_repetition(code: bytearray, node: Node) -> None:
    """Leaves one copy of what `$( ... ),*` repeats."""
    closing = next((child for child in reversed(node.children) if child.type == ")"), None)
    mark = closing and _REPEAT_MARK.match(code, closing.start_byte)
    if mark:
        for start, end in ((node.start_byte, node.children[1].end_byte), mark.span()):
            code[start:end] = re.sub(rb"[^\n]", b" ", code[start:end])
