"""The index of a crate's printed items."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cuq_lsp.mir.body import Body

_ITEM = re.compile(r"\n\n(?=// MIR FOR CTFE|fn |const |static |[^\s/][^\n]*::\{constant#\d+\}: )")
_IMPL_AT = r"<impl at .*?:\d+:\d+: \d+:\d+>"
# The second printing of a `const fn` starts with a comment, and is left out.
_HEADER = re.compile(rf"(?!//)(?:(fn|const|static)(?: mut)? )?((?:{_IMPL_AT}|::|[^:(\n])+)(?:\(|: )(.*)")
_LAST_NAME = re.compile(r"(\w+)(?:#\d+)?(?:::(?:\{[^}]*\}|promoted\[\d+\]))*$")
_ALLOCATION = re.compile(r"\n(alloc\d+) \((.*?)\)(?: \{\}| \{\n((?: .*\n)*)\})?(?=\n|$)")
_STATIC = re.compile(r"(?:extern )?static: (.*?)(?:, size: \d+, align: \d+|, error .*)?$")
_RAW = re.compile(r"\br#(?!\d)")
_ROW = re.compile(r"^ +(?:0x[0-9a-f]+ │ )?(.*?) *│", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Allocation:
    static: str  # its path, or "" for anonymous constant data
    size: int | None
    content: bytes | None  # None if it holds a pointer; padding reads as 0
    align: int | None
    is_extern: bool


class Crate:
    """Splits the text into items without reading their bodies."""

    def __init__(self, text: str) -> None:
        self.items: list[Body] = []
        self._by_last_name: dict[str, list[Body]] = defaultdict(list)
        for piece in _ITEM.split("\n\n" + _without_banner(text))[1:]:
            header = _HEADER.match(piece)
            if header:
                self._add(Body(header[1] or "const", header[2], header[3], piece))

    def under(self, name: str) -> list[Body]:
        """The items whose last written name is this one, with their closures and unnamed constants."""
        return self._by_last_name.get(name, [])

    def numbered(self, path: Sequence[str]) -> list[Body]:
        """The functions with this path as a symbol gives it."""
        items = [item for item in self.under(last_name("::".join(path))) if item.kind == "fn"]
        if any(segment.startswith("{impl#") for segment in path):
            return [item for item in items if "-".join(path) in item.numbered_paths][:1]
        return [item for item in items if _RAW.sub("", item.name) == "::".join(path)]

    def names(self) -> set[str]:
        return set(self._by_last_name)

    def named(self, path: str) -> list[Body]:
        """Several items share a path if they are declared in different blocks of one function."""
        return [item for item in self.under(last_name(path)) if item.name == path]

    def _add(self, item: Body) -> None:
        self.items.append(item)
        self._by_last_name[last_name(item.name)].append(item)


def last_name(path: str) -> str:
    found = _LAST_NAME.search(path)
    return found[1] if found else ""


@functools.lru_cache(maxsize=16)
def allocations(body: Body) -> dict[str, Allocation]:
    """The statics and constant data that a body points to."""
    found = {}
    for name, description, rows in _ALLOCATION.findall(body.text, max(0, body.text.find("\nalloc"))):
        static = _STATIC.match(description)
        extent = re.search(r"size: (\d+), align: (\d+)", description)
        size, align = (int(extent[1]), int(extent[2])) if extent else (None, None)
        is_extern = description.startswith("extern")
        found[name] = Allocation(static[1] if static else "", size, read_bytes(rows), align, is_extern)
    return found


def read_bytes(rows: str) -> bytes | None:
    """From the rows in which rustc shows memory; None if they hold a pointer."""
    try:
        return bytes.fromhex(" ".join(_ROW.findall(rows)).replace("__", "00"))
    except ValueError:
        return None


def _without_banner(text: str) -> str:
    banner = re.match(r"(?://.*\n)*", text)
    return text[banner.end() :] if banner else text
