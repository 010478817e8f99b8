"""Finds what a name in host code refers to, and whether the variable may have changed since."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from tree_sitter import Node

from cuq_lsp.rust.syntax import Syntax, descendants, operands

_BINDERS = ("let_condition", "for_expression", "match_arm", "closure_expression", "function_item")
_REPEATED = (
    "for_expression",
    "while_expression",
    "loop_expression",
    "closure_expression",
    "macro_definition",
)
_SCOPES = ("block", "source_file", "declaration_list", "if_expression", "while_expression", "let_chain")
_ITEMS = ("const_item", "static_item", "function_item")
_WORD = re.compile(r"\w+")
_MATCHING = ("match_expression", "let_declaration", "let_condition")
_ASSIGNMENTS = ("assignment_expression", "compound_assignment_expr")
# The macros that neither bind nor change a name, unless the code within them does.
_PLAIN_MACRO = re.compile(
    r"(?:\w+::)*(?:e?print(?:ln)?|format|(?:debug_)?assert(?:_eq|_ne)?|panic|vec|cuda_launch\w*)"
)
# The methods of numbers, arrays, vectors and device buffers that leave a number or a length as it is.
_KEEPING_METHOD = re.compile(
    r"len|is_empty|iter(?:_mut)?|into_iter|as_(?:mut_)?(?:slice|ptr)|get(?:_mut)?|(?:first|last)(?:_mut)?"
    r"|chunks\w*|windows|fill(?:_with)?|swap|sort\w*|reverse|contains|clone|to_\w+|copy_(?:to|from)_\w+"
    r"|cu_deviceptr|num_bytes|zero_async|min|max|div_ceil|next_multiple_of"
)
_READING_FUNCTION = re.compile(
    r"(?s).*\b(?:DeviceBuffer\b.*::from_host|RowWidth::new|\w+\.copy_(?:to|from)_host)"
)
_CHANGE_IN_TOKENS = re.compile(
    rb"(?:\s*\.\s*\w+)*\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?![=>])|\.\s*(\w+)\s*(?:\(|::))"
)


@dataclass(frozen=True)
class Binding:
    name: str
    node: Node  # the `let`, `const`, parameter or construct that brings the name in
    scope: Node
    value: Node | None = None  # the expression that it starts as, where that is plain
    field: str = ""  # the part of that value, in a tuple pattern
    type: str = ""
    is_mutable: bool = False


class Scopes:
    """Of one version of a crate. A long `main` has many launches, so what it declares is worked out once."""

    def __init__(self, is_launcher: Callable[[str], bool]) -> None:
        self.is_launcher = is_launcher
        self.constants = cache(_constants)
        self._declarations = cache(_declarations)
        self._changes = cache(self._find_changes)

    def binding_of(self, use: Node, syntax: Syntax) -> Binding | None:
        """The nearest one within the file's blocks and functions."""
        name, inner = syntax.text(use), use
        for outer in ancestors(use, syntax):
            if outer.type in _BINDERS and _binds(outer, name, syntax) and not _is_scrutinee(inner, outer):
                return _parameter(outer, name, syntax)
            is_impl = outer.parent is not None and outer.parent.type in ("impl_item", "trait_item")
            declared = (
                self._declarations(outer, syntax).get(name, [])
                if outer.type in _SCOPES and not is_impl
                else []
            )
            items = [each for each in declared if each.type in _ITEMS]
            if earlier := [
                each for each in declared if each not in items and each.end_byte <= inner.start_byte
            ]:
                is_let = earlier[-1].type == "let_declaration"
                return (
                    _let(earlier[-1], outer, name, syntax)
                    if is_let
                    else Binding(name, earlier[-1], outer, is_mutable=True)
                )
            if len(items) == 1 and items[0].type != "static_item":
                [item] = items
                return Binding(
                    name, item, item, item.child_by_field_name("value"), type=syntax.field(item, "type")
                )
            if items:
                return Binding(name, use, use)
            inner = outer
        return None

    def changes_before(
        self, use: Node, binding: Binding, syntax: Syntax, *, may_be_borrow: bool
    ) -> int | None:
        """How many places may have changed the number, or the length of what is named. None if that varies.

        `may_be_borrow` says that the variable may hold a `&mut`, which passing it on lends again.
        """
        changes = self._changes(binding, syntax, may_be_borrow)
        others = [change for change in changes if change.start_byte != use.start_byte]
        if any(_may_come_either_way(change, use, binding.scope) for change in others):
            return None
        return sum(change.start_byte < use.start_byte for change in others)

    def may_change_what_it_borrows(self, binding: Binding, syntax: Syntax) -> bool:
        return (not binding.type or "mut" in binding.type) and bool(self._changes(binding, syntax, True))

    def _find_changes(self, binding: Binding, syntax: Syntax, may_be_borrow: bool) -> list[Node]:
        start = binding.node.end_byte if binding.node.type == "let_declaration" else binding.scope.start_byte
        words = re.compile(re.escape(binding.name.encode())).finditer(
            syntax.source, start, binding.scope.end_byte
        )
        nodes = (syntax.root.descendant_for_byte_range(*word.span()) for word in words)
        mentions = (node for node in nodes if node and node.type in ("identifier", "self"))
        return [
            mention
            for mention in mentions
            if syntax.text(mention) == binding.name
            and _may_change(mention, syntax, self.is_launcher, may_be_borrow)
        ]


