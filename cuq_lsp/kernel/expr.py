"""Pure expressions over unbounded integers. Mirrors `coq/Kernel/Expression.v`.

Machine arithmetic is spelled out with `Wrap`. A condition holds when it is not 0; comparisons and
connectives give 0 or 1. A float is its IEEE 754 bit pattern.
"""

from dataclasses import dataclass
from enum import Enum


class _Symbol(Enum):
    __hash__ = object.__hash__  # that of `Enum` runs Python code, for every node of every hashed expression


class Geometry(_Symbol):
    THREAD_IDX = "thread_idx"
    BLOCK_IDX = "block_idx"
    BLOCK_DIM = "block_dim"
    GRID_DIM = "grid_dim"


class Op(_Symbol):
    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"  # rounds down; x / 0 = 0
    MOD = "%"  # takes the divisor's sign; x % 0 = x
    QUOT = "quot"  # rounds towards zero, as Rust's signed division; x quot 0 = 0
    REM = "rem"  # x rem 0 = x
    MIN = "min"
    MAX = "max"
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"  # a negative distance shifts the other way
    SHR = ">>"
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    BOTH = "&&"
    EITHER = "||"


class BitCount(Enum):
    """Both are 0 for a negative operand."""

    ONES = "count_ones"
    LENGTH = "bit_length"


class FloatOp(Enum):
    """Rounds to nearest even. A NaN result has every bit but the sign set, as in PTX."""

    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    MIN = "min"  # the other operand if one is NaN; -0 is below +0
    MAX = "max"
    EQ = "eq"
    LT = "lt"
    LE = "le"
    SQRT = "sqrt"  # this and the rest ignore the right operand
    FROM_INT = "from_int"
    TO_INT = "to_int"  # truncates; NaN gives 0 and the infinities give +-2**128
    RESIZE = "resize"  # from the other width to this one


@dataclass(frozen=True, slots=True)
class Const:
    value: int


ZERO = Const(0)


@dataclass(frozen=True, slots=True)
class Var:
    """A thread's own register, numbered from 1. It holds 0 until assigned."""

    index: int


@dataclass(frozen=True, slots=True)
class Param:
    """A scalar argument, by its position in `Kernel.params`."""

    index: int


@dataclass(frozen=True, slots=True)
class Special:
    geometry: Geometry
    axis: int  # 0, 1, 2 for x, y, z


@dataclass(frozen=True, slots=True)
class Binary:
    op: Op
    left: "Expr"
    right: "Expr"


@dataclass(frozen=True, slots=True)
class Count:
    what: BitCount
    operand: "Expr"


@dataclass(frozen=True, slots=True)
class Wrap:
    """The value that a machine integer of this type holds for the operand."""

    bits: int
    signed: bool
    operand: "Expr"


@dataclass(frozen=True, slots=True)
class Select:
    condition: "Expr"
    then: "Expr"
    otherwise: "Expr"


@dataclass(frozen=True, slots=True)
class Float:
    op: FloatOp
    bits: int  # 32 or 64
    left: "Expr"
    right: "Expr" = ZERO


Expr = Const | Var | Param | Special | Binary | Count | Wrap | Select | Float


BLOCK, GRID, THREAD_IDX, BLOCK_IDX = (
    tuple(Special(geometry, axis) for axis in range(3))
    for geometry in (Geometry.BLOCK_DIM, Geometry.GRID_DIM, Geometry.THREAD_IDX, Geometry.BLOCK_IDX)
)
INDEX_GEOMETRIES = (Geometry.THREAD_IDX, Geometry.BLOCK_IDX)


def is_index(value: object) -> bool:
    return isinstance(value, Special) and value.geometry in INDEX_GEOMETRIES


def _linear(index: Geometry, size: Geometry) -> Expr:
    x, y, z = (Special(index, axis) for axis in range(3))
    width, height = (Special(size, axis) for axis in range(2))
    return Binary(Op.ADD, x, Binary(Op.MUL, width, Binary(Op.ADD, y, Binary(Op.MUL, height, z))))


# A thread's linear number in its block, from which its lane and warp follow. Launch inference
# takes this very expression as a use of the x axis alone.
RANK = _linear(Geometry.THREAD_IDX, Geometry.BLOCK_DIM)
# A block's linear number in the grid, which launch inference takes as a use of no axis.
LINEAR_BLOCK = _linear(Geometry.BLOCK_IDX, Geometry.GRID_DIM)
# The number of blocks, which it takes as a use of the grid's x alone.
BLOCK_COUNT = Binary(
    Op.MUL,
    Special(Geometry.GRID_DIM, 0),
    Binary(Op.MUL, Special(Geometry.GRID_DIM, 1), Special(Geometry.GRID_DIM, 2)),
)


def rank_in_cluster(size: int) -> Expr:
    """The grid's width is a multiple of the size."""
    return Binary(Op.MOD, Special(Geometry.BLOCK_IDX, 0), Const(size))
