"""Shows that the four warps of a warpgroup run `wgmma` and `setmaxnreg` together. Coq judges only one warp.

Trusted: where it cannot, an `Unsupported` follows the instruction.
"""

from dataclasses import replace
from math import prod

from cuq_lsp.assume.preconditions import BLOCK, Preconditions
from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import RANK, Binary, Const, Expr, Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.origin import Lowered, refusal
from cuq_lsp.kernel.program import (
    MAX_BLOCK_THREADS,
    WARP_SIZE,
    WARPGROUP_SIZE,
    Kernel,
    Launch,
    Space,
    Thread,
)
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.stmt import (
    Assign,
    Block,
    Body,
    ClusterArrive,
    ClusterWait,
    Exit,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Return,
    Signal,
    Stmt,
    is_aligned,
)
from cuq_lsp.kernel.walk import map_operands, operands, rewrite, statements, target_of

_APART = "a warpgroup's instruction that some warps of it may not run"
_UNSTATED = "a warpgroup's instruction in a block whose size is not stated"
_WHOLE = Binary(Op.EQ, Binary(Op.MOD, BLOCK[0], Const(WARPGROUP_SIZE)), Const(0))
_RETURNED = -1  # as a label

Values = tuple[int, ...]  # one for each thread of the group


def warpgroup_sites(lowered: Lowered) -> set[int]:
    meets = (stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, Meet) and is_aligned(stmt))
    return {meet.site for meet in meets if lowered.origins[meet.site].ptx.startswith(("wgmma", "setmaxnreg"))}


def with_whole_warpgroups(lowered: Lowered, preconditions: Preconditions) -> Lowered:
    sites, sizes = warpgroup_sites(lowered), preconditions.sizes
    if not sites:
        return lowered
    x, y, z = (sizes[axis].value if axis in sizes else 0 for axis in BLOCK)
    doubtful, reason = sites, _UNSTATED
    if x * y * z or (_WHOLE in preconditions.requires and y == z == 1):
        launch = Launch((1, 1, 1), (x or MAX_BLOCK_THREADS, y, z), ())
        starts = range(0, prod(launch.block), WARPGROUP_SIZE)
        groups = (Group(lowered.kernel, launch, first, WARPGROUP_SIZE) for first in starts)
        doubtful, reason = sites & set().union(*(group.apart() for group in groups)), _APART
    if not doubtful:
        return lowered
    origins = dict(lowered.origins)

    def judged(stmt: Stmt) -> Body:
        if isinstance(stmt, Meet) and stmt.site in doubtful:
            return stmt, refusal(origins, stmt.site, reason)
        return (stmt,)

    kernel = replace(lowered.kernel, body=rewrite(lowered.kernel.body, judged))
    return renumbered(replace(lowered, kernel=kernel, origins=origins))


class Group:
    """A warp or a warpgroup: which registers may differ between its threads, and which meetings and
    operations only some of them may reach. An operation whose operands differ counts as one of those.
    """

    def __init__(self, kernel: Kernel, launch: Launch, first: int, size: int) -> None:
        self._kernel, self._launch = kernel, launch
        self._ranks = range(first, min(first + size, prod(launch.block)))
        self._is_short = size > WARP_SIZE and len(self._ranks) < size  # a barrier makes up for absent lanes
        self._varying: set[int] = set()
        self._apart: set[int] = set()
        self._known: dict[Expr, Values | None] = {}
        self._definitions: dict[int, list[Stmt]] = {}
        for stmt in statements(kernel.body):
            if (target := target_of(stmt)) is not None:
                self._definitions.setdefault(target, []).append(stmt)

    def apart(self) -> set[int]:
        while True:
            before = len(self._varying)
            self._follow(self._kernel.body, self._is_short)
            if len(self._varying) == before:
                return self._apart

    def _follow(self, body: Body, is_split: bool) -> tuple[set[int], bool]:
        """The labels that only some threads jump to, and whether any falls off the end."""
        left: set[int] = set()
        for stmt in body:
            jumps, goes_on = self._step(stmt, is_split or bool(left))
            left |= jumps
            if not goes_on:
                return left, False
        return left, True

    def _step(self, stmt: Stmt, is_split: bool) -> tuple[set[int], bool]:
        match stmt:
            case Exit() | Return():
                return {stmt.label if isinstance(stmt, Exit) else _RETURNED} if is_split else set(), False
            case Block(label, inner):
                return self._follow(inner, is_split)[0] - {label}, True
            case Loop(_, inner):
                left, _ = self._follow(inner, is_split)
                return (self._follow(inner, True)[0] if left and not is_split else left), False
            case If(_, condition, then, otherwise):
                outcomes = set(map(bool, self._values(condition) or (True, False)))
                parts = is_split or (len(outcomes) > 1 and self._varies(condition))
                ends = [self._follow(then if holds else otherwise, parts) for holds in outcomes]
                return set().union(*(left for left, _ in ends)), any(goes_on for _, goes_on in ends)
            case Meet(site) if is_split:
                self._apart.add(site)
            case Operate(site, Signal(None) | ClusterArrive() | ClusterWait(), values):
                if is_split or any(map(self._varies, values)):
                    self._apart.add(site)
        if (target := target_of(stmt)) is not None and (is_split or not self._is_alike(stmt)):
            self._varying.add(target)
        return set(), True

    def _is_alike(self, stmt: Stmt) -> bool:
        """Without a race, threads that read one cell at one point of the program read one value."""
        match stmt:
            case Assign(_, value) | Meet(offer=value):
                is_of_warp = isinstance(stmt, Meet) and stmt.mask is not None and self._varies(stmt.mask)
                return not (is_of_warp or self._varies(value))
            case Load(_, _, access):
                is_plain = (
                    access.strong is None and self._kernel.buffers[access.buffer].space is not Space.LOCAL
                )
                return is_plain and not self._varies(access.offset)
        return False

    def _varies(self, expr: Expr) -> bool:
        if values := self._values(expr):
            return len(set(values)) > 1
        return (
            expr.index in self._varying if isinstance(expr, Var) else any(map(self._varies, operands(expr)))
        )

    def _values(self, expr: Expr) -> Values | None:
        """If it depends on the thread's index alone."""
        if expr not in self._known:
            self._known[expr] = None
            self._known[expr] = self._evaluated(expr)
        return self._known[expr]

    def _evaluated(self, expr: Expr) -> Values | None:
        if expr == RANK:
            return tuple(self._ranks)
        if isinstance(expr, Special):
            threads = (Thread(0, rank) for rank in self._ranks)
            is_own = expr.geometry is Geometry.THREAD_IDX
            return tuple(launch_value(expr, self._launch, each) for each in threads) if is_own else None
        if isinstance(expr, Var):
            first, *others = self._definitions.get(expr.index, [Return()])
            return self._values(first.value) if isinstance(first, Assign) and not others else None
        parts = operands(expr)
        columns = [values for part in parts if (values := self._values(part))]
        if len(columns) < len(parts) or isinstance(expr, Param):
            return None
        rows = zip(*columns, strict=True) if columns else [()] * len(self._ranks)
        constants = (dict(zip(parts, map(Const, row), strict=True)) for row in rows)
        return tuple(evaluate(map_operands(expr, each.__getitem__), lambda _: 0) for each in constants)
