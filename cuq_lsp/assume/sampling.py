"""Runs a few threads of small launches, each alone, to see which assumptions such launches meet.

The runs are rough: nobody waits, and loops are cut short. They only choose between listing an
assumption and doing without it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import prod
from typing import assert_never

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.expr import BLOCK, Param
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.lone_thread import Jump, LoneThread
from cuq_lsp.kernel.program import Kernel, Launch, Space, Thread
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Because,
    Block,
    Body,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    Return,
    SimpleStmt,
    Stmt,
    Store,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import ends_in_jump, loop_exits, statements
from cuq_lsp.search.launches.requirements import Requirements

# Of arguments and elements. An index multiplies several sizes, so only one at a time is middling.
_TINY, _SMALL, _MIDDLING, _LARGE = 3, 12, 300, 1 << 17
_MOST_MIDDLING = 8
_BLOCKS = 4
_RANKS = (0, 1, 33, 290)  # sampled in the first block, and the first and last thread of the last
_MOST_LAPS = 12
_MOST_LAPS_WHEN_TINY = 130  # a long loop then has a constant bound, as in a hash
_FULL_LOOPS = 3  # after as many laps as these take, each loop of the thread gets one
_MOST_PASSES = 5

_Outcomes = defaultdict[int, set[bool]]  # by `id`, the values that a statement's condition took


def met_by_small_launches(kernel: Kernel, assumptions: list[Assume], budget: Budget) -> list[Assume]:
    """Those that hold throughout some launch, and that no small launch meets only in part.

    One that all threads fail alike, as `n - 5` does for a tiny `n`, is about the input and not the launch.
    """
    sampler = _Sampler(kernel, assumptions, budget)
    unreached, refuted = set(map(id, assumptions)), set[int]()
    for runs in islice(sampler.passes(unreached), _MOST_PASSES if assumptions else 0):
        reached = {each for each in unreached if any(run[each] for run in runs)}
        held = _with_outcomes({True}, reached, runs)
        if reached - held - _with_outcomes({True, False}, reached, runs):
            held |= _with_outcomes({True}, reached, list(sampler.large_launch()))
        about_inputs = held - _with_outcomes({True, False}, reached, runs)
        sensible = [run for run in runs if not _with_outcomes({False}, about_inputs, [run])]
        refuted |= (reached - held) | _with_outcomes({True, False}, reached, sensible)
        unreached -= reached
        if not unreached:
            break
    return [assumption for assumption in assumptions if id(assumption) not in refuted]


def _with_outcomes(outcomes: set[bool], among: set[int], runs: list[_Outcomes]) -> set[int]:
    return {each for each in among if any(run[each] == outcomes for run in runs)}


class _Sampler:
    def __init__(self, kernel: Kernel, assumptions: list[Assume], budget: Budget) -> None:
        control = (
            each for each in statements(kernel.body) if isinstance(each, Exit | Return) or _stops(each)
        )
        self.needed = DataFlow(kernel.body).slice([*assumptions, *control])
        self.kernel = kernel
        self.budget = budget
        self.forced: dict[int, bool] = {}
        self._requirements = Requirements(kernel)

    def passes(self, unreached: set[int]) -> Iterator[list[_Outcomes]]:
        """The later ones are less natural, and only speak for what the earlier ones left `unreached`."""
        yield (runs := list(self._small_launches()))
        if any(param.signed for param in self.kernel.params):
            yield list(self._run(_TINY, negative=True))
        while self._force_branches_towards(unreached, runs):
            yield (runs := list(self._small_launches()))

    def _small_launches(self) -> Iterator[_Outcomes]:
        yield from self._run(_TINY)
        yield from self._run(_SMALL)
        sizes = [index for index in range(len(self.kernel.params)) if Param(index) in self.needed.values]
        for index in sizes[:_MOST_MIDDLING]:
            yield from self._run(_TINY, middling=index)

    def large_launch(self) -> Iterator[_Outcomes]:
        return self._run(_LARGE)

    def _force_branches_towards(self, unreached: set[int], runs: list[_Outcomes]) -> bool:
        """Turns those that always went one way, as `if mode == 7` does. False if there is none."""

        def leads_there(arm: Body) -> bool:
            return not unreached.isdisjoint(map(id, statements(arm)))

        before = len(self.forced)
        for stmt in statements(self.kernel.body):
            went = set[bool]().union(*(run.get(id(stmt), ()) for run in runs))
            if len(went) == 1 and isinstance(stmt, If):
                taken, other = (stmt.then, stmt.otherwise)[:: 1 if True in went else -1]
                skips = ends_in_jump(taken)
                if not leads_there(taken) and (skips or leads_there(other)):
                    self.forced.setdefault(id(stmt), False in went)
            elif went == {False} and _stops(stmt):
                self.forced[id(stmt)] = True
        return len(self.forced) > before

    def _run(self, size: int, middling: int | None = None, negative: bool = False) -> Iterator[_Outcomes]:
        """One launch, or none if the kernel's requirements allow none like it."""
        self.budget.check()
        params = self.kernel.params
        sizes = (-size if negative and param.signed else size for param in params)
        arguments = tuple(
            to_bits(1, param.bits) if param.is_float else _MIDDLING if index == middling else value
            for index, (param, value) in enumerate(zip(params, sizes, strict=True))
        )
        open_axes = sum(axis not in self._requirements.pinned for axis in BLOCK)
        blocks = ((1024, 1, 1) if open_axes < 2 else (32, 32, 1), (32, 2, 2), (1, 1, 1))
        fitted = (self._requirements.fit(Launch((_BLOCKS, 2, 2), block, arguments)) for block in blocks)
        if launch := next(filter(None, fitted), None):
            laps = _MOST_LAPS_WHEN_TINY if (size, middling) == (_TINY, None) else _MOST_LAPS
            run = _Run(self, size, laps)
            last = Thread(min(prod(launch.grid), _BLOCKS**2) - 1, prod(launch.block) - 1)
            firsts = (Thread(0, min(rank, last.rank)) for rank in _RANKS)
            for thread in sorted({*firsts, Thread(last.block, 0), last}):
                self.budget.check()
                _SampledThread(run, launch, thread).execute(self.kernel.body)
            yield run.outcomes


