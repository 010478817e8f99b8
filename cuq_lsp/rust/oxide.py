"""What cuda-oxide's macros make of a kernel: a prefixed name, instances and a launch contract."""

import re
from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.rust.declarations import Function
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.launches import find_launches
from cuq_lsp.rust.model import KernelSource
from cuq_lsp.rust.outline import split_arguments

_KERNEL_PREFIX = re.compile(r"\w*cuda_oxide_kernel_[0-9a-f]{8}_(\w+)")
_HOST_HEADER = re.compile(r"main\(|.*(?:\bLoadedModule\b|\bcuda_core::Cuda(?:Context|Stream|Module)\b)")
# A bound that depends on a type parameter prints as the attribute's text. It is given no meaning.
_GENERIC_MARKER = re.compile(r"__(?:launch_bounds|unroll)_config::<#\[.*?\]>")
_TYPE_TOKEN = re.compile(r"->|[<(\[{]|[>)\]}]|,")
_BARE_NAME = re.compile(r"\{closure@.*?#\d+\}\}|(?<![\w:'])(\w+)(?![\w:])")


def kernel_name(symbol: str) -> str | None:
    """The name in the source, if the symbol is that of a kernel."""
    prefixed = _KERNEL_PREFIX.fullmatch(symbol)
    return prefixed[1] if prefixed else None


def without_host_code(mir: str) -> str:
    """Most of the text is `main` and the generated launchers, with the standard library inlined."""
    first, *bodies = mir.split("\nfn ")
    kept = (body.partition("\n}\n")[2] if _HOST_HEADER.match(body) else f"\nfn {body}" for body in bodies)
    return _GENERIC_MARKER.sub("__unroll_config::<0>", "".join((first, *kept)))


def contract_conditions(function: Function) -> tuple[str, ...]:
    contract = function.attribute("launch_contract")
    for entry in split_arguments(contract.arguments if contract else ""):
        if conditions := re.fullmatch(r"requires\s*=\s*\((.*)\)", entry, re.DOTALL):
            return tuple(" ".join(condition.split()) for condition in split_arguments(conditions[1]))
    return ()


def as_launched(kernels: list[KernelSource], mir: str, index: SourceIndex) -> list[KernelSource]:
    """Adds the launch sites, and replaces each generic kernel by the instances that the crate uses."""
    names = [kernel.name for kernel in kernels]
    launches = find_launches(set(names), index)
    result: list[KernelSource] = []
    for kernel in kernels:
        # A launch site does not say which of two kernels of one name it means.
        sites = tuple(launches.get(kernel.name, ())) if names.count(kernel.name) == 1 else ()
        instances = _instances(kernel, mir, index) if kernel.generics else []
        result += [
            replace(kernel, name=f"{kernel.name}::<{_short(each)}>", instance=each, launches=sites)
            for each in instances
        ] or [replace(kernel, launches=sites)]
    return result


def _instances(kernel: KernelSource, mir: str, index: SourceIndex) -> list[tuple[str, ...]]:
    """Uses inside generic host code still name that code's parameters, and are left out."""
    outlines = [index.outline(path) for path in index.files]
    parameters = {name for found in outlines for each in found.functions for name in each.generics}
    parameters |= {name for found in outlines for impl in found.impls for name in impl.generics}
    module = kernel.mir_path.rpartition("::")[0]
    launcher = rf"LoadedModule::(?:prepare_)?{kernel.name}(?:_async|_owned|_unchecked|_for)*"
    helpers = rf"{kernel.name}_ptx_name|cuda_oxide_instantiate_[0-9a-f]{{8}}_{kernel.name}"
    names = rf"{launcher}|{helpers}|{kernel.mir_path.rpartition('::')[2]}"
    uses = re.finditer(rf"{re.escape(module and module + '::')}(?:{names})::<", mir)
    # Launchers may have further parameters of their own.
    count = len(kernel.generics) + sum(each.type.count("impl ") for each in kernel.parameters)
    instances = dict.fromkeys(tuple(_generic_arguments(mir, use.end()))[:count] for use in uses)
    return [
        each
        for each in instances
        if len(each) == count and not {*parameters, "impl"} & {*_BARE_NAME.findall(" ".join(each))}
    ]


def _generic_arguments(text: str, start: int) -> Iterator[str]:
    depth = 0
    for token in _TYPE_TOKEN.finditer(text, start):
        if depth == 0 and token[0] in ",>":
            if not (argument := text[start : token.start()].strip()).startswith("'"):
                yield argument
            if token[0] == ">":
                return
            start = token.end()
        depth += (token[0] in "<([{") - (token[0] in ">)]}")


def _short(instance: tuple[str, ...]) -> str:
    return re.sub(r"\{closure@(.*?)::\{closure#(\d+)\}\}", r"closure \2 of \1", ", ".join(instance))
