"""The meaning of the expressions in comments and launch contracts, in terms of one kernel."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from cuq_lsp.assume.comments import InvalidComment, Node, nodes, parse_comment, tokens
from cuq_lsp.assume.elements import ELEMENT, EveryElement, element_shape, integer_shape, is_written
from cuq_lsp.assume.preconditions import Requirement
from cuq_lsp.assume.slices import with_length
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import ZERO, Binary, BitCount, Const, Count, Expr, Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.origin import Lowered, Shape
from cuq_lsp.kernel.program import Arranged, Arrangement, Buffer, Elements, Initially, Scalar, Space
from cuq_lsp.kernel.walk import subexpressions

SIZES = {"block": Geometry.BLOCK_DIM, "grid": Geometry.GRID_DIM}

_ARITHMETIC = {"+": Op.ADD, "-": Op.SUB, "*": Op.MUL, "/": Op.QUOT, "%": Op.REM}
_BITWISE = {"&": Op.AND, "|": Op.OR, "^": Op.XOR}
_COMPARISONS = {"==": Op.EQ, "!=": Op.NE, "<": Op.LT, "<=": Op.LE}
_MIRRORED = {">": Op.LT, ">=": Op.LE}
_LOGIC = {"both": Op.BOTH, "either": Op.EITHER}
_OPERATORS = _ARITHMETIC | _BITWISE | _COMPARISONS
_METHODS = {"min": Op.MIN, "max": Op.MAX, "div_euclid": Op.DIV, "rem_euclid": Op.MOD}
_DEEPEST_CONSTANT = 8
_FARTHEST_SHIFT = 128


@dataclass(frozen=True)
class _Cell:
    buffer: int
    offset: int | None  # None for every cell of the buffer
    shape: Shape


@dataclass
class ConditionReader:
    """The names that a kernel's comments may use."""

    lowered: Lowered  # gains an argument for each length of a raw pointer that is named
    definition_of: Callable[[str], str | None]  # the source text of a `const`'s value
    depth: int = 0

    def requirements(self, node: Node) -> Iterator[Requirement]:
        if node.data == "both":
            for part in nodes(node):
                yield from self.requirements(part)
        elif node.data == "call":
            yield self._arrangement(node)
        elif start := self._starting_value(node):
            yield start
        elif node.data in ("number", "arithmetic", "sign"):
            raise InvalidComment("expected a condition, such as `n > 0`")
        elif (buffer := self._quantified(node)) is not None:
            yield EveryElement(buffer, self._expression(node))
        else:
            yield self._expression(node)

    def constant(self, node: Node) -> int:
        value = _value(self._expression(node))
        if value is None:
            raise InvalidComment("expected a constant here; relations belong in `requires`")
        return value

    def global_buffer(self, node: Node) -> int:
        buffer = self._buffer(self._path(node))
        if buffer is None:
            raise InvalidComment(f"`{self._path(node)}` is not a pointer or a slice that this kernel has")
        return buffer

    def _starting_value(self, node: Node) -> Initially | None:
        if node.data != "compare" or not (cell := self._cell(nodes(node)[0])):
            return None
        is_equality = tokens(node) == ["=="]
        if cell.offset is None and not (is_equality and _value(self._expression(nodes(node)[1])) is not None):
            return None
        if not is_equality:
            raise InvalidComment("memory at launch can only be given one value, as in `*lock == 0`")
        return _initially(cell, self.constant(nodes(node)[1]))

    def _arrangement(self, node: Node) -> Arrangement:
        """Of a whole buffer, or of one field of each element: `distinct(jobs[..].out)`."""
        how, operand, fields = _arranged(node), nodes(node)[0], list[Node]()
        while operand.data == "field" and any(operand.find_data("every_element")):
            fields, operand = [operand, *fields], nodes(operand)[0]
        whole = nodes(operand)[0] if operand.data == "every_element" else operand
        if (buffer := self._buffer(self._path(whole))) is None:
            raise InvalidComment(f"`{how.value}` takes a pointer or a slice, as in `{how.value}(rows)`")
        origin = self.lowered.buffer_origins[buffer]
        outer = origin.shape if origin.indexed else origin.shape.element or origin.shape
        part = reduce(self._within, fields, _Cell(buffer, 0, outer))
        shape = integer_shape(part.shape)
        if shape is None or (fields and shape.size != part.shape.size):
            raise InvalidComment(f"the elements of `{origin.name}` are not integers or pointers")
        if is_written(self.lowered.kernel, buffer):
            raise InvalidComment(f"the kernel writes `{origin.name}`, so it need not stay {how.value}")
        stride = outer.size if fields else shape.size
        return Arrangement(how, Elements(buffer, shape.size, shape.signed, stride, part.offset or 0))

    def _quantified(self, node: Node) -> int | None:
        """The buffer of whose every element the condition speaks."""
        cells = {self._cell(each) for each in node.find_data("every_element")}
        if not cells:
            return None
        if len(cells) > 1:
            raise InvalidComment("one comparison can speak of the elements of only one buffer")
        cell = cells.pop()
        if cell is None or cell.offset is not None:
            raise InvalidComment("only a whole buffer's elements can be compared, as in `order[..] < rows`")
        origin = self.lowered.buffer_origins[cell.buffer]
        if element_shape(origin) is None:
            raise InvalidComment(f"the elements of `{origin.name}` are not integers")
        if is_written(self.lowered.kernel, cell.buffer):
            raise InvalidComment(
                f"the kernel writes `{origin.name}`, so its elements can only be given one value at launch, "
                f"as in `{origin.name}[..] == 0`"
            )
        return cell.buffer

    def _expression(self, node: Node) -> Expr:
        if node.data == "method":
            return self._method(node)
        if node.data == "call":
            raise InvalidComment(f"`{_arranged(node).value}(...)` must stand alone, or be joined with `&&`")
        if node.data == "every_element":
            return ELEMENT
        if node.data in ("name", "field") or self._path(node) in self.lowered.param_names:
            return self._named(self._path(node))
        if node.data in ("pointee", "element"):
            raise InvalidComment("one cell of memory can only stand on the left of `==`, as in `*lock == 0`")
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
        if sign in ("<<", ">>"):
            return _shift(Op(sign), parts[0], parts[1])
        return Binary(_LOGIC.get(node.data) or _OPERATORS[sign], parts[0], parts[1])

    def _method(self, node: Node) -> Expr:
        name, (receiver, *arguments) = str(tokens(node)[0]), nodes(node)
        if name == "len" and not arguments:
            return self._length(receiver)
        match name, [self._expression(each) for each in (receiver, *arguments)]:
            case "is_power_of_two", [value]:
                return Binary(Op.EQ, Count(BitCount.ONES, value), Const(1))
            case "div_ceil", [value, divisor]:
                return Binary(Op.DIV, Binary(Op.SUB, Binary(Op.ADD, value, divisor), Const(1)), divisor)
            case _, [value, other] if name in _METHODS:
                return Binary(_METHODS[name], value, other)
        known = ", ".join(f"`{each}(x)`" for each in (*_METHODS, "div_ceil"))
        raise InvalidComment(
            f"the methods are `len()`, `is_power_of_two()`, {known}; `{name}` is not used so"
        )

    def _length(self, node: Node) -> Expr:
        path = self._path(node)
        if f"{path}.len()" in self.lowered.param_names:
            return self._named(f"{path}.len()")
        buffer, cell = self._buffer(path, or_dynamic_shared=True), self._cell(node)
        if cell and cell.shape.size and cell.shape.element and cell.shape.element.size:
            return Const(cell.shape.size // cell.shape.element.size)
        if buffer is None:
            raise InvalidComment(
                f"`{path}` is not a slice or a pointer that this kernel has, so it has no length"
            )
        origin = self.lowered.buffer_origins[buffer]
        if not (origin.indexed and origin.shape.size):
            raise InvalidComment(f"`{path}` points to one value or to nothing, so it has no length")
        self.lowered, length = with_length(self.lowered, buffer)
        return length

    def _buffer(self, path: str, *, or_dynamic_shared: bool = False) -> int | None:
        for index, buffer in enumerate(self.lowered.kernel.buffers):
            is_wanted = buffer.space is Space.GLOBAL or (or_dynamic_shared and buffer == Buffer(Space.SHARED))
            if is_wanted and not buffer.share and self.lowered.buffer_origins[index].name == path:
                return index
        return None

    def _path(self, node: Node) -> str:
        """As the side table spells names: "dims.width", "tables[1]"."""
        if node.data == "name":
            return str(tokens(node)[0])
        if node.data == "field":
            outer = nodes(node)[0]
            return f"{self._path(nodes(outer)[0] if outer.data == 'pointee' else outer)}.{tokens(node)[0]}"
        if node.data == "element":
            return f"{self._path(nodes(node)[0])}[{self.constant(nodes(node)[1])}]"
        return "…"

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
        path = self._path(node)
        if path in self.lowered.param_names:
            return None
        if (buffer := self._buffer(path)) is not None:
            origin = self.lowered.buffer_origins[buffer]
            return _Cell(buffer, 0, Shape(0, element=origin.shape) if origin.indexed else origin.shape)
        outer = self._cell(nodes(node)[0]) if nodes(node) else None
        if outer is None:
            if node.data in ("name", "field"):
                return None
            raise InvalidComment(
                f"`{self._path(nodes(node)[0])}` is not a pointer argument or a global static"
            )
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
            raise InvalidComment(f"`{self._path(nodes(node)[0])}` cannot be indexed")
        if node.data == "element":
            return _Cell(outer.buffer, outer.offset + self.constant(nodes(node)[1]) * element.size, element)
        if nodes(node)[0].data == "name" or not outer.shape.size:
            return _Cell(outer.buffer, None, element)
        return outer


def parse_condition(text: str) -> Node:
    return nodes(parse_comment(f"requires {text}")[0])[0]


def _arranged(call: Node) -> Arranged:
    name = str(tokens(call)[0])
    try:
        return Arranged(name.lower())
    except ValueError:
        raise InvalidComment(f"the functions are `distinct` and `sorted`, not `{name}`") from None


def _initially(cell: _Cell, value: int) -> Initially:
    width = cell.shape.size
    if not width:
        raise InvalidComment("name a cell, as in `*flag == 0`, or the whole buffer, as in `flags[..] == 0`")
    if value and (cell.shape.is_float or cell.shape.element or len(cell.shape.fields) > 1):
        raise InvalidComment("only 0 can be stated for a float, an array or a struct")
    if not -(1 << 8 * width - 1) <= value < 1 << 8 * width:
        raise InvalidComment(f"{value} does not fit in {8 * width} bits")
    return Initially(cell.buffer, cell.offset, width, value % (1 << 8 * width))


def _value(expr: Expr) -> int | None:
    is_constant = not any(isinstance(part, Param | Special | Var) for part in subexpressions(expr))
    return evaluate(expr, lambda leaf: 0) if is_constant else None


def _shift(op: Op, value: Expr, distance: Expr) -> Expr:
    """An argument may be any distance, and a number of 2^32 bits is more than a search can hold."""
    known = _value(distance)
    if known is None:
        return Binary(op, value, Binary(Op.MIN, Binary(Op.MAX, distance, ZERO), Const(_FARTHEST_SHIFT)))
    if not 0 <= known <= _FARTHEST_SHIFT:
        raise InvalidComment(f"a shift is by 0 to {_FARTHEST_SHIFT} bits")
    return Binary(op, value, Const(known))
