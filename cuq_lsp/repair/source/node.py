"""A node of a Rust syntax tree, with navigation and the text edits that can be made at it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count

from tree_sitter import Node

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.rust.syntax import Syntax, descendants, operands

LOOPS = ("while_expression", "for_expression", "loop_expression")
BRANCHES = ("if_expression", "match_expression")
JUMPS = ("return_expression", "break_expression", "continue_expression", "try_expression")
_SEQUENCES = ("block", "source_file")


@dataclass(frozen=True)
class SyntaxNode:
    syntax: Syntax
    raw: Node

    @staticmethod
    def at(syntax: Syntax, span: Span) -> "SyntaxNode":
        """The smallest node that covers a span, also within the body of a macro."""
        node = SyntaxNode(syntax, syntax.root).covering(span)
        trees = [each for each in node.outwards() if each.kind == "token_tree" and each.span != span]
        if trees:
            return SyntaxNode(syntax, syntax.opened(trees[-1].raw)).covering(span)
        return node

    def covering(self, span: Span) -> "SyntaxNode":
        inner = next((child for child in self.children if child.span.contains(span)), None)
        return inner.covering(span) if inner else self

    @property
    def kind(self) -> str:
        return self.raw.type

    @property
    def text(self) -> str:
        return self.syntax.text(self.raw)

    @property
    def span(self) -> Span:
        return self.syntax.span(self.raw)

    @property
    def parent(self) -> "SyntaxNode | None":
        return self._wrap(self.raw.parent)

    @property
    def children(self) -> list["SyntaxNode"]:
        return [SyntaxNode(self.syntax, node) for node in operands(self.raw)]

    def field(self, name: str) -> "SyntaxNode | None":
        return self._wrap(self.raw.child_by_field_name(name))

    def outwards(self) -> Iterator["SyntaxNode"]:
        """Itself, then each node around it."""
        node: SyntaxNode | None = self
        while node:
            yield node
            node = node.parent

    def around(self, *kinds: str) -> "SyntaxNode | None":
        return next((node for node in self.outwards() if node.kind in kinds), None)

    def within(self, *kinds: str) -> list["SyntaxNode"]:
        return [SyntaxNode(self.syntax, node) for node in descendants(self.raw) if node.type in kinds]

    def statements(self) -> list["SyntaxNode"]:
        """Those that hold it within its function, innermost first."""
        found = []
        for node in self.outwards():
            if node.kind == "function_item":
                break
            if node.parent and node.parent.kind in _SEQUENCES:
                found.append(node)
        return found

    @property
    def is_value(self) -> bool:
        """For a statement: whether it may be the value of its block."""
        is_last = self.parent is not None and self.parent.children[-1] == self
        inner = self.children[0] if self.kind == "expression_statement" else self
        if not is_last or self.text.endswith(";") or inner.kind in ("while_expression", "for_expression"):
            return False
        return not _is_unit(self)

    @property
    def is_unsafe(self) -> bool:
        """Whether an unsafe call can stand here as it is."""
        around = self.parent and self.parent.around("unsafe_block", "function_item")
        if around is None or around.kind == "unsafe_block":
            return around is not None
        modifiers = around.children and [
            each for each in around.children if each.kind == "function_modifiers"
        ]
        return any("unsafe" in each.text for each in modifiers) and not around.within("unsafe_block")

    @property
    def indent(self) -> str:
        start = self.raw.start_byte
        line = self.syntax.source[start - self.raw.start_point[1] : start].decode("utf-8", "replace")
        return line[: len(line) - len(line.lstrip())]

    @property
    def gap(self) -> str:
        """What separates a statement from the next one."""
        return f"\n{self.indent}" if self.syntax.starts_line(self.raw) else " "

    def mentions(self, name: str) -> list["SyntaxNode"]:
        """Of a variable's name, anywhere in the function around this node."""
        *_, root = self.outwards()
        scope = self.around("function_item") or root
        return [
            each for each in scope.within("identifier", "shorthand_field_identifier") if each.text == name
        ]

    def unused_name(self, stem: str) -> str:
        """For a new variable that hides no other."""
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        return next(name for name in names if not self.mentions(name))

    def replaced(self, text: str) -> Edit:
        return Edit(self.span, text)

    def prefixed(self, text: str) -> Edit:
        span = self.span
        return Edit(replace(span, end_line=span.line, end_column=span.column), text)

    def suffixed(self, text: str) -> Edit:
        span = self.span
        return Edit(replace(span, line=span.end_line, column=span.end_column), text)

    def preceded_by(self, statement: str) -> tuple[Edit, ...]:
        """Goes above the comments and attributes that belong to this statement."""
        first = self.raw
        while (above := first.prev_named_sibling) and self._heads(above, first):
            first = above
        return (SyntaxNode(self.syntax, first).prefixed(statement + self.gap),)

    def followed_by(self, statement: str) -> tuple[Edit, ...]:
        """Goes below a comment that ends this statement's line. The statement is not a value."""
        comment = self.raw.next_named_sibling
        ends_line = comment and comment.type == "line_comment" and not self.syntax.starts_line(comment)
        ending = "" if self.text.endswith((";", "}")) else ";"
        if comment and ends_line and not ending:
            return (SyntaxNode(self.syntax, comment).suffixed(f"\n{self.indent}{statement}"),)
        return (self.suffixed(ending + self.gap + statement),)

    def _heads(self, above: Node, below: Node) -> bool:
        adjacent = above.end_point[0] + 1 >= below.start_point[0] and self.syntax.starts_line(above)
        return above.type == "attribute_item" or (above.type == "line_comment" and adjacent)

    def _wrap(self, node: Node | None) -> "SyntaxNode | None":
        return SyntaxNode(self.syntax, node) if node else None


def _is_unit(tail: SyntaxNode) -> bool:
    """Whether what uses the last expression of a block shows that it is `()`."""
    user = tail.parent.parent if tail.parent else None
    if user is None or user.kind in LOOPS:
        return True
    if user.kind == "function_item":
        return user.field("return_type") is None
    while user.parent and user.kind not in ("closure_expression", "let_declaration"):
        if user.parent.kind in _SEQUENCES:
            return not user.is_value
        if user.parent.kind not in (
            "expression_statement",
            "else_clause",
            "match_block",
            "match_arm",
            *BRANCHES,
        ):
            break
        user = user.parent
    return False
