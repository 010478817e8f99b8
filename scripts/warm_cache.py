"""Builds what the first check would otherwise wait for."""

from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain

nvptx_sysroot(find_toolchain(Path.cwd()), Budget(), print)
