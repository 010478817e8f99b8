"""Evaluates the constant expressions that host code writes launch shapes with."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.syntax import Syntax, descendants, operands

# A struct is a mapping from its fields' names. None stands for anything that is not constant.
Constant = int | tuple["Constant", ...] | dict[str, "Constant"] | None

_MAX_STEPS = 2000
_MAX_DEPTH = 60
_THREADS_PER_BLOCK = 256  # what cuda-oxide's `LaunchConfig::for_num_elems` picks
_LITERAL = re.compile(r"(0x[0-9a-fA-F]+|0b[01]+|0o[0-7]+|\d+)(?:[iu]\w+)?")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": lambda a, b: a << min(b, 64),
    ">>": operator.rshift,
    "min": min,
    "max": max,
    "div_ceil": lambda a, b: -(-a // b),
}
_BINDERS = ("let_condition", "for_expression", "match_arm", "closure_expression", "function_item")


def evaluate(node: Node, syntax: Syntax, index: SourceIndex, outside: Node | None = None) -> Constant:
    """For an expression that was parsed apart, `outside` is the place whose bindings it sees."""
    return _Evaluator(index, outside).value(node, syntax)


class _Evaluator:
    def __init__(self, index: SourceIndex, outside: Node | None) -> None:
        self._outside = outside
        self._index = index
        self._steps = 0
        self._depth = 0

    def value(self, node: Node | None, syntax: Syntax) -> Constant:
        self._steps += 1
        if node is None or self._steps > _MAX_STEPS or self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        value = self._compute(node, syntax)
        self._depth -= 1
        return None if isinstance(value, int) and not 0 <= value < 2**32 else value

    def _compute(self, node: Node, syntax: Syntax) -> Constant:
        def part(name: str) -> Constant:
            return self.value(node.child_by_field_name(name), syntax)

        match node.type:
            case "integer_literal":
                digits = _LITERAL.fullmatch(syntax.text(node).replace("_", ""))
                return digits and int(digits[1], 10 if digits[1].isdigit() else 0)
            case "parenthesized_expression":
                return self.value(operands(node)[0], syntax)
            case "type_cast_expression":
                return (
                    part("value") if re.fullmatch(r"[iu](32|64|size)", syntax.field(node, "type")) else None
                )
            case "binary_expression":
                return _arithmetic(syntax.field(node, "operator"), part("left"), part("right"))
            case "tuple_expression":
                return tuple(self.value(item, syntax) for item in operands(node))
            case "field_expression":
                return _member(part("value"), syntax.field(node, "field"))
            case "struct_expression":
                return self._struct(node, syntax)
            case "call_expression":
                return self._call(node, syntax)
            case "identifier":
                return self._variable(node, syntax)
            case "scoped_identifier":
                return self._item(syntax.text(node))
        return None

    def _struct(self, node: Node, syntax: Syntax) -> Constant:
        fields: dict[str, Constant] = {}
        for entry in operands(node.child_by_field_name("body")):
            value = self.value(operands(entry)[-1], syntax)
            if entry.type != "base_field_initializer":
                fields[syntax.text(operands(entry)[0])] = value
            elif isinstance(value, dict):
                fields = value | fields
        return fields

    def _call(self, node: Node, syntax: Syntax) -> Constant:
        callee = node.child_by_field_name("function")
        arguments = [self.value(each, syntax) for each in operands(node.child_by_field_name("arguments"))]
        if callee is not None and callee.type == "field_expression":
            receiver = self.value(callee.child_by_field_name("value"), syntax)
            method = syntax.field(callee, "field")
            return _arithmetic(method, receiver, arguments[0]) if len(arguments) == 1 else None
        match syntax.text(callee).split("::")[-2:], arguments:
            case ["LaunchConfig", "for_num_elems"], [count]:
                return _config(_arithmetic("div_ceil", count, _THREADS_PER_BLOCK), _THREADS_PER_BLOCK, 1)
            case ["LaunchConfig1D" | "LaunchConfig2D" | "LaunchConfig3D" as kind, "new"], [grid, block, _]:
                return _config(grid, block, int(kind[-2]))
        return None

    def _variable(self, use: Node, syntax: Syntax) -> Constant:
        """Follows the nearest binding. Only a constant, or a `let` without `mut`, has one value."""
        name, node = syntax.text(use), use
        if self._outside is not None and self._outside.start_byte <= use.start_byte < self._outside.end_byte:
            node = self._outside
        while (parent := node.parent) is not None:
            if parent.type in _BINDERS and _binds(parent, name, syntax) and not _is_scrutinee(node, parent):
                return None
            for statement in reversed(parent.named_children):
                is_let = statement.type == "let_declaration" and statement.end_byte <= node.start_byte
                if is_let and _binds(statement, name, syntax):
                    fixed = all(child.type != "mutable_specifier" for child in statement.children)
                    simple = fixed and syntax.field(statement, "pattern") == name
                    return self.value(statement.child_by_field_name("value"), syntax) if simple else None
                if statement.type in ("let_condition", "let_chain") and _binds_within(
                    statement, name, syntax
                ):
                    return None
            named = [each for each in parent.named_children if _is_constant_named(each, name, syntax)]
            if named:
                return self.value(named[0].child_by_field_name("value"), syntax) if len(named) == 1 else None
            node = parent
        return self._item(name) if name.isupper() else None

    def _item(self, path: str) -> Constant:
        declaration = self._index.value(path)
        if declaration is None or declaration.kind != "const" or (declaration.owner not in path):
            return None
        syntax = self._index.syntax(declaration.span.file)
        line = declaration.span.end_line - 1
        items = (node for node in descendants(syntax.root) if node.end_point[0] == line)
        item = next((node for node in items if _is_constant_named(node, declaration.name, syntax)), None)
        return item and self.value(item.child_by_field_name("value"), syntax)


def _arithmetic(name: str, left: Constant, right: Constant) -> Constant:
    if name not in _ARITHMETIC or not isinstance(left, int) or not isinstance(right, int):
        return None
    try:
        return _ARITHMETIC[name](left, right)
    except ZeroDivisionError:
        return None


def _member(whole: Constant, name: str) -> Constant:
    if isinstance(whole, tuple):
        whole = {str(position): item for position, item in enumerate(whole)}
    return whole.get(name) if isinstance(whole, dict) else None


def _config(grid: Constant, block: Constant, axes: int) -> Constant:
    def extents(given: Constant) -> Constant:
        first = (given,) if axes == 1 else given if isinstance(given, tuple) else (None,) * axes
        return (*first, 1, 1)[:3]

    return {"grid_dim": extents(grid), "block_dim": extents(block)}


def _binds(node: Node, name: str, syntax: Syntax) -> bool:
    pattern = node.child_by_field_name("pattern") or node.child_by_field_name("parameters")
    return pattern is not None and name in re.findall(r"\w+", syntax.text(pattern))


def _binds_within(condition: Node, name: str, syntax: Syntax) -> bool:
    return any(_binds(node, name, syntax) for node in descendants(condition) if node.type == "let_condition")


def _is_scrutinee(node: Node, binder: Node) -> bool:
    return binder.type != "match_arm" and node == binder.child_by_field_name("value")


def _is_constant_named(node: Node, name: str, syntax: Syntax) -> bool:
    return node.type == "const_item" and syntax.field(node, "name") == name
