"""Builds what the first check would otherwise wait for."""

from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust.core_mir import core_archive
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain

toolchain = find_toolchain(Path.cwd())
nvptx_sysroot(toolchain, Budget(), print)
core_archive(toolchain, Budget())
