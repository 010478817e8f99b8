"""Reads the declarations of one file from its syntax tree."""

import re
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from cuq_lsp.rust.comments import directives
from cuq_lsp.rust.declarations import (
    Attribute,
    Declaration,
    Function,
    MacroCall,
    ValueDeclaration,
)
from cuq_lsp.rust.model import Comment, Parameter
from cuq_lsp.rust.recent import keep_recent
from cuq_lsp.rust.syntax import COMMENTS, Syntax, operands, parse

_ITEM_KEYWORD = re.compile(r"\b(fn|static|mod)\s")
# Most statements and expressions hold nothing that an outline lists.
_MAY_HOLD_ANY = re.compile(rb"fn|const|static|mod|!|/[/*]")
_ATTRIBUTE = re.compile(r"\s*(?:[\w:\s]*::\s*)?(\w+)\s*(?:=(.*)|[(\[{](.*)[)\]}])?\s*", re.DOTALL)
_VALUE_KINDS = {"const_item": "const", "static_item": "static"}
_MAX_MACRO_DEPTH = 8


@dataclass
class Outline:
    functions: list[Function] = field(default_factory=list)
    values: list[ValueDeclaration] = field(default_factory=list)
    modules: list[Declaration] = field(default_factory=list)  # those kept in other files
    macros: dict[str, str] = field(default_factory=dict)  # the text of each `macro_rules!`
    macro_calls: list[MacroCall] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    crate_attributes: list[Attribute] = field(default_factory=list)

    @property
    def no_std(self) -> bool:
        return any(attribute.name == "no_std" for attribute in self.crate_attributes)


@keep_recent(files=512)
def outline(path: str, text: str) -> Outline:
    return _Reader(parse(path, text)).read()


