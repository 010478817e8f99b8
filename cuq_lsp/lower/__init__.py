"""From MIR to the kernel language. See `docs/internals/lowering.md`."""

from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.lowerer import Lowerer
from cuq_lsp.lower.self_test import try_toolchain
from cuq_lsp.mir.parser import warm_up

__all__ = ["CannotLower", "Lowerer", "try_toolchain", "warm_up"]
