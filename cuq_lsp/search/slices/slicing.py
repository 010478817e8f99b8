"""Cuts a kernel down to what decides whether and where some statements act, and what orders them.

A slice takes for granted that the loops which it leaves out end. It only suggests launches.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from cuq_lsp.kernel.dataflow import Slice
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Block,
    Body,
    Collective,
    Exit,
    Havoc,
    If,
    Loop,
    Meet,
    MemoryStmt,
    Stmt,
)
from cuq_lsp.kernel.walk import bodies, map_bodies, variables
from cuq_lsp.search.machine.static_facts import StaticFacts

_Local = Assign | Assume | Havoc | If | Loop | Block | Exit  # other threads see nothing of these


def sliced(facts: StaticFacts, targets: Iterable[Stmt]) -> Kernel:
    outline = _Outline(facts)
    roots = [*targets, *(stmt for stmt in facts.statements if _is_always_kept(facts, stmt))]
    kept = facts.flow.slice(roots)
    while more := list(outline.still_missing(kept)):
        roots += more
        kept = facts.flow.slice(roots)
    return replace(facts.kernel, body=_pruned(facts.kernel.body, kept))


def _is_always_kept(facts: StaticFacts, stmt: Stmt) -> bool:
    return facts.is_scheduled(stmt) or not isinstance(stmt, _Local | MemoryStmt | Meet)


def _pruned(body: Body, kept: Slice) -> Body:
    inner = ((stmt, map_bodies(stmt, partial(_pruned, kept=kept))) for stmt in body)
    return tuple(new for old, new in inner if (any(bodies(new)) if bodies(old) else kept.has(old)))


class _Outline:
    """The statements, numbered in the order of the text."""

    def __init__(self, facts: StaticFacts) -> None:
        self._statements: list[Stmt] = []
        self._around: list[tuple[int, ...]] = []  # the statements that hold each, outermost first
        self._ends: dict[int, int] = {}
        self._number(facts.kernel.body, ())
        self._contested = {id(stmt) for stmt in facts.contested}

    def still_missing(self, kept: Slice) -> Iterator[Stmt]:
        """The jumps past what is kept, the barriers between it, and the assumptions about it."""
        present = [at for at, stmt in enumerate(self._statements) if kept.has(stmt)]
        live = {outer for at in present for outer in self._around[at]}
        accesses = [at for at in present if id(self._statements[at]) in self._contested]
        for at, stmt in enumerate(self._statements):
            around = self._around[at]
            if kept.has(stmt):
                continue
            if isinstance(stmt, Exit):
                start, end = self._skipped(at, stmt.label)
                is_missing = any(start < other < end for other in present)
            elif isinstance(stmt, Meet) and (stmt.mask is None or stmt.collective is Collective.SYNC):
                start = self._outermost_loop(at, around)
                is_missing = bool(accesses) and accesses[0] < self._ends[start] and start < accesses[-1]
            else:
                is_missing = (
                    isinstance(stmt, Assume)
                    and variables(stmt.condition) <= kept.values
                    and all(outer in live or isinstance(self._statements[outer], Block) for outer in around)
                )
            if is_missing:
                yield stmt

    def _skipped(self, at: int, label: int) -> tuple[int, int]:
        """The statements that could still run if the `Exit` at this position were not there."""
        around = self._around[at]
        blocks = ((outer, self._statements[outer]) for outer in reversed(around))
        left = next((outer for outer, stmt in blocks if isinstance(stmt, Block) and stmt.label == label), -1)
        start = self._outermost_loop(at, (outer for outer in around if outer > left))
        return start, self._ends.get(left, len(self._statements))

    def _outermost_loop(self, at: int, around: Iterable[int]) -> int:
        return next((outer for outer in around if isinstance(self._statements[outer], Loop)), at)

    def _number(self, body: Body, around: tuple[int, ...]) -> None:
        for stmt in body:
            at = len(self._statements)
            self._statements.append(stmt)
            self._around.append(around)
            for inner in bodies(stmt):
                self._number(inner, (*around, at))
            self._ends[at] = len(self._statements)
