"""A loop that only retries an mbarrier's `try_wait` is one wait that blocks.

An attempt is a `Havoc` that gives 0 for success. Where a failure changes nothing and leads straight to
the same attempt, it may as well succeed the first time.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace

from cuq_lsp.kernel.expr import ZERO, Const
from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.simplify.unroll import constant_value
from cuq_lsp.kernel.stmt import Assign, Block, Body, Exit, Havoc, If, Loop, Return, Stmt
from cuq_lsp.kernel.walk import assigned, map_bodies, statements

_MOST_STATEMENTS = 200


def without_retries(body: Body, attempts: Set[int]) -> Body:
    """`attempts` holds their sites."""
    if not attempts:
        return body
    liveness = Liveness(body)

    def sequence(stmts: Body, entry: Mapping[int, int]) -> Body:
        result, constants = list[Stmt](), dict(entry)
        for stmt in stmts:
            if isinstance(stmt, Loop):
                settled = _settled(stmt, attempts, liveness.at_merge(stmt), constants)
                result.append(settled or Loop(stmt.site, sequence(stmt.body, {})))
            else:
                result.append(map_bodies(stmt, lambda inner: sequence(inner, constants)))
            for register in assigned((stmt,)):
                constants.pop(register, None)
            if isinstance(stmt, Assign) and isinstance(stmt.value, Const):
                constants[stmt.target] = stmt.value.value
        return tuple(result)

    return sequence(body, {})


def _settled(loop: Loop, attempts: Set[int], live: Set[int], first: Mapping[int, int]) -> Loop | None:
    """The loop in which an attempt always succeeds. `first` holds what is constant before the first trip."""
    inside = list(statements(loop.body))
    carried = live & assigned(loop.body)
    for attempt in inside:
        if isinstance(attempt, Havoc) and attempt.site in attempts:
            starts = [{}, first] if _ends_on_success(loop, attempt, first) else [{}]
            if any(_fails_idly(loop, attempt, carried, start) for start in starts):
                return Loop(loop.site, _succeeding(loop.body, attempt))
    return None


def _succeeding(body: Body, attempt: Havoc) -> Body:
    return tuple(
        Assign(attempt.target, ZERO)
        if stmt is attempt
        else map_bodies(stmt, lambda b: _succeeding(b, attempt))
        for stmt in body
    )


@dataclass(frozen=True)
class _Path:
    """One way through a trip."""

    known: Mapping[int, int]
    written: frozenset[int] = frozenset()
    has_tried: bool = False
    has_acted: bool = False
    jump: Exit | Return | None = None


def _fails_idly(loop: Loop, attempt: Havoc, carried: Set[int], start: Mapping[int, int]) -> bool:
    def is_idle(path: _Path) -> bool:
        unchanged = {register for register, _ in start.items() & path.known.items()}
        return not (path.jump or path.has_acted or (path.written & carried) - unchanged)

    paths = _trips(loop, attempt, 1, start)
    return bool(paths) and all(is_idle(path) for path in paths if path.has_tried)


def _ends_on_success(loop: Loop, attempt: Havoc, start: Mapping[int, int]) -> bool:
    """As `while !done { done = try_wait() }` does, so every attempt starts from the first trip's state."""
    paths = _trips(loop, attempt, 0, start)
    following = [_trips(loop, attempt, 0, path.known) for path in paths if not path.jump]
    return all(each and all(path.jump and not path.has_tried for path in each) for each in following)


def _trips(loop: Loop, attempt: Havoc, outcome: int, start: Mapping[int, int]) -> list[_Path]:
    """Empty if there are too many to follow."""
    steps = iter(range(_MOST_STATEMENTS))

    def through(body: Body, path: _Path) -> Iterator[_Path]:
        if not body or path.jump or next(steps, None) is None:
            yield path
            return
        for after in step(body[0], path):
            yield from through(body[1:], after)

    def step(stmt: Stmt, path: _Path) -> Iterator[_Path]:
        if isinstance(stmt, Exit | Return):
            yield replace(path, jump=stmt)
        elif isinstance(stmt, If):
            condition = constant_value(stmt.condition, path.known)
            for arm, holds in ((stmt.then, True), (stmt.otherwise, False)):
                if condition is None or bool(condition) == holds:
                    yield from through(arm, path)
        elif isinstance(stmt, Block):
            for end in through(stmt.body, path):
                yield replace(end, jump=None) if end.jump == Exit(stmt.label) else end
        else:
            written = assigned((stmt,))
            known = {register: value for register, value in path.known.items() if register not in written}
            if stmt is attempt:
                known[attempt.target] = outcome
            elif isinstance(stmt, Assign) and (value := constant_value(stmt.value, path.known)) is not None:
                known[stmt.target] = value
            tries = any(each is attempt for each in statements((stmt,)))
            acts = not isinstance(stmt, Assign | Havoc)
            yield _Path(known, path.written | written, path.has_tried or tries, path.has_acted or acts)

    paths = list(through(loop.body, _Path(start)))
    return [] if next(steps, None) is None else paths
