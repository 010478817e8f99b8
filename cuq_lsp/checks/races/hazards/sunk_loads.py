"""Plain loads that LLVM moves below a release fence, into the later branch that uses their value.

Its NVPTX backend does not mark `core`'s fence as a write, and only a write keeps a load from sinking.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import assert_never

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.races.hazards.ptx_flow import PtxFlow, emitted_functions
from cuq_lsp.checks.races.hazards.reordering import (
    Suspect,
    accesses,
    conflicting_sites,
    find_conflict,
    racing_only_at,
)
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Block,
    Body,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Order,
    Return,
    Stmt,
    Store,
    Strong,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import rewrite
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.rust import Dialect

_MESSAGE = (
    "an optimised build may move an earlier load below this fence, into the branch that uses its value, "
    "where another thread's store can overtake it"
)
_REMARKS = "this load must come before the fence", "another thread stores here once it sees the release"
_RELEASE_FENCE = re.compile(r"^(?:membar|fence(?!\.acquire))\b")
_PLAIN_LOAD = re.compile(r"^ld\.(?!param|local|const|volatile|relaxed|acquire)")
_LOAD_OR_WRITE = re.compile(rf"{_PLAIN_LOAD.pattern}|^(?:st\.(?!param)|atom\.|red\.|bar)")

_Moving = frozenset[tuple[Load, Fence | None]]  # each load, with a fence that it has passed


def sunk_load_suspects(context: KernelContext, budget: Budget) -> Iterator[Suspect]:
    fences = {each for each in context.statements.values() if _is_release_fence_of_core(context, each)}
    if context.compiled.backend.dialect is not Dialect.STOCK or context.source.plain or not fences:
        return
    sinking = _Sinking(fences)
    sinking.through(context.lowered.kernel.body, frozenset())
    passed: dict[Span, set[tuple[Load, Fence]]] = defaultdict(set)  # the copies of one fence go together
    for load, fence in sinking.at_a_branch:
        if conflicting_sites([load], accesses(context)):
            passed[context.span(fence.site)].add((load, fence))
    if not passed:
        return
    functions = emitted_functions(context, budget)
    if functions is None or any(map(_loads_right_after_a_fence, functions)):
        for span in sorted(passed):
            yield _suspect(context, span, passed[span])


def _is_release_fence_of_core(context: KernelContext, stmt: Stmt) -> bool:
    origin = context.lowered.origins.get(stmt.site) if isinstance(stmt, Fence) else None
    return isinstance(stmt, Fence) and stmt.strong.order.releases and bool(origin and origin.orderings)


class _Sinking:
    """Carries each plain load forward until a write stops it."""

    def __init__(self, fences: Collection[Stmt]) -> None:
        self._fences = fences
        self._leaving: dict[int, _Moving] = defaultdict(frozenset)
        self.at_a_branch: set[tuple[Load, Fence]] = set()

    def through(self, body: Body, moving: _Moving) -> _Moving:
        for stmt in body:
            moving = self._past(stmt, moving)
        return moving

    def _past(self, stmt: Stmt, moving: _Moving) -> _Moving:
        match stmt:
            case Load() if not stmt.access.strong:
                return moving | {(stmt, None)}
            case Fence() if stmt in self._fences:
                return moving | {(load, stmt) for load, _ in moving}
            case Store() if not stmt.access.strong:  # after the fence, it may be dead and dropped
                return frozenset(each for each in moving if each[1])
            case Store() | Update() | Meet(mask=None) | Operate() | Return():
                return frozenset()
            case If():
                self.at_a_branch |= {(load, fence) for load, fence in moving if fence}
                return self.through(stmt.then, moving) | self.through(stmt.otherwise, moving)
            case Loop():
                while not (again := self.through(stmt.body, moving)) <= moving:
                    moving |= again
                return frozenset()
            case Block():
                return self.through(stmt.body, moving) | self._leaving.pop(stmt.label, frozenset())
            case Exit():
                self._leaving[stmt.label] |= moving
                return frozenset()
            case Assign() | Assume() | Havoc() | Unsupported() | Load() | Fence() | Meet():
                return moving
            case _:
                assert_never(stmt)


def _loads_right_after_a_fence(function: PtxFlow) -> bool:
    fences = (position for position, text in enumerate(function.code) if _RELEASE_FENCE.match(text))
    following = (position for fence in fences for position in function.first(_LOAD_OR_WRITE, fence))
    return any(_PLAIN_LOAD.match(function.code[position]) for position in following)


def _suspect(context: KernelContext, span: Span, passed: Collection[tuple[Load, Fence]]) -> Suspect:
    loads = {load.site: load for load, _ in passed}
    weakened = _without_release(context.lowered.kernel, {fence for _, fence in passed})

    def demonstrate(budget: Budget) -> Cause | None:
        pairs = conflicting_sites(loads.values(), accesses(context))
        conflict = find_conflict(
            context, weakened, pairs, budget, lambda a, b: a.site in loads and a.thread != b.thread
        )
        if conflict is None:
            return None
        related = tuple(map(Related, (context.span(event.site) for event in conflict.events), _REMARKS))
        candidates = partial(_in_assembly, context, span, next(iter(passed))[1])
        return Cause(Code.COMPILER_HAZARD, span, _MESSAGE, None, candidates, related, spoils_proof=True)

    doubt = "an optimised build may move a load below a release fence"
    return Suspect(doubt, demonstrate, partial(racing_only_at, weakened, loads.keys()))


def _without_release(kernel: Kernel, fences: Collection[Fence]) -> Kernel:
    def weaken(stmt: Stmt) -> Iterator[Stmt]:
        if not isinstance(stmt, Fence) or stmt not in fences:
            yield stmt
        elif stmt.strong.order.acquires:
            yield Fence(stmt.site, Strong(Order.ACQUIRE, stmt.strong.scope))

    return replace(kernel, body=rewrite(kernel.body, weaken))


def _in_assembly(context: KernelContext, span: Span, fence: Fence) -> Iterator[Fix]:
    statement = context.node(span).around("expression_statement")
    if statement is None:
        return iter(())
    writer = context.writer(statement)
    text = writer.fence("SeqCst" if fence.strong.order is Order.SC else "AcqRel", in_ptx=True)
    return fixes([("Write the fence in PTX", writer.patch(statement.replaced(text)))])
