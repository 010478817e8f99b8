"""Interprets one thread by itself, for guesses. A subclass says what memory and other threads give it."""

from abc import ABC, abstractmethod
from typing import assert_never

from cuq_lsp.kernel.evaluate import Leaf, evaluate, launch_value
from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.program import Launch, Thread
from cuq_lsp.kernel.stmt import Block, Body, Exit, If, Loop, Return, SimpleStmt, Stmt

Jump = Exit | Return | None


class LoneThread(ABC):
    def __init__(self, launch: Launch, thread: Thread) -> None:
        self._launch, self._thread = launch, thread
        self._registers: dict[int, int] = {}

    def execute(self, body: Body) -> Jump:
        return next(filter(None, map(self._statement, body)), None)

    def _statement(self, stmt: Stmt) -> Jump:
        if isinstance(stmt, SimpleStmt):
            return self._act(stmt)
        if isinstance(stmt, If):
            return self.execute(stmt.then if self._holds(stmt) else stmt.otherwise)
        if isinstance(stmt, Block):
            return None if (jump := self.execute(stmt.body)) == Exit(stmt.label) else jump
        if isinstance(stmt, Loop):
            return self._loop(stmt)
        assert_never(stmt)

    @abstractmethod
    def _act(self, stmt: SimpleStmt) -> Jump: ...

    @abstractmethod
    def _loop(self, loop: Loop) -> Jump: ...

    def _holds(self, branch: If) -> bool:
        return self._value(branch.condition) != 0

    def _value(self, expr: Expr) -> int:
        return evaluate(expr, self._leaf)

    def _leaf(self, leaf: Leaf) -> int:
        if isinstance(leaf, Var):
            return self._registers.get(leaf.index, 0)
        return launch_value(leaf, self._launch, self._thread)
