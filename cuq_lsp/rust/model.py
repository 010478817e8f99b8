"""What is compiled, and what comes out. Every path is absolute, with symbolic links resolved."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cuq_lsp.base.process import ToolMissing
from cuq_lsp.base.spans import Span

if TYPE_CHECKING:
    from cuq_lsp.kernel.expr import Expr
    from cuq_lsp.kernel.program import Box, Scalar

Progress = Callable[[str], None]


class CompileError(Exception):
    """The unit does not compile. The message is the first error, on one line."""

    def __init__(
        self, message: str, span: Span | None = None, records: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        super().__init__(message, span, records)
        self.message = message
        self.span = span
        self.records = records  # every error, as rustc gives it in JSON

    def __str__(self) -> str:
        return self.message

    @property
    def output(self) -> str:
        """All that the compiler said."""
        return "".join(record.get("rendered") or "" for record in self.records)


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
    neighbours: tuple[Unit, ...] = field(default=(), compare=False, repr=False)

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
class HostSymbol:
    """A value of the host that the source does not tell."""

    text: str
    type: Scalar | None


@dataclass(frozen=True)
class HostValues:
    """What one launch passes. In each expression `Var(n)` is the symbol at position n."""

    symbols: tuple[HostSymbol, ...] = ()
    sizes: tuple[Expr | None, ...] = (None,) * 6  # of the block and then the grid
    # For each argument, its numbers by what follows its name: "", ".width", ".len()" or `BYTES`.
    arguments: tuple[tuple[tuple[str, Expr], ...], ...] = ()
    shared_bytes: Expr | None = None
    checks_contract: bool = False  # the launcher refuses values that break the kernel's launch contract
    is_cooperative: bool = False

    boxes: tuple[Box | None, ...] = ()  # for each argument, if it leads to a tensor map


BYTES = ".num_bytes()"  # of the buffer that a raw pointer leads to


@dataclass(frozen=True)
class StatedLaunch:
    """A launch site of a kernel. An extent that is not a constant there is None."""

    block: tuple[int | None, int | None, int | None]
    grid: tuple[int | None, int | None, int | None]
    span: Span
    values: HostValues = HostValues()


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
    is_cooperative: bool = False  # an attribute says that it is launched so
    cluster: int | None = None  # the blocks in one, once its comments have been read
    boxes: tuple[tuple[str, Box], ...] = ()  # likewise, of the tensor maps of these names
    is_generic: bool = False
    crate: str = ""  # the library that declares it, if the unit only has instances of it
    symbol: str = ""  # of its function in the IR; a generic kernel that the crate never launches has none


@dataclass(frozen=True)
class Library:
    """A crate that a unit depends on."""

    uses: frozenset[str]  # the crates that it depends on in turn, however indirectly
    is_direct: bool
    is_editable: bool
