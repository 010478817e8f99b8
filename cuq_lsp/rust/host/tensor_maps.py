"""Reads the box of a tensor map from the call of the driver that fills it in."""

import re
from collections.abc import Callable

from tree_sitter import Node

from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import Box
from cuq_lsp.rust.host.bindings import Binding, Scopes
from cuq_lsp.rust.host.values import Number, TensorMap, Value
from cuq_lsp.rust.syntax import Syntax, descendants, operands

_ENCODE = "cuTensorMapEncodeTiled"
_ARGUMENTS = 12
_ELEMENT_BITS = re.compile(r"DATA_TYPE_(?:U?INT|[BT]?FLOAT)(8|16|32|64)(?:_FTZ)?$")
_SWIZZLE = re.compile(r"SWIZZLE_(?:NONE|(\d+)B)$")


def encoded_map(
    binding: Binding, syntax: Syntax, scopes: Scopes, evaluate: Callable[[Node], Value]
) -> TensorMap | None:
    """Only of a variable that one call fills, for a box that lies densely in shared memory."""
    if not binding.is_mutable or binding.scope.text is None or _ENCODE.encode() not in binding.scope.text:
        return None
    name = re.escape(binding.name)
    lent = re.compile(rf"\b{name}\s*\.\s*as_mut_ptr|&\s*(?:raw\s+)?mut\s+{name}\b|\b{name}\s*=[^=]")
    after = syntax.source[binding.node.end_byte : binding.scope.end_byte].decode()
    calls = (each for each in descendants(binding.scope) if each.type == "call_expression")
    encodings = [
        given
        for call in calls
        if syntax.field(call, "function").endswith(_ENCODE)
        and len(given := operands(call.child_by_field_name("arguments"))) == _ARGUMENTS
        and lent.match(syntax.text(given[0]))
    ]
    if len(encodings) != 1 or len(lent.findall(after)) != 1:
        return None
    _, kind, axes, _, _, _, box, steps, interleave, swizzle, *_ = encodings[0]

    def constants(pointer: Node) -> list[int]:
        """Those of `array.as_ptr()`; empty unless all are known."""
        array = next((each for each in descendants(pointer) if each.type == "identifier"), None)
        found = scopes.binding_of(array, syntax) if array else None
        if not found or found.is_mutable or syntax.text(pointer) != f"{found.name}.as_ptr()":
            return []
        listed = found.value if found.value and found.value.type == "array_expression" else None
        values = [_constant(evaluate(each)) for each in operands(listed)]
        if listed and listed.child_by_field_name("length"):
            values = values[:1] * min(values[1], Box.MOST_AXES + 1)
        return values if all(values) else []

    bits, span = _ELEMENT_BITS.search(syntax.text(kind)), _SWIZZLE.search(syntax.text(swizzle))
    extents = constants(box)
    is_plain = set(constants(steps)) == {1} and syntax.text(interleave).endswith("INTERLEAVE_NONE")
    if not (bits and span and is_plain and extents and len(extents) == _constant(evaluate(axes))):
        return None
    found = Box(tuple(extents), int(bits[1]) // 8)
    fills_rows = not span[1] or int(span[1]) == found.element * extents[0]
    return TensorMap(found) if fills_rows and found.is_valid else None


def _constant(value: Value) -> int:
    return value.expr.value if isinstance(value, Number) and isinstance(value.expr, Const) else 0
