"""Shared variables: as inline PTX declares them, and as a compiled module holds them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cuq_lsp.lower.ptx.host import NotModelled, Variable
from cuq_lsp.lower.ptx.module import COMMENT, functions_reached
from cuq_lsp.lower.ptx.syntax import Declaration, parse
from cuq_lsp.lower.ptx.types import types_among

VECTOR_LENGTHS = {"v2": 2, "v4": 4}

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
        element = types[0].bits // 8
        natural = element * math.prod(VECTOR_LENGTHS.get(name, 1) for name in directives)
        size = None if is_dynamic else element * math.prod(lengths)
        yield Variable(declared.name, size, declaration.alignment or natural)


def declared_in(text: str) -> Iterator[Variable]:
    """Of any PTX, whatever else it holds."""
    for statement in _DECLARATION.findall(COMMENT.sub("", text)):
        for item in parse(statement):
            yield from variables_of(item) if isinstance(item, Declaration) else ()


def copies_reached(module: str, kernel: str) -> list[Copy]:
    """Those in the kernel and in all that it calls."""
    functions = functions_reached(module, kernel)
    return [
        Copy(variable, each.name, each.paths) for each in functions for variable in declared_in(each.text)
    ]
