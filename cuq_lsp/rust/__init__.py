"""From files on disk to MIR text, and to what only the source says about its kernels."""

from importlib import import_module
from typing import TYPE_CHECKING

from cuq_lsp.base.process import ToolMissing
from cuq_lsp.rust.discovery import find_units
from cuq_lsp.rust.model import (
    BYTES,
    Backend,
    BuildFailed,
    Comment,
    CompileError,
    Dialect,
    HostValues,
    KernelSource,
    Parameter,
    StatedLaunch,
    Unit,
)

if TYPE_CHECKING:
    from cuq_lsp.rust.compiled import Compiled
    from cuq_lsp.rust.compiler import compile_optimised, compile_unit, emit_ptx
else:

    def __getattr__(name: str) -> object:
        """Only workers compile, so the command and the server start without that half."""
        if name not in __all__:
            raise AttributeError(name)
        return getattr(import_module("cuq_lsp.rust.compiler"), name)


__all__ = [
    "BYTES",
    "Backend",
    "BuildFailed",
    "Comment",
    "CompileError",
    "Compiled",
    "Dialect",
    "HostValues",
    "KernelSource",
    "Parameter",
    "StatedLaunch",
    "ToolMissing",
    "Unit",
    "compile_optimised",
    "compile_unit",
    "emit_ptx",
    "find_units",
]
