"""Inline PTX, lowered to the kernel language. See `docs/backends.md`."""

from cuq_lsp.lower.ptx.host import Address, Host, NotModelled, Value, Variable
from cuq_lsp.lower.ptx.inline import lower_ptx
from cuq_lsp.lower.ptx.shared import Copy, copies_reached, declared_in
from cuq_lsp.lower.ptx.templates import from_llvm_template, from_rust_template

__all__ = [
    "Address",
    "Copy",
    "Host",
    "NotModelled",
    "Value",
    "Variable",
    "copies_reached",
    "declared_in",
    "from_llvm_template",
    "from_rust_template",
    "lower_ptx",
]
