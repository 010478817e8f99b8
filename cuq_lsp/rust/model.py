"""What is compiled, and what comes out. Every path is absolute, with symbolic links resolved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.base.spans import Span
from cuq_lsp.rust.toolchain import Toolchain

if TYPE_CHECKING:
    from cuq_lsp.rust.index import SourceIndex

Progress = Callable[[str], None]


class CompileError(Exception):
    """The unit does not compile. The message is the first error, on one line."""

    def __init__(self, message: str, span: Span | None = None, output: str = "") -> None:
        super().__init__(message, span, output)
        self.message = message
        self.span = span
        self.output = output  # all that the compiler said

    def __str__(self) -> str:
        return self.message


class BuildFailed(ToolMissing):
    """Something other than an error in the user's code stops the build, so only we can tell them."""


class Dialect(StrEnum):
    STOCK = "stock"
    OXIDE = "cuda-oxide"
    RUST_CUDA = "rust-cuda"


@dataclass(frozen=True)
class CargoTarget:
    manifest: Path
    workspace: Path  # the folder of the workspace's root manifest
    package: str
    kind: str  # "lib", "bin", "example", "test" or "bench"
    name: str
    required_features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unit:
    """One crate with kernels: a lone file with its modules, or a target of a cargo package."""

    root: Path  # the crate's root source file
    dialect: Dialect = Dialect.STOCK
    cargo: CargoTarget | None = None
    # `[workspace.metadata.cuq]`, overridden key by key by `[package.metadata.cuq]`.
    settings: Mapping[str, object] = field(default_factory=dict, compare=False)
    # The others on the same command line, which a fix must not harm.
    neighbours: tuple["Unit", ...] = field(default=(), compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.cargo.name if self.cargo else self.root.name

    @property
    def folder(self) -> Path:
        """Of the workspace, or of the lone file."""
        return self.cargo.workspace if self.cargo else self.root.parent

    @property
    def package_folder(self) -> Path:
        """Where a user would start the build, which decides the toolchain."""
        return self.cargo.manifest.parent if self.cargo else self.root.parent


@dataclass(frozen=True)
class Backend:
    """What decides the PTX that a real build emits."""

    dialect: Dialect = Dialect.STOCK
    llvm: int = 22  # major version
    sm: int = 80
    jump_threading: bool = True  # real builds run the MIR pass that can duplicate a barrier
    ptx: int = 0  # the version that `-Ctarget-feature=+ptxNN` asks for, if any


@dataclass(frozen=True)
class Comment:
    """A `// cuq:` comment."""

    text: str  # the whole comment, from its slashes to the end of the line
    span: Span
    body: str  # what follows the colon, without surrounding spaces
    alone: bool  # no code precedes it on its line


@dataclass(frozen=True)
class Parameter:
    name: str
    span: Span  # of the name and the type
    type: str  # as written


@dataclass(frozen=True)
class StatedLaunch:
    """A launch site of a kernel. An extent that is not a constant there is None."""

    block: tuple[int | None, int | None, int | None]
    grid: tuple[int | None, int | None, int | None]
    span: Span


@dataclass(frozen=True)
class KernelSource:
    name: str
    mir_path: str  # as the MIR header prints it, between `fn ` and the parameters
    name_span: Span
    item_span: Span  # from the first attribute to the closing brace
    plain: bool = False  # a `pub fn` of a file that marks no kernel
    comments: tuple[Comment, ...] = ()  # directly above the kernel or among its attributes
    parameters: tuple[Parameter, ...] = ()
    launches: tuple[StatedLaunch, ...] = ()  # every launch site in the crate
    requires: tuple[str, ...] = ()  # the conditions of a launch contract, as Rust expressions
    generics: tuple[str, ...] = ()  # the names of its type and const parameters, in order
    instance: tuple[str, ...] = ()  # their values here; empty if the crate names none


@dataclass(frozen=True)
class Compiled:
    unit: Unit
    mir: str
    backend: Backend
    kernels: list[KernelSource]
    sources: Mapping[str, str]  # the user's files as they were checked: no BOM, line feeds
    toolchain: Toolchain
    foreign_files: tuple[str, ...] = ()  # sources of third-party crates that the MIR mentions
    # Covers all that the compiler read but the text of the unit's own sources: toolchain, flags, features,
    # variables, included files and dependencies.
    dependencies_digest: str = ""
    inputs: Mapping[str, str] = field(default_factory=dict)  # `file_digest`s of the build's other files

    def core_mir(self, name: str, budget: Budget) -> str:
        """The items of `core` that are called so. Raises OSError if they cannot be printed or read."""
        from cuq_lsp.rust.core_mir import core_items

        return core_items(self.toolchain, name, budget)

    def core_files(self, path: str) -> list[str]:
        """The source files that may declare a free function of `core`, innermost module first."""
        from cuq_lsp.rust.sysroot import library_source

        source, modules = library_source(self.toolchain), path.split("::")[1:-1]
        stems = ["/".join(modules[:length]) for length in range(len(modules), 0, -1)]
        return [
            f"{source}/core/src/{stem}{ending}" for stem in stems if source for ending in (".rs", "/mod.rs")
        ]

    def dependency_mir(self, crate: str, budget: Budget) -> str | None:
        """Printed on demand. None for `core`, and for a name that is not one dependency's."""
        from cuq_lsp.rust.compiler import compile_dependency

        return compile_dependency(self, crate, budget)

    def dependency_source(self, crate: str, budget: Budget) -> str | None:
        """With macros expanded, for the types whose files the MIR does not mention. Printed on demand."""
        from cuq_lsp.rust.compiler import compile_dependency

        return compile_dependency(self, crate, budget, expanded=True)

    def is_editable(self, path: str) -> bool:
        """Whether the file is the user's own, as opposed to a third party's or a generated one."""
        return path in self.sources

    @cached_property
    def expanded(self) -> "SourceIndex":
        """The declarations after macro expansion, which costs another run of rustc."""
        from cuq_lsp.rust.compiler import expand_macros
        from cuq_lsp.rust.index import SourceIndex

        return SourceIndex({str(self.unit.root): expand_macros(self)})

    @cached_property
    def index(self) -> "SourceIndex":
        from cuq_lsp.rust.index import SourceIndex

        return SourceIndex(self.sources, self.foreign_files)
