"""Where paths meet: after a branch, and at the head of a loop."""

from collections.abc import Sequence
from functools import partial

from cuq_lsp.kernel.expr import Const, Expr, Var
from cuq_lsp.kernel.stmt import Assign
from cuq_lsp.kernel.walk import variables
from cuq_lsp.lower.errors import Stopped
from cuq_lsp.lower.interpreter.machine import Machine, Outcome
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.output.graph import Node, OpenPath
from cuq_lsp.lower.values.merging import Route, as_pointer, covering, hull, map_numbers, merge
from cuq_lsp.lower.values.model import (
    METADATA,
    UNDEFINED,
    WIDE,
    Int,
    Pointer,
    Private,
    Record,
    Slot,
    Value,
    absent_target,
)
from cuq_lsp.lower.values.path_ranges import PathRanges

Slots = dict[Slot, Value]
_VARIES = Var(0)  # no register has this number
_RESULT = (-1, 0)


def join(machine: Machine, points: Sequence[OpenPath]) -> OpenPath:
    """A number on which the paths differ gets a new register, which each of them assigns."""
    if len(points) == 1:
        return points[0]
    registers: dict[tuple[Expr | None, ...], int] = {}

    def combine(numbers: Sequence[Int | None]) -> Int:
        if agreed := hull(numbers):
            return agreed
        # Equal choices share a register, so that a branch on one decides the others.
        choices = tuple(number.expr if number else None for number in numbers)
        if choices not in registers:
            registers[choices] = machine.out.register()
            for point, expr in zip(points, choices, strict=True):
                point.node.code += [] if expr is None else [Assign(registers[choices], expr)]
        return covering(numbers, Var(registers[choices]))

    needed = dict.fromkeys(slot for point in points for slot in needed_slots(machine, point.slots))
    slots = {slot: merge([point.slots.get(slot) for point in points], combine) for slot in needed}
    node = Node()
    for point in points:
        point.node.end = node
    matched = points[0].matched if all(point.matched == points[0].matched for point in points) else ()
    return OpenPath(node, slots, PathRanges.common([point.ranges for point in points]), matched)


def join_outcomes(machine: Machine, outcomes: Sequence[Outcome]) -> Value:
    """Goes on from all the ways in which a call returns."""
    if not outcomes:
        raise Stopped
    for point, value in outcomes:
        point.slots[_RESULT] = value
    machine.out.point = join(machine, [point for point, _ in outcomes])
    return machine.out.point.slots.pop(_RESULT)


def needed_slots(machine: Machine, slots: Slots) -> Slots:
    """The live locals, and those that they point to."""
    live = {frame.number: frame.live for frame in machine.frames} | {_RESULT[0]: 1}
    needed = {slot: value for slot, value in slots.items() if live.get(slot[0], 0) >> slot[1] & 1}
    pending = [value for value in (*needed.values(), *machine.kept) if isinstance(value, Record)]
    while pending:
        value = pending.pop()
        if not isinstance(value, Pointer):
            pending += [part for part in value.parts.values() if isinstance(part, Record)]
            continue
        for base in value.parts:
            if isinstance(base, Private) and base.slot not in needed and base.slot in slots:
                needed[base.slot] = found = slots[base.slot]
                pending += [found] if isinstance(found, Record) else []
    return needed


class LoopHead:
    """The locals on entry to each round of a loop.

    It starts by hoping that nothing changes, and the body is lowered again until that holds of all
    numbers that have not been given a register. `varying` keeps those between visits, so that nested
    loops do not multiply the work.
    """

    def __init__(self, entry: Slots, varying: dict[tuple[Slot, Route], Int]) -> None:
        self._varying = varying
        self._registers: dict[tuple[Slot, Route], int] = {}
        self._shape = {slot: self._recall(slot, value) for slot, value in entry.items()} if varying else entry

    def instantiate(self, out: Emitter) -> Slots:
        self._registers = {}

        def fill(slot: Slot, route: Route, number: Int) -> Int:
            if number.expr is not _VARIES:
                return number
            self._varying[slot, route] = number
            target = self._registers[slot, route] = out.register()
            return covering([number], Var(target))

        return {slot: map_numbers(value, partial(fill, slot)) for slot, value in self._shape.items()}

    def covers(self, header: Slots, again: Slots) -> bool:
        """Whether the locals at the end of a round fit what was hoped. If not, hopes for less."""
        changed = {slot: value for slot, value in again.items() if value is not header.get(slot)}
        wider = {slot: merge([self._shape.get(slot), value], _widen) for slot, value in changed.items()}
        if all(_same(self._shape.get(slot, UNDEFINED), value) for slot, value in wider.items()):
            return True
        self._shape = self._shape | wider
        return False

    def assign(self, out: Emitter, point: OpenPath) -> None:
        """Gives the registers the values that a path brings, all at once."""
        moves: dict[int, Expr] = {}
        for (slot, route), target in self._registers.items():
            number = _number_at(point.slots.get(slot, UNDEFINED), route)
            if number is not None and number != Var(target):
                moves[target] = number
        reads = {target: variables(expr) - {target} for target, expr in moves.items()}
        saved = []
        while moves:
            still_read = set().union(*(reads[target] for target in moves))
            free = [target for target in moves if target not in still_read]
            for target in free:
                point.node.code.append(Assign(target, moves.pop(target)))
            if not free:
                target, spare = next(iter(moves)), out.register()
                point.node.code.append(Assign(spare, moves.pop(target)))
                saved.append(Assign(target, Var(spare)))
        point.node.code += saved

    def _recall(self, slot: Slot, value: Value) -> Value:
        def recalled(route: Route, number: Int) -> Int:
            earlier = self._varying.get((slot, route))
            return number if earlier is None else _widen([earlier, number])

        return map_numbers(value, recalled)


def _widen(pair: Sequence[Int | None]) -> Int:
    old, new = pair
    if old is None or new is None:
        only = old or new
        assert only
        if old or isinstance(only.expr, Const):
            return only
        old = new = covering([only], _VARIES)
    if old.expr == new.expr and old.expr is not _VARIES:
        return old
    kind = new.kind if old.kind is WIDE else old.kind
    low = old.low if new.low >= old.low else 0 if new.low >= 0 else kind.lowest
    high = old.high if new.high <= old.high else kind.highest
    return Int(_VARIES, kind, low, high)


def _same(old: Value, new: Value) -> bool:
    if isinstance(old, Int) and isinstance(new, Int):
        return (old.expr, old.low, old.high) == (new.expr, new.low, new.high)
    if isinstance(old, Record) and isinstance(new, Record) and old is not new:
        if isinstance(old, Pointer) and old.note is not new.note:
            return False
        return old.parts.keys() == new.parts.keys() and all(
            _same(old.parts[k], new.parts[k]) for k in old.parts
        )
    return old == new


def _number_at(value: Value, route: Route) -> Expr | None:
    """None where the path has left the number uninitialised."""
    for depth, key in enumerate(route):
        if isinstance(value, Int):  # a plain number where others have a pointer
            value = as_pointer(value) or value
        if isinstance(value, Pointer) and key not in value.parts and key != METADATA:
            return _number_at(absent_target(), route[depth + 1 :])
        value = value.parts.get(key, UNDEFINED) if isinstance(value, Record) else UNDEFINED
    return value.expr if isinstance(value, Int) else None
