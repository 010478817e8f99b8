"""Decodes v0 symbols (RFC 2603) as far as the item that they name. Generic arguments are skipped."""

import functools
import re
import string
from dataclasses import dataclass, replace

from cuq_lsp.ir.errors import IrError

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase
_IDENTIFIER = re.compile(r"(u?)(0|[1-9]\d*)_?")
_BASIC_TYPES = dict(
    zip(
        "abcdefhijlmnostxyz",
        [
            "i8",
            "bool",
            "char",
            "f64",
            "str",
            "f32",
            "u8",
            "isize",
            "usize",
            "i32",
            "u32",
            "i128",
            "u128",
            "i16",
            "u16",
            "i64",
            "u64",
            "!",
        ],
        strict=True,
    )
)


@dataclass(frozen=True, slots=True)
class Item:
    crate: str
    # As rustc numbers them: `G#1` for the second `G` of a function, `{impl#0}`, `{closure#0}`.
    path: tuple[str, ...] = ()
    trait: "Item | None" = None  # of a method
    owner: str = ""  # the name of a method's `Self`, if that has a name
    shim: str = ""  # "vtable" or "reify"

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else self.crate

    @property
    def is_closure(self) -> bool:
        return self.name.startswith("{closure#")

    def __str__(self) -> str:
        return "::".join((self.crate, *self.path))


@functools.lru_cache(maxsize=4096)
def demangle(symbol: str) -> Item | None:
    """None for a symbol that is not mangled."""
    if not symbol.startswith("_R"):
        return None
    try:
        return _Reader(symbol[2:]).path()
    except (IndexError, ValueError) as error:
        raise IrError(f"cannot read the symbol `{symbol[:80]}`") from error


class _Reader:
    def __init__(self, text: str, position: int = 0) -> None:
        self._text = text
        self._position = position

    def path(self) -> Item:
        match self._next():
            case "C":
                self._disambiguator()
                return Item(self._identifier())
            case "N":
                return self._nested(self._next(), self.path())
            case "M" | "X" as kind:
                number, parent, owner = self._disambiguator(), self.path(), self._type()
                trait = self.path() if kind == "X" else None
                return Item(parent.crate, (*parent.path, f"{{impl#{number}}}"), trait, owner)
            case "Y":
                owner, trait = self._type(), self.path()
                return replace(trait, trait=trait, owner=owner)
            case "I":
                item = self.path()
                while not self._eat("E"):
                    self._argument()
                return item
            case "B":
                return _Reader(self._text, self._number()).path()
        raise ValueError

    def _nested(self, namespace: str, parent: Item) -> Item:
        number, name = self._disambiguator(), self._identifier()
        if namespace == "S":
            return replace(parent, shim=name)
        if namespace == "c":  # a constructor has the path of its struct or variant
            return parent
        if namespace in "Ck":
            name = f"{{{'closure' if namespace == 'C' else 'constant'}#{number}}}"
        elif number:
            name = f"{name}#{number}"
        if parent.name.startswith("{impl#") or parent.trait == Item(parent.crate, parent.path):
            return replace(parent, path=(*parent.path, name))
        return Item(parent.crate, (*parent.path, name))

    def _argument(self) -> None:
        if self._eat("L"):
            self._number()
        elif self._eat("K"):
            self._constant()
        else:
            self._type()

    def _type(self) -> str:
        """Its name, if it has one."""
        kind = self._next()
        if kind.islower():
            return _BASIC_TYPES.get(kind, "")
        if kind == "B":
            return _Reader(self._text, self._number())._type()
        if kind in "CNMXYI":
            self._position -= 1
            return self.path().name
        if kind in "RQ" and self._eat("L"):
            self._number()
        if kind in "FD" and self._eat("G"):
            self._number()
        if kind == "F":
            self._eat("U")
            if self._eat("K") and not self._eat("C"):
                self._identifier()
        while kind in "TF" and not self._eat("E"):
            self._type()
        if kind == "D":
            self._bounds()
        elif kind != "T":
            self._type()
        if kind == "A":
            self._constant()
        elif kind == "W":
            raise ValueError  # a pattern type
        return ""

    def _bounds(self) -> None:
        while not self._eat("E"):
            self.path()
            while self._eat("p"):
                self._identifier()
                self._argument()
        self._argument()

    def _constant(self) -> None:
        kind = self._next()
        if kind == "V":
            self.path()
            kind = self._next()
        if kind in "RQ":
            self._constant()
        elif kind in "ATS":
            while not self._eat("E"):
                if kind == "S":
                    self._disambiguator()
                    self._identifier()
                self._constant()
        elif kind not in "pU":
            self._position = self._text.index("_", self._position) + 1

    def _identifier(self) -> str:
        found = _IDENTIFIER.match(self._text, self._position)
        if found is None:
            raise ValueError
        self._position = found.end() + int(found[2])
        name = self._text[found.end() : self._position]
        return "-".join(name.rsplit("_", 1)).encode().decode("punycode") if found[1] else name

    def _disambiguator(self) -> int:
        return self._number() + 1 if self._eat("s") else 0

    def _number(self) -> int:
        end = self._text.index("_", self._position)
        digits, self._position = self._text[self._position : end], end + 1
        total = 0
        for digit in digits:
            total = total * 62 + _DIGITS.index(digit)
        return total + bool(digits)

    def _next(self) -> str:
        self._position += 1
        return self._text[self._position - 1]

    def _eat(self, letter: str) -> bool:
        found = self._text[self._position] == letter
        self._position += found
        return found


def type_of_negative(symbol: str, value: int) -> str | None:
    """The type of the const argument with this value, unless the symbol has it under several."""
    found = {name for code, name in _BASIC_TYPES.items() if f"K{code}n{-value:x}_" in symbol}
    return found.pop() if len(found) == 1 else None