def _constants(syntax: Syntax) -> list[Node]:
    return [node for node in descendants(syntax.root) if node.type == "const_item"]


def ancestors(use: Node, syntax: Syntax) -> Iterator[Node]:
    """An expression within a macro was parsed apart, and sees what the macro's call does."""
    node = use
    while node.parent is not None:
        yield (node := node.parent)
    if node != syntax.root and (token := syntax.root.descendant_for_byte_range(*use.byte_range)):
        yield from ancestors(token, syntax)


def _declarations(scope: Node, syntax: Syntax) -> dict[str, list[Node]]:
    """By name, the children that may bind it."""
    found = defaultdict(list)
    for child in scope.named_children:
        for name in _names_bound(child, syntax):
            found[name].append(child)
    return found


def _names_bound(node: Node, syntax: Syntax) -> set[str]:
    if node.type in _ITEMS:
        return {syntax.field(node, "name")}
    if node.type in ("let_declaration", "let_condition"):
        return set(_WORD.findall(syntax.field(node, "pattern")))
    if node.type == "let_chain":
        return set().union(*(_names_bound(part, syntax) for part in operands(node)))
    call = operands(node)[0] if node.type == "expression_statement" else node
    if call.type == "macro_invocation" and not _is_plain_macro(call, syntax):
        return {word for word in _WORD.findall(syntax.text(call)) if not word.isupper()}
    return set()


def _let(statement: Node, scope: Node, name: str, syntax: Syntax) -> Binding:
    pattern, value = (statement.child_by_field_name(each) for each in ("pattern", "value"))
    above = statement.prev_named_sibling
    if above is not None and above.type == "attribute_item" and "cfg" in syntax.text(above):
        value = None
    if syntax.text(pattern) == name:
        is_mutable = any(child.type == "mutable_specifier" for child in statement.children)
        return Binding(name, statement, scope, value, "", syntax.field(statement, "type"), is_mutable)
    parts = [part.strip() for part in syntax.text(pattern).removeprefix("(").removesuffix(")").split(",")]
    if pattern is not None and pattern.type == "tuple_pattern" and all(map(str.isidentifier, parts)):
        return Binding(name, statement, scope, value, str(parts.index(name)))
    return Binding(name, statement, scope, is_mutable=True)


def _parameter(binder: Node, name: str, syntax: Syntax) -> Binding:
    for each in operands(binder.child_by_field_name("parameters")):
        if each.type == "identifier" and syntax.text(each) == name:
            return Binding(name, each, binder)
        if each.type == "parameter" and syntax.field(each, "pattern") == name:
            is_mutable = syntax.text(each).startswith("mut ")
            return Binding(name, each, binder, type=syntax.field(each, "type"), is_mutable=is_mutable)
    return Binding(name, binder, binder, is_mutable=syntax.field(binder, "pattern") != name)


