"""Removes needless jumps and blocks, and gives loops the form `Block{Loop{If(c){...}else{Exit}}}`."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from cuq_lsp.kernel.expr import ZERO, Binary, Expr, Op
from cuq_lsp.kernel.stmt import Assume, Block, Body, Exit, If, Loop, Return, SimpleStmt, Stmt
from cuq_lsp.kernel.walk import assigned, bodies, never_ends, statements, variables

Jump = Exit | Return
# The jumps that go where falling off the end of a body goes.
Onward = frozenset[Jump]

_MOST_NESTING = 6  # beyond this, early exits stay in a row
_OPPOSITES = {Op.EQ: Op.NE, Op.NE: Op.EQ}
_SWAPPED_OPPOSITES = {Op.LT: Op.LE, Op.LE: Op.LT}
_DUALS = {Op.BOTH: Op.EITHER, Op.EITHER: Op.BOTH}


def tidy(body: Body) -> Body:
    """No two blocks may share a label."""
    labels = [stmt.label for stmt in statements(body) if isinstance(stmt, Block)]
    return _Tidier(max(labels, default=0) + 1).sequence(body, frozenset({Return()}), {})


class _Tidier:
    def __init__(self, first_label: int) -> None:
        self._labels = count(first_label)

    def sequence(self, body: Body, onward: Onward, renamed: Mapping[Jump, Jump], rest: Body = ()) -> Body:
        """Works from the end. `rest` follows the body, and is tidy already."""
        for stmt in reversed(body):
            rest = self._prepend(stmt, rest, onward, renamed)
        return rest

    def _prepend(self, stmt: Stmt, rest: Body, onward: Onward, renamed: Mapping[Jump, Jump]) -> Body:
        next_ = onward if not rest else frozenset({rest[0]} if isinstance(rest[0], Jump) else ())
        if isinstance(stmt, Jump):
            jump = renamed.get(stmt, stmt)
            return () if jump in onward else (jump,)
        if isinstance(stmt, Block):
            inner = self.sequence(stmt.body, next_ | {Exit(stmt.label)}, renamed)
            return _block(stmt.label, inner) + rest
        if isinstance(stmt, Loop):
            return self._loop(stmt, next_, renamed) + rest
        if isinstance(stmt, SimpleStmt):
            return (stmt, *rest)
        arms = stmt.then, stmt.otherwise
        skips = [
            bool(arm) and isinstance(arm[-1], Jump) and renamed.get(arm[-1], arm[-1]) in onward
            for arm in arms
        ]
        if rest and any(skips) and not _is_deeper(rest, _MOST_NESTING):
            then, otherwise = (self.sequence(arm, onward, renamed, rest) for arm in arms)
            return _branch(stmt, then, otherwise, ())
        then, otherwise = (self.sequence(arm, next_, renamed) for arm in arms)
        return _branch(stmt, then, otherwise, rest)

    def _loop(self, loop: Loop, onward: Onward, renamed: Mapping[Jump, Jump]) -> Body:
        leave = Exit(next(self._labels))
        inside = {jump: leave if target in onward else target for jump, target in renamed.items()}
        inside |= {jump: leave for jump in onward if jump not in renamed}
        body = self.sequence(loop.body, frozenset(), inside)
        for position, test in enumerate(body):
            if isinstance(test, If) and not test.otherwise and never_ends(test.then):
                return self._with_test(loop.site, body[:position], test, body[position + 1 :], leave)
        return _block(leave.label, (Loop(loop.site, body),))

    def _with_test(self, site: int, before: Body, test: If, after: Body, leave: Exit) -> Body:
        """What a loop does on its way out moves behind it, unless there is another way out."""
        way_out, behind = test.then, Body()
        if way_out != (leave,) and not _jumps_to(leave, before + after):
            own = Exit(next(self._labels))
            way_out, behind = (own,), self.sequence(way_out, frozenset({leave}), {})
            trip = (*before, If(test.site, negation(test.condition), after, way_out))
            return _block(leave.label, (Block(own.label, (Loop(site, trip),)), *behind))
        trip = (*before, If(test.site, negation(test.condition), after, way_out))
        return _block(leave.label, (Loop(site, trip),))


def negation(condition: Expr) -> Expr:
    if isinstance(condition, Binary):
        op, left, right = condition.op, condition.left, condition.right
        if op in _OPPOSITES:
            return Binary(_OPPOSITES[op], left, right)
        if op in _SWAPPED_OPPOSITES:
            return Binary(_SWAPPED_OPPOSITES[op], right, left)
        if op in _DUALS:
            return Binary(_DUALS[op], negation(left), negation(right))
    return Binary(Op.EQ, condition, ZERO)


def _is_deeper(body: Body, depth: int) -> bool:
    return depth < 0 or any(_is_deeper(inner, depth - 1) for stmt in reversed(body) for inner in bodies(stmt))


def _jumps_to(jump: Exit, body: Body) -> bool:
    return any(isinstance(stmt, Exit) and stmt.label == jump.label for stmt in statements(body))


def _block(label: int, body: Body) -> Body:
    """Starts at the first statement that leaves it."""
    for position, stmt in enumerate(body):
        if _jumps_to(Exit(label), (stmt,)):
            return (*body[:position], Block(label, body[position:]))
    return body


def _branch(old: If, then: Body, otherwise: Body, rest: Body) -> Body:
    """An arm that never ends comes first, and the other one then follows the branch."""
    condition = old.condition
    if _checks(then) is not None and _checks(then) == _checks(otherwise):
        return then + rest
    if not then or (never_ends(otherwise) and (not never_ends(then) or len(otherwise) < len(then))):
        condition, then, otherwise = negation(condition), otherwise, then
    if not never_ends(then):
        return _joined(If(old.site, condition, then, otherwise), rest)
    if type(then[0]) is Assume and then[0].condition == ZERO:  # an `Assert` keeps its guard apart
        return (replace(then[0], condition=negation(condition)), *otherwise, *rest)
    return (If(old.site, condition, then), *otherwise, *rest)


def _checks(body: Body) -> list[Assume] | None:
    """What a body assumes, if it does nothing else."""
    found = [replace(stmt, site=0) for stmt in body if isinstance(stmt, Assume)]
    return found if len(found) == len(body) else None


def _joined(first: If, rest: Body) -> Body:
    match first, rest:
        case If(site, outer, (If(_, inner, leaving, ()),), ()), _ if never_ends(leaving):
            return (If(site, Binary(Op.BOTH, outer, inner), leaving), *rest)
        case _, (If(_, condition, then, otherwise), *later) if _repeats(first, condition):
            if condition != first.condition:
                then, otherwise = otherwise, then
            return _branch(first, first.then + then, first.otherwise + otherwise, tuple(later))
    return (first, *rest)


def _repeats(first: If, condition: Expr) -> bool:
    same = first.condition in (condition, negation(condition))
    return same and not variables(condition) & assigned((first,))
