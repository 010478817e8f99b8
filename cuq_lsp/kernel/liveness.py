"""The registers that may still be read where paths merge."""

from collections.abc import Mapping
from typing import assert_never

from cuq_lsp.kernel.stmt import Block, Body, Exit, If, Loop, Return, SimpleStmt, Stmt, Update
from cuq_lsp.kernel.walk import expressions, target_of, variables

Live = frozenset[int]
_NONE: Live = frozenset()


class Liveness:
    def __init__(self, body: Body) -> None:
        self._merges: dict[int, Live] = {}
        self._reads: dict[int, Live] = {}
        self._before(body, _NONE, {}, final=True)

    def at_merge(self, stmt: If | Block | Loop) -> Live:
        """After a branch or block, or at the head of a loop."""
        return self._merges[id(stmt)]

    def _before(self, body: Body, live: Live, exits: Mapping[int, Live], final: bool) -> Live:
        """One pass over a loop finds what is live at its head; only the merges inside need a second.

        The first pass is not `final` and skips the second of each inner loop, which keeps this quadratic.
        """
        for stmt in reversed(body):
            if isinstance(stmt, Exit | Return):
                live = exits.get(stmt.label, _NONE) if isinstance(stmt, Exit) else _NONE
            elif isinstance(stmt, Loop):
                live = self._merge(stmt, self._before(stmt.body, _NONE, exits, final=False))
                if final:
                    self._before(stmt.body, live, exits, final)
            elif isinstance(stmt, Block):
                live = self._before(stmt.body, self._merge(stmt, live), {**exits, stmt.label: live}, final)
            elif isinstance(stmt, If):
                self._merge(stmt, live)
                arms = (self._before(arm, live, exits, final) for arm in (stmt.then, stmt.otherwise))
                live = self._read_by(stmt).union(*arms)
            elif isinstance(stmt, SimpleStmt):
                live = live - {target_of(stmt)} | self._read_by(stmt)
            else:
                assert_never(stmt)
        return live

    def _merge(self, stmt: Stmt, live: Live) -> Live:
        """One statement object may stand in several places."""
        self._merges[id(stmt)] = self._merges.get(id(stmt), _NONE) | live
        return live

    def _read_by(self, stmt: Stmt) -> Live:
        if id(stmt) not in self._reads:
            reads = [variables(expr) for expr in expressions(stmt)]
            if isinstance(stmt, Update):
                reads[1].discard(stmt.target)
            self._reads[id(stmt)] = _NONE.union(*reads)
        return self._reads[id(stmt)]
