"""Pairs each function in the MIR with its source, to find the kernels.

Starting from the MIR leaves out what `cfg` removed and takes in what macros made.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.rust.declarations import Function
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import KernelSource

_HEADER = re.compile(r"^fn (.+?)\((?=_1: |\))", re.MULTILINE)
_RETURN_PLACE = re.compile(r"// return place in scope 0 at (.+):(\d+):(\d+): (\d+):(\d+)$", re.MULTILINE)


def find_kernels(mir: str, index: SourceIndex, *, plain: bool) -> list[KernelSource]:
    """In source order. With `plain`, every `pub fn` counts."""
    kernels = {}
    for mir_path, place in _bodies(mir):
        name = mir_path.rpartition("::")[2].removeprefix("r#")
        function = index.function_at(place)
        if function is None or not _defines(function, name):
            continue
        if function.is_marked_kernel or (plain and function.public):
            kernel = _describe(name, mir_path, function)
            kernels[mir_path] = _at_macro_call(kernel, function, index) if function.macro else kernel
    return sorted(kernels.values(), key=lambda kernel: (kernel.name_span, kernel.name))


def _bodies(mir: str) -> Iterator[tuple[str, Span]]:
    for header in _HEADER.finditer(mir):
        if place := _RETURN_PLACE.search(mir, header.end()):
            line, column = int(place[2]), int(place[3])
            yield header[1], Span(place[1], line, column, line, column)


def _defines(function: Function, name: str) -> bool:
    return function.name == name or (function.name.startswith("$") and name.isidentifier())


def _describe(name: str, mir_path: str, function: Function) -> KernelSource:
    return KernelSource(
        name,
        mir_path,
        function.name_span,
        function.span,
        plain=not function.is_marked_kernel,
        comments=function.comments,
        parameters=function.parameters,
        generics=function.generics,
    )


def _at_macro_call(kernel: KernelSource, function: Function, index: SourceIndex) -> KernelSource:
    """A kernel that a macro made is shown where its name is written."""
    for path in index.files:
        for call in index.outline(path).macro_calls:
            name_span = dict(call.identifiers).get(kernel.name)
            if call.name == function.macro and name_span:
                comments = (*kernel.comments, *call.comments)
                return replace(kernel, name_span=name_span, item_span=call.span, comments=comments)
    return kernel