def _binds(node: Node, name: str, syntax: Syntax) -> bool:
    parameters = operands(node.child_by_field_name("parameters"))
    generics = operands(node.child_by_field_name("type_parameters"))
    patterns = [
        node.child_by_field_name("pattern"),
        *(each.child_by_field_name("pattern") or each for each in parameters),
        *(each.child_by_field_name("name") for each in generics),
    ]
    return any(name in _WORD.findall(syntax.text(pattern)) for pattern in patterns)


def _is_scrutinee(node: Node, binder: Node) -> bool:
    return binder.type != "match_arm" and node == binder.child_by_field_name("value")


def _is_plain_macro(call: Node, syntax: Syntax) -> bool:
    return call.type == "macro_invocation" and bool(_PLAIN_MACRO.fullmatch(syntax.field(call, "macro")))


def _may_change(
    mention: Node, syntax: Syntax, is_launcher: Callable[[str], bool], may_be_borrow: bool
) -> bool:
    place, user = mention, mention.parent
    assert user is not None
    if user.type.startswith("token_"):
        return _may_change_in_macro(mention, syntax)
    while user.parent and user.type in ("field_expression", "unary_expression", "parenthesized_expression"):
        if user.parent.type in ("call_expression", "generic_function") and user.type == "field_expression":
            return not _KEEPING_METHOD.fullmatch(syntax.field(user, "field"))
        place, user = user, user.parent
    if user.type == "index_expression":
        return False
    if any(_is_assigned(node) for node in (place, *_outwards(place))):
        return True
    if user.type in _MATCHING and re.search(r"\bref\s+mut\b", syntax.text(user)):
        return True
    if user.type == "reference_expression":
        is_lent = any(child.type == "mutable_specifier" for child in user.children)
        return is_lent and not _is_only_read(user, syntax, is_launcher)
    is_passed_on = user.type not in (
        "binary_expression",
        "type_cast_expression",
        "range_expression",
        "parameter",
        "closure_parameters",
    )
    return (
        may_be_borrow and place == mention and is_passed_on and not _is_only_read(place, syntax, is_launcher)
    )


def _may_change_in_macro(mention: Node, syntax: Syntax) -> bool:
    call = next(node for node in _outwards(mention) if not node.type.startswith("token_"))
    change = _CHANGE_IN_TOKENS.match(syntax.source, mention.end_byte)
    is_changed = change is not None and not (change[1] and _KEEPING_METHOD.fullmatch(change[1].decode()))
    return is_changed or syntax.text(mention.prev_sibling) == "mut" or not _is_plain_macro(call, syntax)


def _is_assigned(node: Node) -> bool:
    """Also as a part of a tuple, in `(a, b) = (b, a)`."""
    parent = node.parent
    is_target = (
        parent is not None and parent.type in _ASSIGNMENTS and parent.child_by_field_name("left") == node
    )
    return is_target and node.type != "index_expression"


def _is_only_read(argument: Node, syntax: Syntax, is_launcher: Callable[[str], bool]) -> bool:
    """Whether it goes to a launch or a copy, which can change a buffer's contents but not its length."""
    call = argument.parent.parent if argument.parent and argument.parent.type == "arguments" else None
    callee = call and call.child_by_field_name("function")
    if callee is not None and callee.type == "generic_function":
        callee = callee.child_by_field_name("function")
    if callee is None:
        return False
    return is_launcher(syntax.field(callee, "field")) or bool(
        _READING_FUNCTION.fullmatch(syntax.text(callee))
    )


def _may_come_either_way(change: Node, use: Node, scope: Node) -> bool:
    """Whether the text does not tell the order: a loop or one statement holds both."""
    common = [
        node
        for node in _outwards(change)
        if node.start_byte <= use.start_byte < node.end_byte and scope.start_byte < node.start_byte
    ]
    return bool(common) and (common[0].type != "block" or any(node.type in _REPEATED for node in common))


def _outwards(node: Node) -> Iterator[Node]:
    while node.parent is not None:
        yield (node := node.parent)
