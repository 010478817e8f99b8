"""The functions of a module that rustc emitted, and the calls between them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from cuq_lsp.lower.ptx.host import NotModelled

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FUNCTION = re.compile(r"^(?:\.\w+ +)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\),\s*)?([\w$%]+)")


@dataclass(frozen=True)
class Function:
    name: str
    text: str  # without comments
    paths: int  # the chains of calls that lead to it from the kernel


def functions_reached(module: str, kernel: str) -> list[Function]:
    """The kernel, given by its Rust path, and all that it calls."""
    kernel = kernel.rpartition("::")[2]
    bodies: dict[str, str] = defaultdict(str)
    pieces = _FUNCTION.split(COMMENT.sub("", module))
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
    return [Function(name, bodies[name], count) for name, count in paths.items()]
