"""The registers that a loop carries from one trip to the next."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import inf

from cuq_lsp.kernel.expr import Binary, Expr, Op, Var
from cuq_lsp.kernel.intervals import Range, hull, within
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import Term, leaf, registers, single, subtract
from cuq_lsp.kernel.stmt import Assign, Body, Exit, If, Loop, Stmt
from cuq_lsp.kernel.walk import bodies, ends_in_jump, inner_exits, statements, target_of, variables


@dataclass(frozen=True)
class Carried:
    first: Term
    next: Term  # at the end of a trip


def symbol(register: int) -> Term:
    return single(leaf(Var(register)))


def assigned_between_trips(loop: Loop) -> set[int]:
    """Leaves out what is assigned only on the way out."""
    inner = inner_exits(statements(loop.body))

    def staying(body: Body) -> Iterator[Stmt]:
        if not ends_in_jump(body) or any(
            isinstance(stmt, Exit) and stmt in inner for stmt in statements(body)
        ):
            for stmt in body:
                yield stmt
                for arm in bodies(stmt):
                    yield from staying(arm) if isinstance(stmt, If) else statements(arm)

    return {target for target in map(target_of, staying(loop.body)) if target is not None}


def invariant_ranges(
    carried: Mapping[int, Carried], entry: KnownBounds, end: KnownBounds
) -> dict[int, Range]:
    """Guesses that each register stays in its first range, and widens the guess until a trip keeps it."""
    firsts = {register: entry.range(values.first) for register, values in carried.items()}
    guess = dict(firsts)
    while True:
        reached = _after_a_trip(carried, guess, end)
        if all(within(reached[register], guess[register]) for register in carried):
            return {register: hull(firsts[register], reached[register]) for register in carried}
        guess = {register: _widened(guess[register], reached[register]) for register in carried}


def updates(carried: Mapping[int, Carried], fresh: Callable[[], int]) -> Iterator[Assign]:
    """Moves on to the next trip. All registers change at once, so a cycle needs a spare one."""
    pending = {
        register: _spell_update(register, values.next)
        for register, values in carried.items()
        if values.next not in (symbol(register), values.first)
    }
    while pending:
        needed = {read for own, value in pending.items() for read in variables(value) if read != own}
        if free := [register for register in pending if register not in needed]:
            yield from (Assign(register, pending.pop(register)) for register in free)
        else:
            blocked = next(register for register, value in pending.items() if variables(value) & needed)
            spare = fresh()
            yield Assign(spare, pending.pop(blocked))
            pending[blocked] = Var(spare)


def _after_a_trip(
    carried: Mapping[int, Carried], guess: Mapping[int, Range], end: KnownBounds
) -> dict[int, Range]:
    bounds = end.copy()
    for register, assumed in guess.items():
        bounds.bound(symbol(register), assumed)
    return {register: bounds.range(values.next) for register, values in carried.items()}


def _widened(guess: Range, reached: Range) -> Range:
    low = guess[0] if reached[0] >= guess[0] else 0 if reached[0] >= 0 else -inf
    return low, guess[1] if reached[1] <= guess[1] else inf


def _spell_update(register: int, value: Term) -> Expr:
    step = subtract(value, symbol(register))
    return spell(value) if register in registers(step) else Binary(Op.ADD, Var(register), spell(step))
