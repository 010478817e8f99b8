"""Reads the declarations of one file from its syntax tree."""

import re
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from cuq_lsp.rust.comments import directives
from cuq_lsp.rust.declarations import (
    Attribute,
    Declaration,
    Field,
    Function,
    Impl,
    MacroCall,
    TypeDeclaration,
    ValueDeclaration,
    Variant,
)
from cuq_lsp.rust.model import Comment, Parameter
from cuq_lsp.rust.recent import keep_recent
from cuq_lsp.rust.syntax import COMMENTS, Syntax, operands, parse

_ITEM_KEYWORD = re.compile(r"\b(fn|struct|enum|static|mod)\s")
_ATTRIBUTE = re.compile(r"\s*(?:[\w:\s]*::\s*)?(\w+)\s*(?:=(.*)|[(\[{](.*)[)\]}])?\s*", re.DOTALL)
_TYPE_KINDS = {"struct_item": "struct", "union_item": "union", "enum_item": "enum", "type_item": "alias"}
_VALUE_KINDS = {"const_item": "const", "static_item": "static"}
_MAX_MACRO_DEPTH = 8


@dataclass
class Outline:
    functions: list[Function] = field(default_factory=list)
    types: list[TypeDeclaration] = field(default_factory=list)
    values: list[ValueDeclaration] = field(default_factory=list)
    impls: list[Impl] = field(default_factory=list)
    modules: list[Declaration] = field(default_factory=list)  # those kept in other files
    externs: list[Declaration] = field(default_factory=list)  # functions declared without a body
    macros: dict[str, str] = field(default_factory=dict)  # the text of each `macro_rules!`
    renames: dict[str, str] = field(default_factory=dict)  # for `use path as name`, the path by the name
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
    owner: str = ""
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
            elif node.named_child_count:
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
                return replace(context, scope=(*context.scope, self._name(node)), owner="")
            case "impl_item":
                return replace(context, owner=self.syntax.field(node, "type"))
            case "macro_definition":
                return replace(context, macro=self._name(node))
        return context

    def _record(self, node: Node, context: _Context) -> None:
        kind = node.type
        if kind == "function_item":
            self.found.functions.append(self._function(node, context))
        elif kind == "function_signature_item":
            self.found.externs.append(self._declaration(node, context))
        elif kind in _TYPE_KINDS:
            self.found.types.append(self._type(node, context))
        elif kind == "impl_item":
            self.found.impls.append(self._impl(node))
        elif kind in _VALUE_KINDS:
            self.found.values.append(self._value(node, context))
        elif kind == "mod_item" and node.child_by_field_name("body") is None:
            self.found.modules.append(self._declaration(node, context))
        elif kind == "macro_definition":
            self.found.macros[self._name(node)] = self.syntax.text(node)
        elif kind == "use_as_clause":
            self.found.renames[self.syntax.field(node, "alias")] = self.syntax.field(node, "path")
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
        return Declaration(self._name(node), context.scope, span, attributes)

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
            macro=context.macro,
        )

    def _parameter(self, node: Node) -> Parameter:
        if node.type == "self_parameter":
            return Parameter("self", self.syntax.span(node), self.syntax.text(node))
        name = self.syntax.field(node, "pattern").removeprefix("r#")
        return Parameter(name, self.syntax.span(node), self.syntax.field(node, "type"))

    def _type(self, node: Node, context: _Context) -> TypeDeclaration:
        kind, body = _TYPE_KINDS[node.type], node.child_by_field_name("body")
        generics = _generic_parameters(node)
        text_of = self.syntax.field
        return TypeDeclaration(
            **vars(self._declaration(node, context)),
            kind=kind,
            generics=tuple(map(self._name, generics)),
            defaults=tuple(text_of(each, "default_type") or text_of(each, "value") for each in generics),
            fields=self._fields(body) if kind != "enum" else (),
            variants=tuple(map(self._variant, operands(body))) if kind == "enum" else (),
            target=text_of(node, "type"),
        )

    def _impl(self, node: Node) -> Impl:
        generics = tuple(map(self._name, _generic_parameters(node)))
        return Impl(
            self.syntax.span(node),
            generics,
            self.syntax.field(node, "trait"),
            self.syntax.field(node, "type"),
        )

    def _variant(self, node: Node) -> Variant:
        fields = self._fields(node.child_by_field_name("body"))
        return Variant(self._name(node), fields, self.syntax.field(node, "value"), self._conditional(node))

    def _fields(self, body: Node | None) -> tuple[Field, ...]:
        if body is not None and body.type == "ordered_field_declaration_list":
            types = enumerate(body.children_by_field_name("type"))
            return tuple(Field(str(i), self.syntax.text(node), self._conditional(node)) for i, node in types)
        return tuple(
            Field(self._name(node), self.syntax.field(node, "type"), self._conditional(node))
            for node in operands(body)
        )

    def _conditional(self, node: Node) -> bool:
        marks = (mark for mark in _preamble(node) if mark.type == "attribute_item")
        return any(attribute.name == "cfg" for mark in marks for attribute in self._attribute(mark))

    def _value(self, node: Node, context: _Context) -> ValueDeclaration:
        return ValueDeclaration(
            **vars(self._declaration(node, context)),
            kind=_VALUE_KINDS[node.type],
            type=self.syntax.field(node, "type"),
            value=self.syntax.field(node, "value"),
            owner=context.owner,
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


def _generic_parameters(node: Node) -> list[Node]:
    parameters = operands(node.child_by_field_name("type_parameters"))
    return [parameter for parameter in parameters if parameter.type != "lifetime_parameter"]