@dataclass
class _Run:
    """Memory lasts from one thread to the next, so tickets count up."""

    sampler: _Sampler
    size: int
    most_laps: int
    outcomes: _Outcomes = field(default_factory=lambda: defaultdict(set))
    memory: dict[object, int] = field(default_factory=dict)


class _SampledThread(LoneThread):
    def __init__(self, run: _Run, launch: Launch, thread: Thread) -> None:
        super().__init__(launch, thread)
        self._run, self._sampler, self._laps = run, run.sampler, 0

    def _statement(self, stmt: Stmt) -> Jump:
        is_needed = isinstance(stmt, Block | Loop) or self._sampler.needed.has(stmt)
        return super()._statement(stmt) if is_needed else None

    def _act(self, stmt: SimpleStmt) -> Jump:
        match stmt:
            case Assign(target, value):
                self._registers[target] = self._value(value)
            case Assume():
                return Return() if not self._holds(stmt) and _stops(stmt) else None
            case Exit() | Return():
                return stmt
            case Load() | Store() | Update():
                self._access(stmt)
            case Havoc(_, target):
                self._registers[target] = 1
            case Meet(target=int(target), offer=offer):
                self._registers[target] = self._value(offer)
            case Meet() | Fence() | Operate() | Unsupported():
                pass
            case _:
                assert_never(stmt)
        return None

    def _loop(self, loop: Loop) -> Jump:
        for _ in range(self._run.most_laps):
            if jump := self.execute(loop.body):
                return jump
            self._laps += 1
            if self._laps > _FULL_LOOPS * self._run.most_laps:
                break
        return next((self.execute(arm) for _, arm in loop_exits(loop)), Return())

    def _access(self, stmt: MemoryStmt) -> None:
        """Flags and counters start at 0, and other elements rise from the launch's size."""
        access, offset = stmt.access, self._value(stmt.access.offset)
        owners = {Space.GLOBAL: None, Space.SHARED: self._thread.block, Space.LOCAL: self._thread}
        cell = access.buffer, owners[self._sampler.kernel.buffers[access.buffer].space], offset
        if not isinstance(stmt, Store):
            initial = 0 if access.strong else self._run.size + offset // access.width % _MIDDLING
            self._registers[stmt.target] = self._run.memory.get(cell, initial) % (1 << 8 * access.width)
        if not isinstance(stmt, Load):
            self._run.memory[cell] = self._value(stmt.value)

    def _holds(self, branch: If | Assume) -> bool:
        holds = self._sampler.forced.get(id(branch), self._value(branch.condition) != 0)
        self._run.outcomes[id(branch)].add(holds)
        return holds


def _stops(stmt: Stmt) -> bool:
    """A real thread goes on past an overflow or a stray index."""
    return isinstance(stmt, Assume) and stmt.because is Because.PANIC
