"""What compiling a unit gives."""

from collections.abc import Mapping
from dataclasses import dataclass

from cuq_lsp.ir.module import Module
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import Backend, KernelSource, Library, Unit
from cuq_lsp.rust.toolchain import Toolchain


@dataclass(frozen=True)
class Compiled:
    unit: Unit
    mir: str
    ir: Module  # from the same run
    backend: Backend
    kernels: list[KernelSource]
    sources: Mapping[str, str]  # the user's files as they were checked: no BOM, line feeds
    index: SourceIndex
    toolchain: Toolchain
    edition: str  # of a lone file; cargo gives a package its own
    crates: Mapping[str, Library]  # its dependencies, however indirect
    # Covers all that the compiler read but the text of the unit's own sources: toolchain, flags, features,
    # variables, included files and dependencies.
    dependencies_digest: str
    inputs: Mapping[str, str]  # `file_digest`s of the build's other files

    def is_editable(self, path: str) -> bool:
        """Whether the file is the user's own, as opposed to a third party's or a generated one."""
        return path in self.sources
