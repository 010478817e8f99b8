"""Evaluates the sizes in host code: numbers, the lengths of vectors and buffers, and launch shapes."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

from tree_sitter import Node

from cuq_lsp.kernel.expr import ZERO, Const, Op
from cuq_lsp.rust.host.bindings import Binding, Scopes
from cuq_lsp.rust.host.callers import CallChain, parameters_of
from cuq_lsp.rust.host.library import function_result, method_result
from cuq_lsp.rust.host.symbols import Symbols
from cuq_lsp.rust.host.tensor_maps import encoded_map
from cuq_lsp.rust.host.values import (
    LIST_TYPE,
    DeviceBuffer,
    DevicePointer,
    Items,
    Number,
    TensorMap,
    Unknown,
    Value,
    binary,
    cast,
    converted,
    item_type_of,
    member,
    primitive,
)
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.syntax import Syntax, operands

_MAX_STEPS = 2000
_MAX_DEPTH = 60
_MAX_CALLS = 3
_LARGEST = 1 << 128
_LITERAL = re.compile(r"(0x[0-9a-fA-F]+|0b[01]+|0o[0-7]+|\d+)(?:[iu]\w+)?")
_SUFFIX = re.compile(r"-?(?!0x)[\d_.e]+([iuf]\w+)|0x\w+?([iu]\w+)")
_OPERATORS = {"/": Op.QUOT, "%": Op.REM} | {sign: Op(sign) for sign in ("+", "-", "*", "&", "|", "^", ">>")}
_SAME_ITEMS = (
    "iter",
    "into_iter",
    "copied",
    "cloned",
    "rev",
    "to_vec",
    "to_owned",
    "as_slice",
    "into_boxed_slice",
)


@dataclass(frozen=True)
class _Frame:
    call: tuple[int, int]
    arguments: dict[Node, Value]  # by the parameter that takes each


class Evaluator:
    """For one launch site, reached through `chain`, whose expressions share `symbols`."""

    def __init__(self, index: SourceIndex, scopes: Scopes, symbols: Symbols, chain: CallChain) -> None:
        self._index = index
        self._scopes = scopes
        self._symbols = symbols
        self._chain = chain
        self._frames: list[_Frame] = []
        self._steps = self._depth = 0

    def evaluate(self, node: Node, syntax: Syntax) -> Value:
        self._steps = 0
        return self._value(node, syntax)

    def _value(self, node: Node, syntax: Syntax, declared: str = "") -> Value:
        """`declared` is the type of the `let` that it is the value of."""
        self._steps += 1
        self._depth += 1
        is_in_reach = self._steps <= _MAX_STEPS and self._depth <= _MAX_DEPTH
        value = self._compute(node, syntax, declared) if is_in_reach else None
        self._depth -= 1
        is_huge = (
            isinstance(value, Number) and isinstance(value.expr, Const) and abs(value.expr.value) > _LARGEST
        )
        return self._unknown(node, syntax) if value is None or is_huge else value

    def _values(self, nodes: list[Node], syntax: Syntax) -> list[Value]:
        return [self._value(node, syntax) for node in nodes]

    def _compute(self, node: Node, syntax: Syntax, declared: str) -> Value | None:
        parts = operands(node)
        if not parts and node.type not in ("integer_literal", "identifier", "self"):
            return None
        match node.type:
            case "integer_literal":
                digits = _LITERAL.fullmatch(syntax.text(node).replace("_", ""))
                return digits and Number(Const(int(digits[1], 10 if digits[1].isdigit() else 0)))
            case "parenthesized_expression" | "try_expression" | "unsafe_block" | "block":
                inner = self._value(parts[-1], syntax, declared)
                is_opaque = isinstance(inner, Unknown) and node.type == "try_expression"
                return None if is_opaque or re.search(r"\bbreak\s+'", syntax.text(node)) else inner
            case "reference_expression":
                is_temporary = len(parts) > 1 and parts[-1].type not in ("identifier", "field_expression")
                return None if is_temporary else self._value(parts[-1], syntax)
            case "unary_expression" if syntax.text(node).startswith("-"):
                return self._symbols.arithmetic(
                    Op.SUB, Number(ZERO, is_integer=False), self._value(parts[0], syntax)
                )
            case "binary_expression":
                return self._operator(
                    syntax.field(node, "operator"), *(self._value(p, syntax) for p in parts)
                )
            case "type_cast_expression":
                return self._cast(self._value(parts[0], syntax), syntax.field(node, "type"), node, syntax)
            case "tuple_expression":
                return {str(position): self._value(part, syntax) for position, part in enumerate(parts)}
            case "struct_expression":
                return self._struct(node, syntax)
            case "field_expression":
                return member(self._value(parts[0], syntax), syntax.field(node, "field"))
            case "array_expression":
                return self._array(node, syntax)
            case "macro_invocation" if syntax.field(node, "macro") == "vec":
                array = syntax.expression(parts[-1], parts[-1])
                return self._array(array, syntax) if array and array.type == "array_expression" else None
            case "range_expression":
                return self._range(node, syntax, None)
            case "index_expression" if parts[-1].type == "range_expression":
                sliced = self._value(parts[0], syntax)
                is_whole_map = isinstance(sliced, TensorMap) and syntax.text(parts[-1]) == ".."
                return sliced if is_whole_map else self._range(parts[-1], syntax, sliced)
            case "call_expression":
                return self._call(node, syntax, declared)
            case "identifier" | "self":
                return self._variable(node, syntax)
            case "scoped_identifier":
                return self._item(syntax.text(node))
        return None

    def _operator(self, sign: str, left: Value, right: Value) -> Value | None:
        """A shift's operands need not have one type, and it may drop bits without overflowing."""
        if sign in ("<<", ">>"):
            first, distance = self._symbols.number(left), self._symbols.number(right)
            if (
                first is None
                or not isinstance(distance, Const)
                or (sign == "<<" and not isinstance(first, Const))
            ):
                return None
            return Number(binary(Op(sign), first, distance))
        return self._symbols.arithmetic(_OPERATORS[sign], left, right) if sign in _OPERATORS else None

    def _cast(self, value: Value, type_text: str, node: Node, syntax: Syntax) -> Value | None:
        scalar = primitive(type_text)
        if isinstance(value, DevicePointer | TensorMap):
            return value if type_text.startswith("*") or type_text in ("u64", "usize") else None
        number = self._symbols.as_number(value) if scalar and not scalar.is_float else None
        if scalar is None or number is None or not (number.is_integer or isinstance(value, Unknown)):
            return replace(self._unknown(node, syntax), type=type_text)
        return Number(cast(scalar, number.expr))

    def _struct(self, node: Node, syntax: Syntax) -> Value:
        fields: dict[str, Value] = {}
        for entry in operands(node.child_by_field_name("body")):
            value = self._value(operands(entry)[-1], syntax)
            if entry.type != "base_field_initializer":
                fields[syntax.text(operands(entry)[0])] = value
            elif isinstance(value, dict):
                fields = value | fields
        return fields

    def _array(self, node: Node, syntax: Syntax) -> Items | None:
        items, length = operands(node), node.child_by_field_name("length")
        if any(child.type == "attribute_item" for child in node.named_children):
            return None
        count = self._symbols.number(self._value(length, syntax)) if length else Const(len(items))
        return Items(count, _evident_type(items[0], syntax) if items else "") if count else None

    def _range(self, node: Node, syntax: Syntax, sliced: Value | None) -> Items | None:
        """The items of a range, or those that it cuts from `sliced`."""
        dots = next(child for child in node.children if child.type.startswith(".."))
        start, end = dots.prev_named_sibling, dots.next_named_sibling
        first = self._symbols.number(self._value(start, syntax)) if start else ZERO
        last = (
            self._symbols.number(self._value(end, syntax)) if end else sliced and self._symbols.length(sliced)
        )
        if first is None or not last:
            return None
        count = converted(
            binary(Op.MAX, ZERO, binary(Op.ADD, binary(Op.SUB, last, first), Const(dots.type != "..")))
        )
        is_whole = first == ZERO and dots.type == ".." and sliced is not None
        return Items(last if is_whole else count, item_type_of(sliced))

    def _call(self, node: Node, syntax: Syntax, declared: str) -> Value | None:
        callee, generics = node.child_by_field_name("function"), ""
        if callee is not None and callee.type == "generic_function":
            generics = syntax.field(callee, "type_arguments")[1:-1]
            callee = callee.child_by_field_name("function")
        arguments = operands(node.child_by_field_name("arguments"))
        if callee and callee.type == "identifier" and (helper := self._scopes.binding_of(callee, syntax)):
            return self._result_of(helper.node, node, arguments, syntax)
        if callee is None or callee.type != "field_expression":
            return function_result(
                self._symbols, syntax.text(callee), generics, self._values(arguments, syntax)
            )
        method = syntax.field(callee, "field")
        if method.startswith("prepare_") and self._scopes.is_launcher(method):
            return self._value(arguments[-1], syntax) if arguments else None
        receiver = self._value(operands(callee)[0], syntax)
        if isinstance(receiver, Items) and method in ("map", "collect", *_SAME_ITEMS):
            return _adapted(receiver, method, generics or declared, arguments, syntax)
        return method_result(self._symbols, receiver, method, self._values(arguments, syntax))

    def _result_of(self, function: Node, call: Node, arguments: list[Node], syntax: Syntax) -> Value | None:
        """Of a function of the same file, which gives what its last expression does."""
        parameters = parameters_of(function)
        body = function.child_by_field_name("body")
        if function.type != "function_item" or body is None or len(parameters) != len(arguments):
            return None
        if re.search(r"\breturn\b(?!\s*Err\b)", syntax.text(body)) or len(self._frames) >= _MAX_CALLS:
            return None
        passed = dict(zip(parameters, self._values(arguments, syntax), strict=True))
        self._frames.append(_Frame(call.byte_range, passed))
        result = self._value(body, syntax, syntax.field(function, "return_type"))
        self._frames.pop()
        return result

    def _variable(self, use: Node, syntax: Syntax) -> Value | None:
        name, binding = syntax.text(use), self._scopes.binding_of(use, syntax)
        if binding is None:
            return self._item(name) if name.isupper() else None
        if tensor_map := encoded_map(binding, syntax, self._scopes, lambda node: self._value(node, syntax)):
            return tensor_map
        value = self._initial(binding, syntax)
        is_shared = binding.type.startswith("&") and "mut" not in binding.type
        may_be_borrow = isinstance(value, Unknown) and not (is_shared or primitive(binding.type))
        if binding.node.type == "const_item" or not (binding.is_mutable or may_be_borrow):
            return value
        changes = self._scopes.changes_before(use, binding, syntax, may_be_borrow=may_be_borrow)
        version = (
            (self._key(binding.node, syntax), changes) if changes is not None else self._key(use, syntax)
        )
        if changes == 0:
            return value
        if isinstance(value, Unknown) and not binding.is_mutable:
            return replace(value, version=version)
        return Unknown((name, version), name, binding.type)

    def _initial(self, binding: Binding, syntax: Syntax) -> Value:
        value = binding.value and self._value(binding.value, syntax, binding.type)
        if self._frames and "mut" not in binding.type:
            value = self._frames[-1].arguments.get(binding.node, value)
        elif not self._frames:
            value = self._passed(binding, syntax) or value
        value = member(value, binding.field) if value and binding.field else value
        is_lent = binding.value is not None and re.match(r"&\s*mut\b", syntax.text(binding.value))
        if value is None or is_lent:
            value = Unknown((self._key(binding.node, syntax), binding.name), binding.name)
        declared = binding.node.child_by_field_name("type")
        if isinstance(value, Unknown) and declared and (length := declared.child_by_field_name("length")):
            value = Items(count) if (count := self._symbols.number(self._value(length, syntax))) else value
        if isinstance(value, Unknown):
            return replace(value, text=binding.name, type=binding.type or value.type)
        if isinstance(value, Items | DeviceBuffer) and (listed := LIST_TYPE.match(binding.type)):
            return replace(value, item_type=listed[1] if primitive(listed[1]) else value.item_type)
        return value

    def _passed(self, binding: Binding, syntax: Syntax) -> Value | None:
        """The argument of a parameter. What is lent and changed may differ from one call to the next."""
        call, parameters = self._chain.get(binding.scope), parameters_of(binding.scope)
        if call is None or binding.node not in parameters:
            return None
        value = self._value(call.arguments[parameters.index(binding.node)], call.syntax, binding.type)
        is_stable = isinstance(value, Number) or not self._scopes.may_change_what_it_borrows(binding, syntax)
        return value if is_stable else None

    def _key(self, node: Node, syntax: Syntax) -> Hashable:
        """An expression in a function has a value of its own in each call."""
        return syntax.path, node.byte_range, tuple(frame.call for frame in self._frames)

    def _unknown(self, node: Node, syntax: Syntax) -> Unknown:
        return Unknown(self._key(node, syntax), " ".join(syntax.text(node).split()))

    def _item(self, path: str) -> Value | None:
        owner, _, name = path.rpartition("::")
        if (scalar := primitive(owner)) and not scalar.is_float:
            return {"MIN": Number(Const(scalar.lowest)), "MAX": Number(Const(scalar.highest))}.get(name)
        declaration = self._index.value(path)
        if declaration is None or declaration.kind != "const" or (declaration.owner not in path):
            return None
        syntax = self._index.syntax(declaration.span.file)
        items = (
            node
            for node in self._scopes.constants(syntax)
            if node.end_point[0] == declaration.span.end_line - 1
        )
        item = next((node for node in items if syntax.field(node, "name") == declaration.name), None)
        value = item and item.child_by_field_name("value")
        return item and self._initial(
            Binding(path, item, item, value, type=syntax.field(item, "type")), syntax
        )


def _adapted(items: Items, method: str, target: str, arguments: list[Node], syntax: Syntax) -> Items | None:
    """A set may collect fewer items than it is given."""
    if method == "collect":
        listed = LIST_TYPE.match(target)
        return listed and Items(items.count, listed[1] if primitive(listed[1]) else items.item_type)
    if method == "map":
        body = arguments[0].child_by_field_name("body") if arguments else None
        return Items(items.count, _evident_type(body, syntax) if body else "")
    return items


def _evident_type(node: Node, syntax: Syntax) -> str:
    if node.type == "type_cast_expression":
        return syntax.field(node, "type")
    suffix = _SUFFIX.fullmatch(syntax.text(node))
    return suffix[1] or suffix[2] if suffix else ""