def split_arguments(text: str) -> list[str]:
    """Splits at the commas that no bracket or string holds."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(r'"(?:\\.|[^"\\])*"|[(\[{]|[)\]}]|,', text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


@dataclass(frozen=True)
class _Context:
    scope: tuple[str, ...] = ()
    container: Node | None = None  # the impl or trait that it is a member of
    macro: str = ""
    macro_depth: int = 0


class _Reader:
    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self.found = Outline()

    def read(self) -> Outline:
        pending = [(self.syntax.root, _Context())]
        while pending:
            node, context = pending.pop()
            self._record(node, context)
            if node.type == "token_tree" and (code := self._macro_code(node, context)):
                pending.append((code, replace(context, macro_depth=context.macro_depth + 1)))
            elif node.named_child_count and _MAY_HOLD_ANY.search(self.syntax.source, *node.byte_range):
                inner = self._inside(node, context)
                pending += [(child, inner) for child in reversed(node.named_children)]
        return self.found

    def _macro_code(self, tokens: Node, context: _Context) -> Node | None:
        is_macro = tokens.parent is not None and tokens.parent.type in ("macro_rule", "macro_invocation")
        if (
            is_macro
            and context.macro_depth < _MAX_MACRO_DEPTH
            and _ITEM_KEYWORD.search(self.syntax.text(tokens))
        ):
            return self.syntax.opened(tokens)
        return None

    def _inside(self, node: Node, context: _Context) -> _Context:
        match node.type:
            case "mod_item" | "function_item":
                return replace(context, scope=(*context.scope, self._name(node)), container=None)
            case "impl_item" | "trait_item":
                return replace(context, container=node)
            case "const_item" | "static_item":
                return replace(context, container=None)
            case "macro_definition":
                return replace(context, macro=self._name(node))
        return context

    def _record(self, node: Node, context: _Context) -> None:
        kind = node.type
        if kind == "function_item":
            self.found.functions.append(self._function(node, context))
        elif kind in _VALUE_KINDS:
            self.found.values.append(self._value(node, context))
        elif kind == "mod_item" and node.child_by_field_name("body") is None:
            self.found.modules.append(self._declaration(node, context))
        elif kind == "macro_definition":
            self.found.macros[self._name(node)] = self.syntax.text(node)
        elif kind == "macro_invocation":
            self.found.macro_calls.append(self._macro_call(node))
        elif kind in COMMENTS:
            self.found.comments += directives(self.syntax, node)
        elif kind == "inner_attribute_item" and not context.scope:
            self.found.crate_attributes += self._attribute(node)

    def _name(self, node: Node) -> str:
        return self.syntax.field(node, "name").removeprefix("r#")

    def _declaration(self, node: Node, context: _Context) -> Declaration:
        marks = [mark for mark in _preamble(node) if mark.type == "attribute_item"]
        span = self.syntax.span(marks[0] if marks else node, node)
        attributes = tuple(attribute for mark in marks for attribute in self._attribute(mark))
        return Declaration(self._name(node), context.scope, span, attributes, context.macro)

    def _attribute(self, item: Node) -> list[Attribute]:
        pending = [self.syntax.text(node) for node in operands(item)]
        attributes = []
        while pending:
            parts = _ATTRIBUTE.fullmatch(pending.pop(0))
            if parts is None:
                continue
            name, arguments = parts[1], (parts[2] or parts[3] or "").strip()
            if name in ("unsafe", "cfg_attr"):
                pending += split_arguments(arguments)[name == "cfg_attr" :]
            else:
                attributes.append(Attribute(name, arguments, self.syntax.span(item)))
        return attributes

    def _comments_above(self, node: Node) -> tuple[Comment, ...]:
        marks = (mark for mark in _preamble(node) if mark.type in COMMENTS)
        return tuple(comment for mark in marks for comment in directives(self.syntax, mark) if comment.alone)

    def _function(self, node: Node, context: _Context) -> Function:
        head = {child.type: self.syntax.text(child) for child in node.named_children if child.type != "block"}
        abi = re.search(r'"(.*)"', head.get("function_modifiers", ""))
        parameters = operands(node.child_by_field_name("parameters"))
        return Function(
            **vars(self._declaration(node, context)),
            name_span=self.syntax.span(node.child_by_field_name("name") or node),
            abi=abi[1] if abi else "",
            public=head.get("visibility_modifier") == "pub",
            parameters=tuple(map(self._parameter, parameters)),
            generics=tuple(map(self._name, _generic_parameters(node))),
            comments=self._comments_above(node),
            outer_generics=tuple(map(self._name, _generic_parameters(context.container))),
        )

    def _parameter(self, node: Node) -> Parameter:
        if node.type == "self_parameter":
            return Parameter("self", self.syntax.span(node), self.syntax.text(node))
        name = self.syntax.field(node, "pattern").removeprefix("r#")
        return Parameter(name, self.syntax.span(node), self.syntax.field(node, "type"))

    def _value(self, node: Node, context: _Context) -> ValueDeclaration:
        declaration, container = self._declaration(node, context), context.container
        return ValueDeclaration(
            **vars(declaration),
            kind=_VALUE_KINDS[node.type],
            value=self.syntax.field(node, "value"),
            owner=self.syntax.field(container, "type") if container else "",
            container=self.syntax.span(container) if container else declaration.span,
        )

    def _macro_call(self, node: Node) -> MacroCall:
        words = [word for word in node.children[-1].named_children if word.type == "identifier"]
        statement = node.parent if node.parent and node.parent.type == "expression_statement" else node
        return MacroCall(
            self.syntax.field(node, "macro").rpartition("::")[2],
            self.syntax.span(statement),
            tuple((self.syntax.text(word), self.syntax.span(word)) for word in words),
            self._comments_above(statement),
        )


def _preamble(node: Node) -> list[Node]:
    """The attributes and comments between the previous item and this one."""
    marks = []
    mark = node.prev_named_sibling
    while mark is not None and mark.type in (*COMMENTS, "attribute_item", "visibility_modifier"):
        marks.append(mark)
        mark = mark.prev_named_sibling
    return marks[::-1]


def _generic_parameters(node: Node | None) -> list[Node]:
    parameters = operands(node and node.child_by_field_name("type_parameters"))
    return [parameter for parameter in parameters if parameter.type != "lifetime_parameter"]
