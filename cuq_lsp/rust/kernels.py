"""Pairs each function in the MIR with its source, to find the kernels.

Starting from the MIR leaves out what `cfg` removed and takes in what macros made.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.rust import oxide
from cuq_lsp.rust.declarations import Function
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import Compiled, Dialect, KernelSource
from cuq_lsp.rust.modules import macros_mark_kernel

_HEADER = re.compile(r"^fn (.+?)\((?=_1: |\))", re.MULTILINE)
_RETURN_PLACE = re.compile(r"// return place in scope 0 at (.+):(\d+):(\d+): (\d+):(\d+)$", re.MULTILINE)


def find_kernels(mir: str, index: SourceIndex, dialect: Dialect, *, plain: bool) -> list[KernelSource]:
    """In source order. With `plain`, every `pub fn` counts."""
    found = {}
    for mir_path, place in _bodies(mir):
        symbol = mir_path.rpartition("::")[2].removeprefix("r#")
        name = oxide.kernel_name(symbol) if dialect is Dialect.OXIDE else symbol
        if name is None:
            continue
        function = index.function_at(place)
        if dialect is Dialect.OXIDE:
            found[mir_path] = _describe(name, mir_path, function, place, index)
        elif (
            function
            and _defines(function, name)
            and (function.is_marked_kernel or (plain and function.public))
        ):
            found[mir_path] = replace(_describe(name, mir_path, function, place, index), plain=plain)
    return sorted(found.values(), key=lambda kernel: (kernel.name_span, kernel.name))


def add_expanded_kernels(compiled: Compiled) -> Compiled:
    """Takes in those that a macro puts together from loose tokens, which only expansion shows."""
    index, known = compiled.index, {kernel.mir_path for kernel in compiled.kernels}
    if not any(macros_mark_kernel(path, text) for path, text in compiled.sources.items()):
        return compiled
    functions = compiled.expanded.outline(str(compiled.unit.root)).functions
    paths = {"::".join((*each.scope, each.name)) for each in functions if each.is_marked_kernel} - known
    added = [
        _describe(mir_path.rpartition("::")[2], mir_path, None, place, index)
        for mir_path, place in _bodies(compiled.mir)
        if mir_path in paths
    ]
    return replace(compiled, kernels=[*compiled.kernels, *added]) if added else compiled


def _bodies(mir: str) -> Iterator[tuple[str, Span]]:
    for header in _HEADER.finditer(mir):
        if place := _RETURN_PLACE.search(mir, header.end()):
            line, column = int(place[2]), int(place[3])
            yield header[1], Span(place[1], line, column, line, column)


def _defines(function: Function, name: str) -> bool:
    return function.name == name or (function.name.startswith("$") and name.isidentifier())


def _describe(
    name: str, mir_path: str, function: Function | None, place: Span, index: SourceIndex
) -> KernelSource:
    if function is None:  # a macro wrote all of it
        return KernelSource(name, mir_path, place, place)
    kernel = KernelSource(
        name,
        mir_path,
        function.name_span,
        function.span,
        comments=function.comments,
        parameters=function.parameters,
        requires=oxide.contract_conditions(function),
        # `#[kernel(f32)]` makes a body for each listed type, under a longer name.
        generics=function.generics if _defines(function, name) else (),
    )
    return _at_macro_call(kernel, function, index) if function.macro else kernel


def _at_macro_call(kernel: KernelSource, function: Function, index: SourceIndex) -> KernelSource:
    """A kernel that a macro made is shown where its name is written."""
    for path in index.files:
        for call in index.outline(path).macro_calls:
            name_span = dict(call.identifiers).get(kernel.name)
            if call.name == function.macro and name_span:
                comments = (*kernel.comments, *call.comments)
                return replace(kernel, name_span=name_span, item_span=call.span, comments=comments)
    return kernel
