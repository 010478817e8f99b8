"""What cuda-oxide's macros make of a kernel: a prefixed name and a launch contract."""

import re
from dataclasses import replace

from cuq_lsp.rust.declarations import Function
from cuq_lsp.rust.host.launches import find_launches
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import KernelSource
from cuq_lsp.rust.outline import split_arguments

_KERNEL_PREFIX = re.compile(r"\w*cuda_oxide_kernel_[0-9a-f]{8}_(\w+)")
_HOST_HEADER = re.compile(r"main\(|.*(?:\bLoadedModule\b|\bcuda_core::Cuda(?:Context|Stream|Module)\b)")


def kernel_name(symbol: str) -> str | None:
    """The name in the source, if the symbol is that of a kernel."""
    prefixed = _KERNEL_PREFIX.fullmatch(symbol)
    return prefixed[1] if prefixed else None


def without_host_code(mir: str) -> str:
    """Most of the text is `main` and the generated launchers, with the standard library inlined."""
    first, *bodies = mir.split("\nfn ")
    kept = (body.partition("\n}\n")[2] if _HOST_HEADER.match(body) else f"\nfn {body}" for body in bodies)
    return "".join((first, *kept))


def contract_conditions(function: Function) -> tuple[str, ...]:
    contract = function.attribute("launch_contract")
    for entry in split_arguments(contract.arguments if contract else ""):
        if conditions := re.fullmatch(r"requires\s*=\s*\((.*)\)", entry, re.DOTALL):
            return tuple(" ".join(condition.split()) for condition in split_arguments(conditions[1]))
    return ()


def with_launches(kernels: list[KernelSource], index: SourceIndex) -> list[KernelSource]:
    """A launch site does not say which of two kernels of one name it means."""
    names = [kernel.name for kernel in kernels]
    launches = find_launches({kernel.name: len(kernel.parameters) for kernel in kernels}, index)
    return [
        replace(kernel, launches=tuple(launches.get(kernel.name, ())))
        if names.count(kernel.name) == 1
        else kernel
        for kernel in kernels
    ]
