"""The grammar of inline PTX."""

import functools
import struct
from dataclasses import dataclass
from itertools import pairwise

from lark import Lark, LarkError, Token, Transformer, v_args

from cuq_lsp.lower.ptx.host import NotModelled

_GRAMMAR = r"""
start: _item*
_item: instruction | declaration | label | scope | ";"
scope: "{" _item* "}"
label: WORD ":"
declaration: DIRECTIVE (DIRECTIVE | INTEGER | STRING)* [declared ("," declared)*] ";"
declared: WORD ["<" INTEGER ">"] dimension*
dimension: "[" [constant] "]"
instruction: [guard] WORD [_operand ("," _operand)*] ";"
guard: "@" (name | negated)
_operand: name | negated | memory | tile | vector | pair | number | real
name: WORD
negated: "!" WORD
pair: name "|" name
memory: "[" (name | number) [("+" constant) | (MINUS term)] "]"
tile: "[" name "," vector "]"
vector: "{" (name | number | real) ("," (name | number | real))* "}"
number: constant
real: REAL
?constant: term | constant "+" term -> add | constant MINUS term -> subtract
?term: factor | term "*" factor -> multiply
?factor: INTEGER -> integer | MINUS factor -> negate | "(" constant ")"

MINUS: "-"
DIRECTIVE: /\.[a-z]\w*(::\w+)*/
WORD: /[A-Za-z_$%][\w$]*(\.\w+(::\w+)*)*/
REAL.2: /0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}|-?\d+\.\d*([eE][-+]?\d+)?/
INTEGER: /(0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,128}|0[0-7]{0,43}|[1-9][0-9]{0,38})U?/
STRING: /"[^"]*"/
%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*(.|\n)*?\*\//
"""


@dataclass(frozen=True, slots=True)
class Name:
    """A register, a special register, a variable, a label or an operand such as `$0`."""

    text: str
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Memory:
    base: Name | int
    displacement: int


@dataclass(frozen=True, slots=True)
class Pair:
    value: Name
    predicate: Name


@dataclass(frozen=True, slots=True)
class Vector:
    elements: tuple[Name | int | float, ...]


@dataclass(frozen=True, slots=True)
class Tile:
    """A tensor map, and the coordinates of a box in its tensor."""

    map: Name
    corner: tuple[Name | int | float, ...]


Operand = Name | int | float | Memory | Pair | Vector | Tile


@dataclass(frozen=True, slots=True)
class Instruction:
    mnemonic: str  # "ld.acquire.gpu.u32"
    operands: tuple[Operand, ...]
    guard: Name | None = None

    @property
    def opcode(self) -> str:
        return self.mnemonic.partition(".")[0]

    @property
    def qualifiers(self) -> list[str]:
        return self.mnemonic.split(".")[1:]


@dataclass(frozen=True, slots=True)
class Declared:
    name: str
    copies: int | None  # `r<3>` declares r0, r1 and r2
    dimensions: tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class Declaration:
    directives: tuple[str, ...]  # without their dots
    names: tuple[Declared, ...]
    alignment: int | None = None


@dataclass(frozen=True, slots=True)
class Label:
    name: str


@dataclass(frozen=True, slots=True)
class Braces:
    items: tuple["Item", ...]


Item = Instruction | Declaration | Label | Braces


@functools.lru_cache(maxsize=512)
def parse(text: str) -> tuple[Item, ...]:
    try:
        items = _parser().parse(text)
    except LarkError as error:
        raise NotModelled(f"inline PTX that could not be read: `{_line_of(text, error)}`") from error
    assert isinstance(items, tuple)
    return items


def warm_up() -> None:
    _parser()


def _line_of(text: str, error: LarkError) -> str:
    lines = text.split("\n")
    number = getattr(error, "line", 1)
    return lines[number - 1 if isinstance(number, int) and 0 < number <= len(lines) else -1].strip()[:60]


@functools.cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


@v_args(inline=True)
class _Builder(Transformer[Token, tuple[Item, ...]]):
    def start(self, *items: Item) -> tuple[Item, ...]:
        return items

    def scope(self, *items: Item) -> Braces:
        return Braces(items)

    def label(self, word: Token) -> Label:
        return Label(str(word))

    def declaration(self, *parts: Token | Declared | None) -> Declaration:
        directives = (part[1:] for part in parts if isinstance(part, Token) and part.type == "DIRECTIVE")
        names = tuple(part for part in parts if isinstance(part, Declared))
        aligned = (
            after
            for part, after in pairwise(parts)
            if part == ".align" and isinstance(after, Token) and after.type == "INTEGER"
        )
        return Declaration(tuple(directives), names, next(map(self.integer, aligned), None))

    def declared(self, word: Token, copies: Token | None, *dimensions: int | None) -> Declared:
        return Declared(str(word), None if copies is None else self.integer(copies), dimensions)

    def dimension(self, length: int | None) -> int | None:
        return length

    def instruction(self, guard: Name | None, word: Token, *operands: Operand | None) -> Instruction:
        return Instruction(str(word), tuple(operand for operand in operands if operand is not None), guard)

    def guard(self, name: Name) -> Name:
        return name

    def name(self, word: Token) -> Name:
        return Name(str(word))

    def negated(self, word: Token) -> Name:
        return Name(str(word), negated=True)

    def pair(self, value: Name, predicate: Name) -> Pair:
        return Pair(value, predicate)

    def memory(self, base: Name | int, *rest: Token | int | None) -> Memory:
        distance = sum(part for part in rest if isinstance(part, int))
        return Memory(base, -distance if "-" in rest else distance)

    def tile(self, map_: Name, corner: Vector) -> Tile:
        return Tile(map_, corner.elements)

    def vector(self, *elements: Name | int | float) -> Vector:
        return Vector(elements)

    def number(self, value: int) -> int:
        return value

    def real(self, text: Token) -> float:
        if "." in text:
            return float(text)
        value: float = struct.unpack(">f" if text[1] in "fF" else ">d", bytes.fromhex(text[2:]))[0]
        return value

    def integer(self, text: Token) -> int:
        digits = text.removesuffix("U")
        return int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)

    def add(self, left: int, right: int) -> int:
        return left + right

    def subtract(self, left: int, _minus: Token, right: int) -> int:
        return left - right

    def multiply(self, left: int, right: int) -> int:
        return left * right

    def negate(self, _minus: Token, value: int) -> int:
        return -value
