"""From MIR to the kernel language. See `docs/lowering.md`."""

from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.lowerer import Lowerer
from cuq_lsp.mir.parser import warm_up

__all__ = ["CannotLower", "Lowerer", "warm_up"]
