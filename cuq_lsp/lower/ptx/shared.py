"""Shared variables: as inline PTX declares them, and as a compiled module holds them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from cuq_lsp.lower.ptx.host import NotModelled, Variable
from cuq_lsp.lower.ptx.syntax import Declaration, parse
from cuq_lsp.lower.ptx.types import types_among

VECTOR_LENGTHS = {"v2": 2, "v4": 4}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FUNCTION = re.compile(r"^(?:\.\w+ +)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\),\s*)?([\w$%]+)")
_DECLARATION = re.compile(r"(?<![\w.])(?:\.extern\s+)?\.shared\s[^;]*;")


@dataclass(frozen=True)
class Copy:
    """One declaration in a module's text, and so one array."""

    variable: Variable
    function: str
    paths: int  # the chains of calls that lead to it from the kernel


def variables_of(declaration: Declaration) -> Iterator[Variable]:
    directives = declaration.directives
    types = types_among(directives)
    for declared in declaration.names:
        if not types or any(length is not None and length <= 0 for length in declared.dimensions):
            raise NotModelled(f"the declaration of `{declared.name}` in inline PTX")
        lengths = [*filter(None, declared.dimensions), *(VECTOR_LENGTHS.get(name, 1) for name in directives)]
        is_dynamic = "extern" in directives or None in declared.dimensions
        yield Variable(declared.name, None if is_dynamic else types[0].bits // 8 * math.prod(lengths))


def declared_in(text: str) -> Iterator[Variable]:
    """Of any PTX, whatever else it holds."""
    for statement in _DECLARATION.findall(_COMMENT.sub("", text)):
        for item in parse(statement):
            yield from variables_of(item) if isinstance(item, Declaration) else ()


def copies_reached(module: str, kernel: str) -> list[Copy]:
    """Those in the kernel and in all that it calls."""
    bodies: dict[str, str] = defaultdict(str)
    pieces = _FUNCTION.split(_COMMENT.sub("", module))
    for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
        bodies[name] += text
    entries = [kernel] if kernel in bodies else [name for name in bodies if f"{len(kernel)}{kernel}" in name]
    if len(entries) != 1:
        raise NotModelled("the kernel's name is not in its PTX")
    calls: dict[str, list[str]] = {}
    pending = entries.copy()
    while pending:
        if (function := pending.pop()) not in bodies:
            raise NotModelled("its PTX calls through a pointer")
        if function not in calls:
            calls[function] = _CALL.findall(bodies[function])
            pending += calls[function]
    try:
        callers_first = list(TopologicalSorter(calls).static_order())[::-1]
    except CycleError:
        raise NotModelled("its PTX is recursive") from None
    paths = Counter(entries)
    for function in callers_first:
        for callee in calls[function]:
            paths[callee] += paths[function]
    return [Copy(each, name, count) for name, count in paths.items() for each in declared_in(bodies[name])]
