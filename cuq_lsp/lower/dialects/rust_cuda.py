"""The primitives of Rust-CUDA."""

from cuq_lsp.kernel.program import Buffer
from cuq_lsp.lower.machine import Machine
from cuq_lsp.lower.primitive import Table
from cuq_lsp.mir.types import Path, Type
from cuq_lsp.rust.declarations import ValueDeclaration

PRIMITIVES: Table = {}


def static_buffer(
    machine: Machine, path: Path, subject: Type, declaration: ValueDeclaration | None
) -> tuple[Buffer, Type] | None:
    """The buffer of a static that is not ordinary global memory, and the type of what it holds."""
    return None
