"""Templates of inline PTX, brought to one form in which operands are `$0`, `$1` and so on."""

import re
from collections.abc import Mapping

_RUST = re.compile(r"\{\{|\}\}|\{(\d+)(?::\w*)?\}")
_LLVM = re.compile(r"\$\$|%%|\$\{(\d+)(?::\w*)?\}")


def from_rust_template(template: str, constants: Mapping[int, int] | None = None) -> str:
    """Reads `asm!` as MIR prints it. `constants` holds the values of its `const` operands."""
    values = constants or {}

    def convert(match: re.Match[str]) -> str:
        return match[0][0] if match[1] is None else str(values.get(int(match[1]), f"${match[1]}"))

    return _RUST.sub(convert, template)


def from_llvm_template(template: str) -> str:
    """Reads what cuda-oxide's `ptx_asm!` passes on."""
    return _LLVM.sub(lambda match: match[0][0] if match[1] is None else f"${match[1]}", template)
