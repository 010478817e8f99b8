"""Inline PTX, lowered to the kernel language. See `docs/backends.md`."""

from cuq_lsp.lower.ptx.host import Address, Host, Value
from cuq_lsp.lower.ptx.inline import InlinePtx
from cuq_lsp.lower.ptx.templates import from_llvm_template, from_rust_template

__all__ = ["Address", "Host", "InlinePtx", "Value", "from_llvm_template", "from_rust_template"]
