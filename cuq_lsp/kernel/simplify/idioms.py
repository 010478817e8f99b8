"""Gives the loops that iterators leave behind the form `while i < n { ...; i += step }`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from cuq_lsp.kernel.intervals import of_type
from cuq_lsp.kernel.simplify.arithmetic import multiply
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.conditions import compare, negate, truth
from cuq_lsp.kernel.simplify.loops import Carried, symbol
from cuq_lsp.kernel.simplify.normalise import substituted
from cuq_lsp.kernel.simplify.paths import Guard, Output, SymbolicPath
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import (
    FALSE,
    TRUE,
    Atom,
    Kind,
    Term,
    add,
    apply,
    constant,
    plus,
    registers,
    scale,
    single,
    subtract,
)
from cuq_lsp.kernel.stmt import Assign, Body, Exit, If, Loop


@dataclass(frozen=True)
class Trip:
    """A loop that has just been rebuilt. The next round of propagation tidies up after a rewrite."""

    old: Loop
    entry: KnownBounds
    start: Output  # the statements of a trip
    end: SymbolicPath
    carried: dict[int, Carried]
    first_register: int  # those below it do not change within the loop
    definitions: Mapping[int, Term]  # of the registers that hold large terms
    is_used_after: Callable[[int, Exit], bool]
    fresh: Callable[[], int]

    def is_fixed(self, term: Term) -> bool:
        return all(register < self.first_register for register in registers(term))

    def step(self, register: int) -> Term:
        return subtract(self.carried[register].next, symbol(register))


def normalise_loop(trip: Trip) -> bool:
    """Makes at most one rewrite, since it leaves the bounds of the trip out of date."""
    rewrites = _pointer_walk, _countdown, _inclusive_range, _implied_test
    return any(rewrite(trip, guard) for guard in trip.end.guards for rewrite in rewrites) or _first_step(trip)


def _pointer_walk(trip: Trip, guard: Guard) -> bool:
    """`p != end` is `p < end`, if `p` starts at or below `end` and cannot step over it."""
    atom = guard.condition.atom
    if atom is None or atom.kind is not Kind.NE:
        return False
    distance = atom.arguments[0]
    for part, factor in distance.parts:
        if part.kind is not Kind.REGISTER or part.number not in trip.carried:
            continue
        rest, step = add(distance, single(part), -factor), scale(trip.step(part.number), factor)
        if step.parts or step == FALSE or not trip.is_fixed(rest):
            continue
        direction = 1 if step.constant > 0 else -1
        at_first = scale(add(rest, trip.carried[part.number].first, factor), direction)
        if at_first.divisor % step.constant == 0 and trip.entry.at_most(at_first, FALSE):
            _retest(guard, plus(scale(distance, direction), 1), trip)
            return True
    return False


def _countdown(trip: Trip, guard: Guard) -> bool:
    """`step_by` counts the trips that are left, and lets its position wrap after the last one."""
    left = next((each for each in trip.carried if guard.condition == _is_positive(symbol(each))), None)
    if left is None or trip.step(left) != constant(-1):
        return False
    for position, values in trip.carried.items():
        wrap = values.next.atom
        if wrap is None or wrap.kind is not Kind.WRAP:
            continue
        step = subtract(wrap.arguments[0], symbol(position))
        if not trip.is_fixed(step) or trip.entry.range(step)[0] < 1:
            continue
        last = add(values.first, _reach(trip, trip.carried[left].first, step))
        lowest, highest = of_type(wrap.number, bool(wrap.name))
        if lowest <= trip.entry.range(values.first)[0] and trip.entry.range(last)[1] <= highest:
            exact = trip.fresh()
            trip.carried[exact] = Carried(values.first, add(symbol(exact), step))
            _retest(guard, subtract(symbol(exact), last), trip)
            guard.statement.bodies[not guard.stays_if].insert(0, Assign(position, spell(symbol(exact))))
            return True
    return False


def _reach(trip: Trip, trips: Term, step: Term) -> Term:
    """A distance such that `j < trips` just if `j * step <= distance`, for every `j` from 0."""
    if trips.atom and trips.atom.kind is Kind.REGISTER:
        trips = trip.definitions.get(trips.atom.number, trips)
    total = multiply(trips, step)
    for atom, factor in trips.parts:
        if atom.kind is Kind.DIV and factor == 1 and (ratio := _ratio(step, atom.arguments[1])):
            total = add(multiply(subtract(trips, single(atom)), step), atom.arguments[0], ratio)
            break
    distance = subtract(total, step)
    for atom, factor in distance.parts:
        if atom.kind is Kind.MAX and factor > 0:
            usual, floor = (add(distance, subtract(each, single(atom)), factor) for each in atom.arguments)
            if trip.entry.range(floor)[1] < 0:
                return usual
    return distance


def _ratio(step: Term, divisor: Term) -> int | None:
    if step.parts or divisor.parts or divisor.constant <= 0:
        return 1 if step == divisor else None
    return None if step.constant % divisor.constant else step.constant // divisor.constant


def _inclusive_range(trip: Trip, guard: Guard) -> bool:
    """`a..=b` stops stepping at `b` and sets a flag. Stepping on would fail the next test just as well."""
    flag = next((each for each in trip.carried if guard.condition == apply(Kind.EQ, symbol(each))), None)
    pair = _next_guard(trip, guard)
    if flag is None or pair is None or guard.old is not trip.old.body[0]:
        return False
    second, leave = pair
    bounds = trip.end.bounds
    is_last = truth(substituted(trip.carried[flag].next, {flag: FALSE}, bounds), bounds)
    nexts = {each: _without_choice(values.next, is_last) for each, values in trip.carried.items()}
    nexts[flag] = FALSE
    changed = [each for each in nexts if nexts[each] != trip.carried[each].next]
    if not changed or any(trip.is_used_after(each, leave) for each in changed):
        return False
    if truth(substituted(second.condition, nexts, bounds.given(is_last)), bounds.given(is_last)) != FALSE:
        return False
    trip.carried.update({each: replace(trip.carried[each], next=nexts[each]) for each in changed})
    return True


def _implied_test(trip: Trip, guard: Guard) -> bool:
    """Drops a test that the next one includes, as `i < n` includes that `i` has not overflowed."""
    pair = _next_guard(trip, guard)
    if pair is None or substituted(guard.condition, {}, trip.entry.given(pair[0].condition)) != TRUE:
        return False
    _retest(guard, FALSE, trip)
    return True


def _next_guard(trip: Trip, guard: Guard) -> tuple[Guard, Exit] | None:
    """One that comes straight after, where both do nothing on their way out but take the same exit."""
    staying, leaving = _arms(guard)
    second = next((each for each in trip.end.guards if staying and each.old is staying[0]), None)
    if second and len(leaving) == 1 and isinstance(leaving[0], Exit) and _arms(second)[1] == leaving:
        return second, leaving[0]
    return None


def _without_choice(term: Term, condition: Term) -> Term:
    """The term where the condition is false."""
    match term.atom:
        case Atom(Kind.SELECT, (test, then, otherwise)) if test in (condition, negate(condition)):
            return otherwise if test == condition else then
    return term


def _first_step(trip: Trip) -> bool:
    """A signed `step_by` skips ahead in every trip but the first. Carry the position after the skip."""
    flags = {each: values for each, values in trip.carried.items() if trip.is_fixed(values.next)}
    for position, values in trip.carried.items():
        for atom, factor in trip.step(position).parts if position not in flags else ():
            skip = scale(single(atom), factor)
            changing = {each for each in registers(skip) if each >= trip.first_register}
            if atom.kind is Kind.SELECT and changing and changing <= flags.keys():
                first = substituted(skip, {each: flag.first for each, flag in flags.items()}, trip.entry)
                later = substituted(skip, {each: flag.next for each, flag in flags.items()}, trip.entry)
                skipped = trip.fresh()
                trip.carried[skipped] = Carried(add(values.first, first), add(values.next, later))
                trip.start.insert(0, Assign(position, spell(subtract(symbol(skipped), skip))))
                return True
    return False


def _is_positive(term: Term) -> Term:
    return apply(Kind.LE, plus(scale(term, -1), 1))


def _arms(guard: Guard) -> tuple[Body, Body]:
    """Of the old branch: the one that stays, then the one that leaves."""
    arms = guard.old.then, guard.old.otherwise
    return arms if guard.stays_if else arms[::-1]


def _retest(guard: Guard, excess: Term, trip: Trip) -> None:
    """From now on the trip goes on if `excess <= 0`."""
    condition = compare(Kind.LE, excess, KnownBounds(trip.entry.always))
    head = guard.statement.head
    assert isinstance(head, If)
    guard.statement.head = replace(head, condition=spell(condition if guard.stays_if else negate(condition)))
