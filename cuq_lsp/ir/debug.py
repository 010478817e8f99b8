"""The debug information of a module, as a graph of nodes that are read when first asked for."""

import re
from collections import defaultdict
from functools import cached_property

from cuq_lsp.ir.errors import IrError

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_COMPOSITE = re.compile(
    r'\n!(\d+) = (?:distinct )?!DICompositeType\(tag: DW_TAG_(?:structure|union|enumeration)_type, name: "'
    r'([(&*]|[^"<]*)'
)
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_ARGUMENT_MARK = re.compile(r"->|[<(\[{]|[>)\]}]|,")


class Node:
    def __init__(self, info: "DebugInfo", text: str) -> None:
        self._info = info
        self._text = text
        self.kind = text[1:].partition("(")[0]  # such as "DICompositeType"
        self._fields: dict[str, str] = dict(_FIELD.findall(text))

    @property
    def tag(self) -> str:
        return self._fields.get("tag", "").removeprefix("DW_TAG_")

    @property
    def name(self) -> str:
        """With its generic arguments."""
        return self.text("name")

    @property
    def stem(self) -> str:
        return self.name.partition("<")[0]

    @property
    def argument_names(self) -> list[str]:
        """The only place where the values of const parameters are given."""
        name = self.name
        start, depth, found = len(self.stem) + 1, 0, []
        for mark in _ARGUMENT_MARK.finditer(name, start):
            if depth == 0 and mark[0] in ",>":
                found.append(name[start : mark.start()].strip())
                start = mark.end()
            depth += (mark[0] in "<([{") - (mark[0] in ">)]}")
        return found

    @property
    def path(self) -> tuple[str, ...]:
        """From the crate on. Namesakes in one function are not told apart."""
        scope = self.child("scope")
        return (*(scope.path if scope else ()), self.stem)

    def has(self, field: str) -> bool:
        return field in self._fields

    def text(self, field: str) -> str:
        return unescape(self._fields.get(field, "").strip('"'))

    def number(self, field: str) -> int:
        """LLVM leaves out a field that is 0."""
        word = self._fields.get(field, "0").rpartition(" ")[2]
        try:
            return int(word)
        except ValueError:
            raise IrError(f"`{field}` is `{word}` in the debug information") from None

    def child(self, field: str) -> "Node | None":
        return self._info.referred(self._fields.get(field, "null"))

    def required(self, field: str) -> "Node":
        found = self.child(field)
        if found is None:
            raise IrError(f"a {self.kind} has no `{field}`")
        return found

    def slots(self, field: str) -> "list[Node | None]":
        """The entries of a list, in which `null` stands for the type `()`."""
        listed = self.child(field)
        entries = listed._text[2:-1].split(", ") if listed else []
        return [self._info.referred(entry) for entry in entries if entry]

    def children(self, field: str) -> "list[Node]":
        return [each for each in self.slots(field) if each]


class DebugInfo:
    def __init__(self, text: str) -> None:
        self._text = text
        self._nodes: dict[str, Node] = {}

    def referred(self, reference: str) -> Node | None:
        """The node that `!12` stands for; None for `null`."""
        if reference == "null":
            return None
        if reference not in self._nodes:
            number = int(reference[1:]) if reference[1:].isdecimal() else len(self._lines)
            name, _, text = (self._lines[number] if number < len(self._lines) else "").partition(" = ")
            if name != reference:
                raise IrError(f"the debug information has no `{reference}`")
            self._nodes[reference] = Node(self, text.removeprefix("distinct "))
        return self._nodes[reference]

    def types_named(self, stem: str) -> list[Node]:
        """Structs, unions and enums. Tuples are under `(`, and wide pointers under `&` and `*`."""
        nodes = filter(None, (self.referred(f"!{number}") for number in self._composites.get(stem, ())))
        return [node for node in nodes if not _is_variant(node)]

    def mentions_crate(self, name: str) -> bool:
        return f'!DINamespace(name: "{name}", scope: null)' in self._text

    @cached_property
    def _lines(self) -> list[str]:
        """LLVM numbers the nodes from 0, and prints them in that order."""
        return self._text.split("\n")[1:]

    @cached_property
    def _composites(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for number, stem in _COMPOSITE.findall(self._text):
            by_stem[unescape(stem)].append(number)
        return by_stem


def _is_variant(node: Node) -> bool:
    scope = node.child("scope")
    return scope is not None and scope.kind == "DICompositeType"


def unescape(text: str) -> str:
    if "\\" not in text:
        return text
    raw = _ESCAPE.sub(
        lambda code: code[1] if code[1] == b"\\" else bytes.fromhex(code[1].decode()), text.encode()
    )
    return raw.decode("utf-8", "replace")
