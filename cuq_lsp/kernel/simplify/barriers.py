"""Lets threads meet at different unaligned barriers, although a block may meet only at one site.

Where threads can take different ways to such barriers, the code is rearranged around a single one.
Every thread still does the same things in the same order.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from itertools import count, groupby
from operator import or_

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Select, Var
from cuq_lsp.kernel.origin import Attribute, Lowered
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.stmt import Assign, Block, Body, Collective, Exit, If, Loop, Meet, Return, Stmt
from cuq_lsp.kernel.uniformity import Uniformity
from cuq_lsp.kernel.walk import assigned, enclosing, map_bodies, rewrite, statements, variables

_FIRST_FREE = 1 << 23  # above every register and label of a renumbered body


def join_unaligned_barriers(lowered: Lowered) -> Lowered:
    """The body must have been renumbered, and is so again afterwards."""
    for rearrange in (_Joiner.across_branches, _Joiner.as_coroutine):
        if _may_meet_apart(lowered):
            joiner = _Joiner(lowered)
            kernel = replace(lowered.kernel, body=rearrange(joiner, lowered.kernel.body))
            lowered = renumbered(replace(lowered, kernel=kernel, origins=joiner.origins))
    return lowered


def _unaligned(lowered: Lowered) -> set[int]:
    marked = {site for site, origin in lowered.origins.items() if Attribute.UNALIGNED in origin.attributes}
    return {meet.site for meet in _among(lowered.kernel.body, marked)} if marked else marked


def _among(body: Body, sites: Collection[int]) -> list[Meet]:
    return [stmt for stmt in statements(body) if isinstance(stmt, Meet) and stmt.site in sites]


def _may_meet_apart(lowered: Lowered) -> bool:
    """Whether a thread that a branch takes past one such barrier may come to another."""
    sites, body = _unaligned(lowered), lowered.kernel.body
    if len(sites) < 2:
        return False
    uniformity = Uniformity(lowered.kernel)
    for site in sites:
        for branch in uniformity.dividers(site):
            own_arm = next((arm for arm in (branch.then, branch.otherwise) if _among(arm, [site])), ())
            loops = tuple(stmt for stmt in enclosing(body, branch.site) if isinstance(stmt, Loop))
            ahead = {each for each in sites if each > branch.site} | {m.site for m in _among(loops, sites)}
            if ahead - {site, *(meet.site for meet in _among(own_arm, sites))}:
                return True
    return False


class _Joiner:
    def __init__(self, lowered: Lowered) -> None:
        self.origins = dict(lowered.origins)
        self._sites = _unaligned(lowered)
        self._fresh = count(_FIRST_FREE).__next__
        self._resume, self._offer, self._received, self._suspend = (self._fresh() for _ in range(4))

    def across_branches(self, body: Body) -> Body:
        """`if c { A; bar; B } else { C; bar; D }` becomes two branches with the barrier between them."""
        return rewrite(body, lambda stmt: self._split(stmt) if isinstance(stmt, If) else (stmt,))

    def as_coroutine(self, body: Body) -> Body:
        """A thread leaves the body at each barrier, meets in a loop around it, and finds its way back."""
        barriers = _among(body, self._sites)
        first = barriers[0].site
        meetings = []
        for collective in dict.fromkeys(meet.collective for meet in barriers):
            alike = [meet for meet in barriers if meet.collective is collective]
            self._merge_origins(alike)
            meeting = Meet(alike[0].site, None, collective, self._received, Var(self._offer))
            meetings.append(If(first, self._resumes_at(alike), (meeting,)))
        trip = Block(self._suspend, (*self._resumable(body), Return()))
        return (Loop(first, (trip, *(meetings if len(meetings) > 1 else meetings[0].then))),)

    def _split(self, branch: If) -> Iterator[Stmt]:
        then, otherwise, condition = branch.then, branch.otherwise, branch.condition
        while (left := self._first(then)) is not None and (right := self._first(otherwise)) is not None:
            if variables(condition) & assigned((branch,)):
                yield Assign(held := self._fresh(), condition)
                condition = Var(held)
            if left or right:
                yield If(branch.site, condition, then[:left], otherwise[:right])
            self._merge_origins([then[left], otherwise[right]])
            yield then[left]
            then, otherwise = then[left + 1 :], otherwise[right + 1 :]
        if then or otherwise:
            yield If(branch.site, condition, then, otherwise)

    def _first(self, arm: Body) -> int | None:
        for position, stmt in enumerate(arm):
            if isinstance(stmt, Meet) and stmt.site in self._sites and stmt.collective is Collective.SYNC:
                return position
        return None

    def _resumable(self, body: Body) -> Body:
        """While a thread is on its way back to a barrier, it skips all else."""
        running = Binary(Op.EQ, Var(self._resume), ZERO)
        result: list[Stmt] = []
        for has_barrier, run in groupby(body, lambda stmt: bool(_among((stmt,), self._sites))):
            if has_barrier:
                result += (self._around_barrier(stmt, running) for stmt in run)
            else:
                result.append(If(min(self._sites), running, tuple(run)))
        return tuple(result)

    def _around_barrier(self, stmt: Stmt, running: Expr) -> Stmt:
        inner: Body
        if isinstance(stmt, Meet):
            leave = (
                Assign(self._offer, stmt.offer),
                Assign(self._resume, Const(stmt.site)),
                Exit(self._suspend),
            )
            result = () if stmt.target is None else (Assign(stmt.target, Var(self._received)),)
            inner = (If(stmt.site, running, leave, (Assign(self._resume, ZERO), *result)),)
        elif isinstance(stmt, If):
            condition = Select(running, stmt.condition, self._resumes_at(_among(stmt.then, self._sites)))
            inner = (If(stmt.site, condition, self._resumable(stmt.then), self._resumable(stmt.otherwise)),)
        else:
            inner = (map_bodies(stmt, self._resumable),)
        barriers = _among((stmt,), self._sites)
        return If(barriers[0].site, Binary(Op.EITHER, running, self._resumes_at(barriers)), inner)

    def _resumes_at(self, barriers: list[Meet]) -> Expr:
        tests: list[Expr] = [Binary(Op.EQ, Var(self._resume), Const(meet.site)) for meet in barriers]
        return reduce(lambda left, right: Binary(Op.EITHER, left, right), tests or [ZERO])

    def _merge_origins(self, barriers: Collection[Stmt]) -> None:
        """The first stands for all, so what the compiler may do to any of them holds of it."""
        sites = [stmt.site for stmt in barriers if isinstance(stmt, Meet)]
        origins = [self.origins[site] for site in sites]
        attributes = reduce(or_, (origin.attributes for origin in origins))
        borrows = dict.fromkeys(borrow for origin in origins for borrow in origin.borrows)
        self.origins[sites[0]] = replace(origins[0], attributes=attributes, borrows=tuple(borrows))
