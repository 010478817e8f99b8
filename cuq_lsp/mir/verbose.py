"""Takes out of `-Zverbose-internals` output what says nothing about a program's meaning.

The flag is there for what it adds to names: `G#1` for a function's second `G`, and `N/#1` for a const
parameter, which would otherwise read like the constant `N`.
"""

import re
from collections.abc import Callable

_REGION = re.compile(r"'(?:\{erased\}|\^[\d_]+(?:\.Named\(DefId\([^)]*\)[^)]*\))?|\w+/#\d+)")
_BINDER = re.compile(r"for<Region\([^>]*> ")
_FUNCTION = re.compile(r'ConstValue\(ZeroSized: (?=unsafe |extern "|fn\(|#\[)')
_CLOSURE_DETAILS = re.compile(" closure_kind_ty=")
_BRANCH = re.compile(r"Branch\(")
_MARKS = {"()": re.compile("[()]"), "{}": re.compile("[{}]")}


def without_regions(text: str) -> str:
    """Some are numbered across the crate, so they would make equal code read differently."""
    return _REGION.sub("'_", _BINDER.sub("", text)).replace("&'_ ", "&")


def shortened(code: str) -> str:
    """A function becomes its path, a closure loses its signature, and a value tree lists its leaves."""
    code = _rewrite(code, _CLOSURE_DETAILS, "{}", lambda _: "}")
    code = _rewrite(code, _BRANCH, "()", lambda tree: f"Leaves({' '.join(re.findall('0x[0-9a-f]+', tree))})")
    return _rewrite(code, _FUNCTION, "()", _path_of)


def _rewrite(code: str, opening: re.Pattern[str], brackets: str, change: Callable[[str], str]) -> str:
    """Replaces each match, with all up to the bracket that closes the one that is open there."""
    while found := opening.search(code):
        end = _closing(code, found.end(), brackets)
        code = code[: found.start()] + change(code[found.end() : end]) + code[end + 1 :]
    return code


def _closing(code: str, start: int, brackets: str) -> int:
    depth = 1
    for mark in _MARKS[brackets].finditer(code, start):
        depth += 1 if mark[0] == brackets[0] else -1
        if depth == 0:
            return mark.start()
    raise ValueError("a bracket is not closed")


def _path_of(function: str) -> str:
    """In `fn(u32) -> u32 {path}`."""
    backwards = function[::-1].translate({ord("{"): "}", ord("}"): "{"})
    return function[-_closing(backwards, 1, "{}") : -1]
