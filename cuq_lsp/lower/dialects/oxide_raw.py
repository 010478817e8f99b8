"""The raw intrinsics of cuda-oxide, which MIR prints under numbers such as `i0001`."""

import functools
import re
from pathlib import Path

from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.primitive import Call

_EXPORT = re.compile(r"pub mod (\w+) \{|pub use crate::__cuda_oxide_intrinsic_abi_v1::(i\d+) as (\w+);")


def public_name(call: Call) -> str:
    """As `module::name`, from the exports in the file beside the one that defines it."""
    program = call.machine.program
    function = program.module.functions.get(call.symbol)
    instance = function and program.instances.of(function)
    span = instance.body.span if instance else None
    is_known = span is not None and Path(span.file).name == "abi_v1.rs"
    name = _exports(Path(span.file).with_name("mod.rs")).get(call.name) if span and is_known else None
    if name is None:
        raise Unmodelled(f"a raw intrinsic of cuda-oxide (`{call.name}`)")
    return name


@functools.lru_cache(maxsize=4)
def _exports(path: Path) -> dict[str, str]:
    names, module = {}, ""
    for opened, number, name in _EXPORT.findall(path.read_text(encoding="utf-8") if path.is_file() else ""):
        module = opened or module
        names[number] = f"{module}::{name}"
    return names
