"""From files on disk to MIR text, and to what only the source says about its kernels."""

from cuq_lsp.base.process import ToolMissing
from cuq_lsp.rust.compiled import Compiled
from cuq_lsp.rust.compiler import compile_optimised, compile_unit, emit_ptx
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
