"""Runs the synchronising skeleton of one thread by itself, for a proof to guess from."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, assert_never

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import Leaf, wrap
from cuq_lsp.kernel.expr import Expr, Geometry, Special, Var
from cuq_lsp.kernel.lone_thread import Jump, LoneThread
from cuq_lsp.kernel.program import Launch, Thread
from cuq_lsp.kernel.walk import (
    inner_exits,
    map_bodies,
    map_expressions,
    map_operands,
    statements,
    subexpressions,
    target_of,
    variables,
)
from cuq_lsp.prove.asynchronous.streams import Acting, is_barrier

RETURNING = -1  # the place of every return
Loaded = Mapping[int, Mapping[int, int]]  # some values, by buffer and offset
_WIDEST = 130
_MOST_STATEMENTS = 12_000


class Step(NamedTuple):
    place: int  # the site of an operation or barrier, or of the first of the accesses between two of them
    statement: s.Stmt
    operands: tuple[int, ...] = ()


class Visit(NamedTuple):
    """The start of a loop's trip."""

    loop: int
    trips: int
    steps: int  # how many came before
    registers: Mapping[int, int]


@dataclass(eq=False)
class Trace:
    """What these threads of one block all do."""

    block: int
    ranks: list[int]
    steps: list[Step] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    _positions: dict[frozenset[int], list[int]] = field(default_factory=dict)

    def positions(self, places: frozenset[int]) -> list[int]:
        if places not in self._positions:
            self._positions[places] = [at for at, step in enumerate(self.steps) if step.place in places]
        return self._positions[places]

    def count(self, places: frozenset[int], before: int) -> int:
        return bisect_left(self.positions(places), before)


def synchronises(statement: Acting) -> bool:
    return isinstance(statement, s.Operate) or is_barrier(statement)


class Skeleton:
    """Keeps the operations, the barriers and the `followed` registers. The rest only marks its place."""

    def __init__(self, body: s.Body, followed: frozenset[int]) -> None:
        self._followed = followed
        self._places: dict[int, int] = {}
        self._by_thread: dict[Expr, Var] = {}
        self._body = tuple(self._reduced(body))
        # For what is arbitrary, as whether an attempt to wait succeeds.
        self.choices = range(
            1 + any(isinstance(stmt, s.Havoc) and stmt.bits == 1 for stmt in statements(self._body))
        )
        self._questions = {name.index: expr for expr, name in self._by_thread.items()}

    def place_of(self, statement: Acting) -> int:
        if isinstance(statement, s.MemoryStmt):
            return self._places[statement.site]
        return statement.site if isinstance(statement, s.Operate) else RETURNING

    def traces(self, launch: Launch, loaded: Loaded, block: int, choice: int) -> list[Trace]:
        """A thread shares the trace of an earlier one if it gives the same answers about its index."""
        runs: list[_Run] = []
        for rank in range(prod(launch.block)):
            fresh = _Run(launch, loaded, Thread(block, rank), self._questions, choice)
            if earlier := next((run for run in reversed(runs) if fresh.answers_as(run)), None):
                earlier.trace.ranks.append(rank)
            else:
                fresh.execute((*self._body, s.Return()))
                runs.append(fresh)
        alike: dict[object, Trace] = {}
        for trace in (run.trace for run in runs):
            if (first := alike.setdefault(tuple(step[::2] for step in trace.steps), trace)) is not trace:
                first.ranks = sorted(first.ranks + trace.ranks)
        return list(alike.values())

    def _reduced(self, body: s.Body) -> Iterator[s.Stmt]:
        place = None
        for stmt in body:
            is_kept = self._is_kept(stmt)
            if isinstance(stmt, s.MemoryStmt) or not is_kept:
                for access in (each for each in statements((stmt,)) if isinstance(each, s.MemoryStmt)):
                    if place is None:
                        place = access.site
                        yield s.Unsupported(place)
                    self._places[access.site] = place
            if is_kept:
                yield map_bodies(
                    map_expressions(stmt, self._named), lambda inner: tuple(self._reduced(inner))
                )
                if any(map(synchronises, statements((stmt,)))):
                    place = None

    def _is_kept(self, stmt: s.Stmt) -> bool:
        within = list(statements((stmt,)))
        own_exits = inner_exits(within)
        return any(
            synchronises(each)
            or target_of(each) in self._followed
            or (isinstance(each, s.Return | s.Exit) and each not in own_exits)
            for each in within
        )

    def _named(self, expr: Expr) -> Expr:
        """Makes a register, numbered below 0, of each largest part that the thread's index decides."""
        if variables(expr):
            return map_operands(expr, self._named)
        if any(isinstance(p, Special) and p.geometry is Geometry.THREAD_IDX for p in subexpressions(expr)):
            return self._by_thread.setdefault(expr, Var(-1 - len(self._by_thread)))
        return expr


class _Run(LoneThread):
    def __init__(
        self, launch: Launch, loaded: Loaded, thread: Thread, questions: Mapping[int, Expr], choice: int
    ) -> None:
        super().__init__(launch, thread)
        self._loaded, self._questions, self._choice = loaded, questions, choice
        self.trace = Trace(thread.block, [thread.rank])
        self._answers: dict[int, int] = {}
        self._asked: dict[int, int] = {}
        self._left = _MOST_STATEMENTS

    def answers_as(self, other: "_Run") -> bool:
        return all(self._answer(question) == answer for question, answer in other._asked.items())

    def _statement(self, stmt: s.Stmt) -> Jump:
        self._left -= 1
        return super()._statement(stmt) if self._left > 0 else s.Return()

    def _act(self, stmt: s.SimpleStmt) -> Jump:
        steps = self.trace.steps
        match stmt:
            case s.Assign(target, value):
                # With its assumptions left out, a register could grow without end.
                self._registers[target] = wrap(_WIDEST, True, self._value(value))
            case s.Havoc(_, target, _):
                self._registers[target] = self._choice
            case s.Load(_, target, access) | s.Update(_, target, access):
                known = self._loaded.get(access.buffer, {})
                self._registers[target] = known.get(
                    self._value(access.offset), max(known.values(), default=1)
                )
            case s.Operate(site, _, operands):
                steps.append(Step(site, stmt, tuple(map(self._value, operands))))
            case s.Meet(site) | s.Unsupported(site):
                steps.append(Step(site, stmt))
            case s.Return():
                steps.append(Step(RETURNING, stmt))
                return stmt
            case s.Exit():
                return stmt
            case s.Assume() | s.Store() | s.Fence():
                pass
            case _:
                assert_never(stmt)
        return None

    def _loop(self, loop: s.Loop) -> Jump:
        for trips in range(self._left):
            self.trace.visits.append(Visit(loop.site, trips, len(self.trace.steps), dict(self._registers)))
            if jump := self.execute(loop.body):
                return jump
        return None

    def _leaf(self, leaf: Leaf) -> int:
        if isinstance(leaf, Var) and leaf.index < 0:
            return self._asked.setdefault(leaf.index, self._answer(leaf.index))
        return super()._leaf(leaf)

    def _answer(self, question: int) -> int:
        if question not in self._answers:
            self._answers[question] = self._value(self._questions[question])
        return self._answers[question]
