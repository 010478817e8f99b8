"""Pairs each function in the MIR with its source, to find the kernels.

Starting from the MIR leaves out what `cfg` removed and takes in what macros made.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.ir.module import Function as CompiledFunction
from cuq_lsp.ir.module import Module
from cuq_lsp.ir.symbols import demangle
from cuq_lsp.rust import oxide
from cuq_lsp.rust.declarations import Function
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import Dialect, KernelSource
from cuq_lsp.rust.modules import generic_kernels
from cuq_lsp.rust.outline import outline

_HEADER = re.compile(r"\nfn (.+?)\((?=_1: |\))")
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


def imported_kernels(ir: Module, index: SourceIndex, sources: Mapping[str, str]) -> list[KernelSource]:
    """The generic kernels of the user's libraries of which this crate has an instance."""
    declared, found = generic_kernels(sources), {}
    for compiled in (each for symbol, each in ir.functions.items() if declared and "_kernel_" in symbol):
        item, place = compiled.item, compiled.subprogram
        if item.crate != ir.crate and place and (name := oxide.kernel_name(item.name)):
            file, line = os.path.normpath(place.required("file").text("filename")), place.number("line")
            for function in declared:
                span, path = function.span, "::".join((item.crate, *item.path))
                if function.name == name and span.file.endswith(file) and span.line <= line <= span.end_line:
                    found[path] = replace(_describe(name, path, function, span, index), crate=item.crate)
    return sorted(found.values(), key=lambda kernel: kernel.name_span)


def has_unexplained_entry(kernels: list[KernelSource], mir: str, ir: Module, dialect: Dialect) -> bool:
    """A procedural macro or a renamed attribute makes a kernel without a mark in the source."""
    known = {kernel.symbol for kernel in as_compiled(kernels, mir, ir)}
    others = (each for symbol, each in ir.functions.items() if symbol not in known)
    if dialect is Dialect.RUST_CUDA:
        return any(demangle(each.symbol) is None for each in others)
    return any("ptx_kernel " in each.text.partition("@")[0] for each in others)


def add_expanded_kernels(
    kernels: list[KernelSource], mir: str, index: SourceIndex, expanded: str
) -> list[KernelSource]:
    """Takes in those that a macro puts together from loose tokens, which only expansion shows."""
    functions = outline("expanded", expanded).functions
    paths = {"::".join((*each.scope, each.name)) for each in functions if each.is_marked_kernel}
    paths -= {kernel.mir_path for kernel in kernels}
    added = []
    for mir_path, place in _bodies(mir):
        if mir_path in paths:
            name, function = mir_path.rpartition("::")[2], index.function_at(place)
            written = function if function and function.name == name else None
            added.append(_describe(name, mir_path, written, place, index))
    return kernels + added


def as_compiled(kernels: list[KernelSource], mir: str, ir: Module) -> list[KernelSource]:
    """Gives each its symbol. A generic kernel is replaced by its instances, if the crate has any."""
    found: list[KernelSource] = []
    for kernel in kernels:
        path = kernel.mir_path.replace("r#", "").split("::")[bool(kernel.crate) :]
        numbered = "<impl at " in kernel.mir_path and re.search(
            rf"\nfn {re.escape(kernel.mir_path)}\(.*\n    // numbered (.*)", mir
        )
        paths = numbered[1].split() if numbered else ["-".join(path)]
        functions = [
            each
            for each in ir.functions_named(path[-1])
            if each.item.crate == (kernel.crate or ir.crate) and "-".join(each.item.path) in paths
        ]
        instances = [
            replace(kernel, name=kernel.name + _arguments(each, ir.crate), symbol=each.symbol)
            for each in functions
        ]
        found += (
            [kernel]
            if kernel.plain and kernel.is_generic
            else sorted(instances, key=lambda each: each.name) or [kernel]
        )
    return found


def _arguments(function: CompiledFunction, crate: str) -> str:
    listed = ", ".join(function.subprogram.argument_names if function.subprogram else ())
    listed = re.sub(
        r"([\w:{}#]+)::\{closure_env#(\d+)\}",
        r"closure \2 of \1",
        re.sub(rf"(?<![\w:]){crate}::", "", listed),
    )
    return listed and f"::<{listed}>"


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
        is_cooperative=function.attribute("cooperative_launch") is not None,
        # `#[kernel(f32)]` makes a body for each listed type, under a longer name.
        is_generic=bool(function.generics or function.outer_generics) and _defines(function, name),
    )
    return _at_macro_call(kernel, function, index) if function.macro else kernel


def _at_macro_call(kernel: KernelSource, function: Function, index: SourceIndex) -> KernelSource:
    """A kernel that a macro made is shown where its name is written."""
    calls = [
        call
        for path in index.files
        for call in index.outline(path).macro_calls
        if call.name == function.macro and kernel.name in dict(call.identifiers)
    ]
    if not calls:
        return kernel
    # Nothing tells which of several calls a `cfg` kept, so a comment counts only if they all have it.
    agreed = set.intersection(*({comment.body for comment in call.comments} for call in calls))
    stated = (comment for call in calls for comment in call.comments if comment.body in agreed)
    return replace(
        kernel,
        name_span=dict(calls[0].identifiers)[kernel.name],
        item_span=calls[0].span,
        comments=(*kernel.comments, *stated),
    )
