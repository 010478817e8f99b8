"""What a proof of `init` is about, and what the prover answers. Importing this does not load the prover."""

from dataclasses import dataclass
from typing import TypeGuard

from cuq_lsp.coq.data import Data
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.walk import statements
from cuq_lsp.prove.outcome import NoProof

Read = s.Load | s.Update


@dataclass(frozen=True)
class InitProof:
    """For `certified_initialised` of `coq/Init/Sound.v`."""

    certificate: Data
    refutations: Data


@dataclass(frozen=True)
class Unsupplied(NoProof):
    sites: frozenset[int] | None = None  # of the origins in doubt, if the others are not


def is_read(stmt: s.Stmt | None, kernel: Kernel) -> TypeGuard[Read]:
    """Of memory that starts without contents."""
    return isinstance(stmt, Read) and kernel.buffers[stmt.access.buffer].space is not Space.GLOBAL


def is_shuffle(stmt: s.Stmt | None) -> TypeGuard[s.Meet]:
    return isinstance(stmt, s.Meet) and stmt.collective is s.Collective.SHUFFLE


def origins(kernel: Kernel) -> dict[int, Read | s.Meet]:
    """By site, each statement that a value which nobody supplied could come from."""
    return {stmt.site: stmt for stmt in statements(kernel.body) if is_read(stmt, kernel) or is_shuffle(stmt)}
