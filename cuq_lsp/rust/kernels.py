"""Pairs each function in the MIR with its source, to find the kernels.

Starting from the MIR leaves out what `cfg` removed and takes in what macros made.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.ir.module import Function as CompiledFunction
from cuq_lsp.ir.module import Module
from cuq_lsp.rust import oxide
from cuq_lsp.rust.declarations import Function
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import Dialect, KernelSource
from cuq_lsp.rust.outline import outline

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


def add_expanded_kernels(
    kernels: list[KernelSource], mir: str, index: SourceIndex, expanded: str
) -> list[KernelSource]:
    """Takes in those that a macro puts together from loose tokens, which only expansion shows."""
    functions = outline("expanded", expanded).functions
    paths = {"::".join((*each.scope, each.name)) for each in functions if each.is_marked_kernel}
    paths -= {kernel.mir_path for kernel in kernels}
    return kernels + [
        _describe(mir_path.rpartition("::")[2], mir_path, None, place, index)
        for mir_path, place in _bodies(mir)
        if mir_path in paths
    ]


def as_compiled(kernels: list[KernelSource], mir: str, ir: Module) -> list[KernelSource]:
    """Gives each its symbol. A generic kernel is replaced by its instances, if the crate has any."""
    found: list[KernelSource] = []
    for kernel in kernels:
        path = kernel.mir_path.replace("r#", "").split("::")
        numbered = "<impl at " in kernel.mir_path and re.search(
            rf"\nfn {re.escape(kernel.mir_path)}\(.*\n    // numbered (.*)", mir
        )
        paths = numbered[1].split() if numbered else ["-".join(path)]
        functions = [
            each
            for each in ir.functions_named(path[-1])
            if each.item.crate == ir.crate and "-".join(each.item.path) in paths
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
        # `#[kernel(f32)]` makes a body for each listed type, under a longer name.
        is_generic=bool(function.generics or function.outer_generics) and _defines(function, name),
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
