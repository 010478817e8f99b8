"""The meaning of the expressions in comments and launch contracts, in terms of one kernel."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cuq_lsp.assume.comments import InvalidComment, Node, nodes, parse_comment, tokens
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Geometry, Op, Param, Special
from cuq_lsp.kernel.origin import Lowered, Shape
from cuq_lsp.kernel.program import Initially, Scalar, Space
from cuq_lsp.kernel.walk import subexpressions

SIZES = {"block": Geometry.BLOCK_DIM, "grid": Geometry.GRID_DIM}

_ARITHMETIC = {"+": Op.ADD, "-": Op.SUB, "*": Op.MUL, "/": Op.QUOT, "%": Op.REM}
_COMPARISONS = {"==": Op.EQ, "!=": Op.NE, "<": Op.LT, "<=": Op.LE}
_MIRRORED = {">": Op.LT, ">=": Op.LE}
_LOGIC = {"both": Op.BOTH, "either": Op.EITHER}
_DEEPEST_CONSTANT = 8


@dataclass(frozen=True)
class _Cell:
    buffer: int
    offset: int | None  # None for every cell of the buffer
    shape: Shape


@dataclass(frozen=True)
class ConditionReader:
    """The names that a kernel's comments may use."""

    lowered: Lowered
    definition_of: Callable[[str], str | None]  # the source text of a `const`'s value
    depth: int = 0

    def requirements(self, node: Node) -> Iterator[Expr | Initially]:
        if node.data == "both":
            for part in nodes(node):
                yield from self.requirements(part)
        elif node.data == "compare" and (cell := self._cell(nodes(node)[0])):
            if tokens(node) != ["=="]:
                raise InvalidComment("memory at launch can only be given one value, as in `*lock == 0`")
            yield _initially(cell, self.constant(nodes(node)[1]))
        elif node.data in ("number", "arithmetic", "sign"):
            raise InvalidComment("expected a condition, such as `n > 0`")
        else:
            yield self._expression(node)

    def constant(self, node: Node) -> int:
        expr = self._expression(node)
        if any(isinstance(part, Param | Special) for part in subexpressions(expr)):
            raise InvalidComment("expected a constant here; relations belong in `requires`")
        return evaluate(expr, lambda leaf: 0)

    def _expression(self, node: Node) -> Expr:
        if node.data in ("name", "field", "method"):
            return self._named(_path(node))
        if node.data in ("pointee", "element", "every_element"):
            raise InvalidComment("memory can only stand on the left of `==`, as in `*lock == 0`")
        sign = "".join(tokens(node))
        if node.data == "number":
            digits = re.sub(r"_|[ui].*", "", sign.lower())
            return Const(int(digits, 16 if digits.startswith("0x") else 10))
        parts = [self._expression(part) for part in nodes(node)]
        if node.data == "negation":
            return Binary(Op.EQ, parts[0], ZERO)
        if node.data == "sign":
            return Binary(_ARITHMETIC[sign], ZERO, parts[0])
        if sign in _MIRRORED:
            return Binary(_MIRRORED[sign], parts[1], parts[0])
        return Binary(_LOGIC.get(node.data) or (_ARITHMETIC | _COMPARISONS)[sign], parts[0], parts[1])

    def _named(self, path: str) -> Expr:
        names = self.lowered.param_names
        if path in names:
            if self.lowered.kernel.params[names.index(path)].is_float:
                raise InvalidComment(f"`{path}` is a float; conditions can speak only of integers")
            return Param(names.index(path))
        if size := re.fullmatch(r"(block|grid)\.([xyz])", path, re.IGNORECASE):
            return Special(SIZES[size[1].lower()], "xyz".index(size[2].lower()))
        if path in ("true", "false"):
            return Const(int(path == "true"))
        if limit := re.fullmatch(r"([ui])(8|16|32|64|size)::(MIN|MAX)", path):
            scalar = Scalar(64 if limit[2] == "size" else int(limit[2]), limit[1] == "i")
            return Const(scalar.lowest if limit[3] == "MIN" else scalar.highest)
        if self.depth < _DEEPEST_CONSTANT and (definition := self.definition_of(path)):
            inner = ConditionReader(self.lowered, self.definition_of, self.depth + 1)
            try:
                return Const(inner.constant(parse_condition(definition)))
            except InvalidComment:
                raise InvalidComment(
                    f"the value of `{path}` is not plain arithmetic; write the number"
                ) from None
        known = ", ".join(f"`{name}`" for name in (*names, "block.x", "grid.x"))
        raise InvalidComment(f"`{path}` is not an integer argument or constant; this kernel has {known}")

    def _cell(self, node: Node) -> _Cell | None:
        """The memory that a node names, if it names any."""
        if node.data not in ("name", "field", "pointee", "element", "every_element"):
            return None
        path = _path(node)
        if path in self.lowered.param_names:
            return None
        for index, origin in enumerate(self.lowered.buffer_origins):
            if origin.name == path and self.lowered.kernel.buffers[index].space is Space.GLOBAL:
                return _Cell(index, 0, Shape(0, element=origin.shape) if origin.indexed else origin.shape)
        outer = self._cell(nodes(node)[0]) if nodes(node) else None
        if outer is None:
            if node.data in ("name", "field"):
                return None
            raise InvalidComment(f"`{_path(nodes(node)[0])}` is not a pointer argument or a global static")
        return self._within(outer, node)

    def _within(self, outer: _Cell, node: Node) -> _Cell:
        element = outer.shape.element
        if node.data == "pointee":
            is_raw_pointer = element and not outer.shape.size
            return _Cell(outer.buffer, outer.offset, element if element and is_raw_pointer else outer.shape)
        if outer.offset is None:
            raise InvalidComment("`[..]` stands for a whole buffer and must come last")
        if node.data == "field":
            for name, offset, shape in (element or outer.shape).fields:
                if name == tokens(node)[0]:
                    return _Cell(outer.buffer, outer.offset + offset, shape)
            raise InvalidComment(f"there is no field `{tokens(node)[0]}`")
        if element is None:
            raise InvalidComment(f"`{_path(nodes(node)[0])}` cannot be indexed")
        if node.data == "element":
            return _Cell(outer.buffer, outer.offset + self.constant(nodes(node)[1]) * element.size, element)
        if nodes(node)[0].data == "name" or not outer.shape.size:
            return _Cell(outer.buffer, None, element)
        return outer


def parse_condition(text: str) -> Node:
    return nodes(parse_comment(f"requires {text}")[0])[0]


def _initially(cell: _Cell, value: int) -> Initially:
    width = cell.shape.size
    if not width:
        raise InvalidComment("name a cell, as in `*flag == 0`, or the whole buffer, as in `flags[..] == 0`")
    if value and (cell.shape.is_float or cell.shape.element or len(cell.shape.fields) > 1):
        raise InvalidComment("only 0 can be stated for a float, an array or a struct")
    if not -(1 << 8 * width - 1) <= value < 1 << 8 * width:
        raise InvalidComment(f"{value} does not fit in {8 * width} bits")
    return Initially(cell.buffer, cell.offset, width, value % (1 << 8 * width))


def _path(node: Node) -> str:
    """As the side table spells names: "dims.width", "xs.len()"."""
    if node.data == "name":
        return str(tokens(node)[0])
    if node.data in ("field", "method"):
        return f"{_path(nodes(node)[0])}.{tokens(node)[0]}{'()' if node.data == 'method' else ''}"
    return "…"
