"""A loop that only retries an mbarrier's `try_wait` is one wait that blocks.

An attempt is a `Havoc` that gives 0 for success. Where a failure changes nothing and leads straight to
the same attempt, it may as well succeed the first time.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.conditions import truth
from cuq_lsp.kernel.simplify.loops import symbol
from cuq_lsp.kernel.simplify.normalise import normalise
from cuq_lsp.kernel.simplify.terms import Term, constant
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Block,
    Body,
    Exit,
    Havoc,
    If,
    Loop,
    Operate,
    Return,
    Stmt,
)
from cuq_lsp.kernel.walk import assigned, expressions, map_bodies, rewrite, statements, variables

_MOST_STEPS = 2000

Values = Mapping[int, Term]  # a register that is missing holds what it did when the trip began


def without_retries(body: Body, attempts: Set[int], launch: KnownBounds) -> Body:
    """`attempts` holds their sites. The body comes from propagation, so no two `Havoc`s share a target."""
    attempts = {stmt.site for stmt in statements(body) if type(stmt) is Havoc and stmt.site in attempts}
    if not attempts:
        return body
    liveness = Liveness(body)

    def sequence(stmts: Body, entry: Values) -> Body:
        result, constants = list[Stmt](), dict(entry)
        for stmt in stmts:
            if isinstance(stmt, Loop):
                loop, carried = Loop(stmt.site, sequence(stmt.body, {})), liveness.at_merge(stmt)
                for attempt in statements(loop.body):
                    if isinstance(attempt, Havoc) and attempt.site in attempts:
                        loop = Retry(loop, attempt, launch).settled(carried, constants)
                result.append(loop)
            else:
                result.append(map_bodies(stmt, lambda inner: sequence(inner, constants)))
            for register in assigned((stmt,)):
                constants.pop(register, None)
            if isinstance(stmt, Assign) and isinstance(stmt.value, Const):
                constants[stmt.target] = constant(stmt.value.value)
        return tuple(result)

    return _single_attempts(sequence(body, {}), attempts)


def _single_attempts(body: Body, attempts: Set[int]) -> Body:
    """One that a blocking wait backs up is that wait."""
    uses = Counter(
        each for stmt in statements(body) for expr in expressions(stmt) for each in variables(expr)
    )

    def sequence(stmts: Body) -> Body:
        result: list[Stmt] = []
        for stmt in stmts:
            match result[-1:], stmt:
                case [Havoc(site, target)], If(_, condition, [Operate() as wait], [Operate() as backup]) if (
                    site in attempts and uses[target] == 1 and condition == Binary(Op.EQ, Var(target), ZERO)
                ):
                    if replace(wait, site=backup.site) == backup:
                        result[-1] = backup
                        continue
            result.append(map_bodies(stmt, sequence))
        return tuple(result)

    return sequence(body)


@dataclass(frozen=True)
class _Path:
    """One way through a trip."""

    values: Values
    bounds: KnownBounds
    has_tried: bool = False
    has_acted: bool = False
    jump: Exit | Return | None = None

    def term(self, expr: Expr) -> Term:
        unchanged = {register: symbol(register) for register in variables(expr)}
        return normalise(expr, {**unchanged, **self.values}, self.bounds)


@dataclass
class Retry:
    loop: Loop
    attempt: Havoc
    launch: KnownBounds
    ignores_traps: bool = False
    steps: int = 0

    def settled(self, carried: Set[int], first: Values) -> Loop:
        """`first` holds what is constant before the first trip."""
        is_idle = self._fails_idly(carried, {}) or (
            self._fails_idly(carried, first) and self._ends_at_once(first)
        )
        if not is_idle or self.steps > _MOST_STEPS:
            return self.loop
        success = Assign(self.attempt.target, ZERO)
        return Loop(self.loop.site, rewrite(self.loop.body, lambda s: [success if s is self.attempt else s]))

    def only_counts_failures(self) -> bool:
        """A failure may change registers, such as a delay or a count of tries, and leaves only by a trap."""
        failures = [path for path in self._trips(1, {}) if path.has_tried]
        tries_again = all(after.has_tried for path in failures for after in self._trips(1, path.values))
        is_idle = not any(path.jump or path.has_acted for path in failures)
        return is_idle and tries_again and self.steps <= _MOST_STEPS

    def _fails_idly(self, carried: Set[int], start: Values) -> bool:
        def is_idle(path: _Path) -> bool:
            kept = (
                path.values[each] == start.get(each, symbol(each)) for each in carried & path.values.keys()
            )
            return not (path.jump or path.has_acted) and all(kept)

        return all(is_idle(path) for path in self._trips(1, start) if path.has_tried)

    def _ends_at_once(self, start: Values) -> bool:
        """After a success, as in `while !done { done = try_wait() }`: it never tries in another state."""
        ends = (path.values for path in self._trips(0, start) if not path.jump)
        constants = ({register: term for register, term in each.items() if not term.parts} for each in ends)
        return all(path.jump and not path.has_tried for each in constants for path in self._trips(0, each))

    def _trips(self, outcome: int, start: Values) -> Iterator[_Path]:
        return self._through(self.loop.body, _Path(start, self.launch.copy()), outcome)

    def _through(self, body: Body, path: _Path, outcome: int) -> Iterator[_Path]:
        pending = [(0, path)]
        while pending and self.steps <= _MOST_STEPS:
            self.steps += 1
            position, path = pending.pop()
            if position == len(body) or path.jump:
                yield path
            else:
                pending += ((position + 1, after) for after in self._step(body[position], path, outcome))

    def _step(self, stmt: Stmt, path: _Path, outcome: int) -> Iterator[_Path]:
        if isinstance(stmt, Exit | Return):
            yield replace(path, jump=stmt)
        elif isinstance(stmt, If):
            condition = truth(path.term(stmt.condition), path.bounds)
            for arm, holds in ((stmt.then, True), (stmt.otherwise, False)):
                if condition.parts or bool(condition.constant) == holds:
                    yield from self._through(
                        arm, replace(path, bounds=path.bounds.given(condition, holds)), outcome
                    )
        elif isinstance(stmt, Block):
            for end in self._through(stmt.body, path, outcome):
                yield replace(end, jump=None) if end.jump == Exit(stmt.label) else end
        elif isinstance(stmt, Assign):
            yield replace(path, values={**path.values, stmt.target: path.term(stmt.value)})
        elif self.ignores_traps and isinstance(stmt, Assume):
            yield path
        elif stmt is self.attempt:
            yield replace(
                path, values={**path.values, self.attempt.target: constant(outcome)}, has_tried=True
            )
        else:
            # A register of the body has a positive number, so these stand for new values.
            unknown = {register: symbol(-register) for register in assigned((stmt,))}
            tries = path.has_tried or any(each is self.attempt for each in statements((stmt,)))
            acts = path.has_acted or not isinstance(stmt, Havoc)
            yield _Path({**path.values, **unknown}, path.bounds, tries, acts)
