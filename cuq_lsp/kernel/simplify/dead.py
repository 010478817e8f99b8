"""Dead code elimination: deletes what no action and no branch depends on.

The order of statements is ignored, which loses little once each value has its own register.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Assign, Body, Havoc, Load, Meet, Stmt, Store
from cuq_lsp.kernel.walk import access_of, expressions, rewrite, statements, target_of, variables


@dataclass(frozen=True)
class _Private:
    """A whole local buffer, which counts as one register."""

    buffer: int


_Holder = int | _Private


def prune(body: Body, buffers: Sequence[Buffer]) -> Body:
    def private(stmt: Stmt) -> _Private | None:
        access = access_of(stmt)
        return _Private(access.buffer) if access and buffers[access.buffer].space is Space.LOCAL else None

    def only_effect(stmt: Stmt) -> _Holder | None:
        if isinstance(stmt, Assign | Havoc) or (isinstance(stmt, Load) and private(stmt)):
            return target_of(stmt)
        return private(stmt) if isinstance(stmt, Store) else None

    # None stands for the actions and branches, which are all needed.
    dependences = Dependences[_Holder | None]()
    for stmt in statements(body):
        dependences.add(only_effect(stmt), (*_reads(stmt), *filter(None, [private(stmt)])))
    needed = dependences.behind([None]) - {None}

    def survivors(stmt: Stmt) -> tuple[Stmt, ...]:
        if isinstance(stmt, Meet) and stmt.target not in needed:
            return (replace(stmt, target=None),)
        holder = only_effect(stmt)
        return () if holder is not None and holder not in needed else (stmt,)

    return rewrite(body, survivors)


def _reads(stmt: Stmt) -> set[int]:
    return set().union(*map(variables, expressions(stmt)))
