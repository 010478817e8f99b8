"""From MIR to the kernel language. See `docs/internals/lowering.md`."""

from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.lowerer import Lowerer
from cuq_lsp.lower.ptx import syntax as ptx_syntax
from cuq_lsp.lower.self_test import try_toolchain
from cuq_lsp.mir import parser as mir_parser

__all__ = ["CannotLower", "Lowerer", "try_toolchain", "warm_up"]


def warm_up() -> None:
    """Builds the parsers, which the first kernel would wait for."""
    mir_parser.warm_up()
    ptx_syntax.warm_up()
