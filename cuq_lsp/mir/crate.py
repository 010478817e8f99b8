"""The index of a crate's printed items."""

import re
from collections import defaultdict
from dataclasses import dataclass

from cuq_lsp.mir.body import Body

_ITEM = re.compile(r"\n\n(?=// MIR FOR CTFE|fn |const |static |[^\s/][^\n]*::\{constant#\d+\}: )")
_IMPL_AT = r"<impl at .*?:\d+:\d+: \d+:\d+>"
# The second printing of a `const fn` starts with a comment, and is left out.
_HEADER = re.compile(rf"(?!//)(?:(fn|const|static)(?: mut)? )?((?:{_IMPL_AT}|::|[^:(\n])+)(?:\(|: )(.*)")
_LAST_NAME = re.compile(r"(\w+)(?:#\d+)?(?:::(?:\{[^}]*\}|promoted\[\d+\]))*$")
_ALLOCATION = re.compile(r"\n(alloc\d+) \((.*?)\)(?: \{\}| \{\n((?: .*\n)*)\})?(?=\n|$)")
_STATIC = re.compile(r"(?:extern )?static: (.*?)(?:, size: \d+, align: \d+|, error .*)?$")
_ROW = re.compile(r"^ +(?:0x[0-9a-f]+ │ )?(.*?) *│", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Allocation:
    static: str  # its path, or "" for anonymous constant data
    size: int | None
    content: bytes | None  # None if it holds a pointer; padding reads as 0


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


def allocations(body: Body) -> dict[str, Allocation]:
    """The statics and constant data that a body points to."""
    found = {}
    for name, description, rows in _ALLOCATION.findall(body.text, max(0, body.text.find("\nalloc"))):
        static = _STATIC.match(description)
        size = re.search(r"size: (\d+)", description)
        found[name] = Allocation(static[1] if static else "", size and int(size[1]), _content(rows))
    return found


def _content(rows: str) -> bytes | None:
    try:
        return bytes.fromhex(" ".join(_ROW.findall(rows)).replace("__", "00"))
    except ValueError:
        return None


def _without_banner(text: str) -> str:
    banner = re.match(r"(?://.*\n)*", text)
    return text[banner.end() :] if banner else text
