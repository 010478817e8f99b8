"""The functions and globals of one IR module. Only calls, atomics and jumps are read from a body."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from cuq_lsp.ir.debug import DebugInfo, Node, unescape
from cuq_lsp.ir.symbols import Item, demangle

_NAME = r'"[^"]*"|[\w.$-]+'
_SYMBOL = re.compile(rf"@({_NAME})")
_GLOBAL = re.compile(rf"^@({_NAME}) = (.*)", re.MULTILINE)
_STRING = re.compile(r'c"[^"]*"')
_LABEL = re.compile(rf"\n({_NAME}):.*")
_TARGET = re.compile(rf"(?<!unwind )label %({_NAME})")
_EFFECT = re.compile(
    rf"\n  (?:%(?:{_NAME}) = )?(?:\w*tail )?(call|invoke|callbr|atomicrmw|cmpxchg|fence|\w+ atomic) (.*)"
)
_CALLEE = re.compile(rf'\basm (?=[a-z"])|([@%])({_NAME})\(')
_VARIABLE = re.compile(r"#dbg_\w+\(.*, (!\d+), !DIExpression")
_LOCATION = re.compile(r", !dbg (!\d+)")
_UNREACHABLE = re.compile(r"\s*unreachable\b")
_RUNTIME_CRATE = "__rustc"  # rustc gives this crate's name to the symbol of a panic handler


class Kind(Enum):
    CALL = auto()
    INDIRECT_CALL = auto()
    ASSEMBLY = auto()
    ATOMIC = auto()


@dataclass(frozen=True, slots=True)
class Effect:
    kind: Kind
    symbol: str = ""  # of a direct call


@dataclass(frozen=True, slots=True)
class Block:
    effects: tuple[Effect, ...]
    successors: tuple[str, ...]
    is_unreachable: bool  # it has no other instruction


class Function:
    """A definition: one instance of a function, or code that rustc wrote, such as drop glue."""

    def __init__(self, text: str, debug: DebugInfo) -> None:
        self.text = text
        self._debug = debug
        self._header = text[: text.find("\n")]
        self.symbol = _unquoted(_SYMBOL.findall(self._header)[0])

    @cached_property
    def item(self) -> Item:
        mangled = demangle(self.symbol)
        if mangled and mangled.crate != _RUNTIME_CRATE:
            return mangled
        crate, *path = self.subprogram.path if self.subprogram else ("", self.symbol)
        return Item(crate, tuple(path))

    @cached_property
    def subprogram(self) -> Node | None:
        found = re.search(r" !dbg (!\d+)", self._header)
        return self._debug.referred(found[1]) if found else None

    @cached_property
    def blocks(self) -> dict[str, Block]:
        parts = _LABEL.split(self.text)
        return {
            _unquoted(label): Block(
                tuple(_effect(*found) for found in _EFFECT.findall(code)),
                tuple(map(_unquoted, _TARGET.findall(code))),
                bool(_UNREACHABLE.match(code)),
            )
            for label, code in zip(parts[1::2], parts[2::2], strict=True)
        }

    @property
    def effects(self) -> list[Effect]:
        return [effect for block in self.blocks.values() for effect in block.effects]

    @property
    def variables(self) -> list[Node]:
        return list(filter(None, map(self._debug.referred, dict.fromkeys(_VARIABLE.findall(self.text)))))

    @cached_property
    def inlined(self) -> list[Node]:
        """The subprograms that its instructions come from."""
        pending, seen = [*map(self._debug.referred, set(_LOCATION.findall(self.text)))], {}
        while pending:
            if (node := pending.pop()) and node not in seen:
                seen[node] = is_subprogram = node.kind == "DISubprogram"
                pending += () if is_subprogram else (node.child("scope"), node.child("inlinedAt"))
        return [node for node in seen if seen[node] and node is not self.subprogram]


class Module:
    def __init__(self, text: str) -> None:
        self._text = text
        start = text.find("\n!0 = ")
        self.debug = DebugInfo(text[start:] if start >= 0 else "")

    @cached_property
    def crate(self) -> str:
        found = re.match(r"; ModuleID = '([^.']+)", self._text)
        return found[1] if found else ""

    @cached_property
    def target(self) -> str:
        found = re.search(r'^target triple = "(.*)"', self._preamble, re.MULTILINE)
        return found[1] if found else ""

    @cached_property
    def assembly(self) -> str:
        """The text of every `global_asm!`."""
        return "\n".join(map(unescape, re.findall(r'^module asm "(.*)"$', self._preamble, re.MULTILINE)))

    @cached_property
    def functions(self) -> dict[str, Function]:
        texts = (piece[: piece.find("\n}\n")] for piece in self._text.split("\ndefine ")[1:])
        return {each.symbol: each for each in (Function(text, self.debug) for text in texts)}

    @cached_property
    def globals(self) -> dict[str, str]:
        """The definition or declaration of each."""
        return {_unquoted(symbol): text for symbol, text in _GLOBAL.findall(self._preamble)}

    @cached_property
    def panic_handler(self) -> Function | None:
        return next(
            (each for symbol, each in self.functions.items() if symbol.endswith("rust_begin_unwind")), None
        )

    def functions_named(self, name: str) -> list[Function]:
        return self._by_name.get(name, [])

    def statics_named(self, name: str) -> dict[str, Item]:
        """By symbol. An extern static is no item, and neither is another crate's unmangled one."""
        items = {
            symbol: self._static(symbol) for symbol in self.globals if name in symbol or symbol[:2] != "_R"
        }
        return {
            symbol: item for symbol, item in items.items() if item and item.name.partition("#")[0] == name
        }

    def is_mutable(self, symbol: str) -> bool:
        """Every static of another crate is declared so, but those of `core` never change."""
        item = demangle(symbol)
        return bool(re.match(r"[\w() ]*?\bglobal ", self.globals.get(symbol, ""))) and not (
            item and item.crate == "core"
        )

    def mentions(self, symbol: str) -> list[str]:
        """The symbols in a function's code or a global's initial value."""
        if function := self.functions.get(symbol):
            return list(dict.fromkeys(map(_unquoted, _SYMBOL.findall(function.text)[1:])))
        return list(map(_unquoted, _SYMBOL.findall(_STRING.sub("", self.globals.get(symbol, "")))))

    def _static(self, symbol: str) -> Item | None:
        described = re.search(r", !dbg (!\d+)$", self.globals[symbol][-40:])
        expression = self.debug.referred(described[1]) if described else None
        if (mangled := demangle(symbol)) or expression is None:
            return mangled
        crate, *path = expression.required("var").path
        return Item(crate, tuple(path))

    @cached_property
    def _preamble(self) -> str:
        return self._text.partition("\ndefine ")[0]

    @cached_property
    def _by_name(self) -> dict[str, list[Function]]:
        by_name = defaultdict(list)
        for function in self.functions.values():
            by_name[function.item.name].append(function)
        return by_name


def _effect(opcode: str, operands: str) -> Effect:
    if opcode not in ("call", "invoke", "callbr"):
        return Effect(Kind.ATOMIC)
    callee = _CALLEE.search(operands)
    if callee is None or callee[1] == "%":
        return Effect(Kind.INDIRECT_CALL)
    return Effect(Kind.CALL, _unquoted(callee[2])) if callee[1] else Effect(Kind.ASSEMBLY)


def _unquoted(name: str) -> str:
    return unescape(name.strip('"'))
