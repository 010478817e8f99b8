"""Follows a body's control flow, visiting each block after all the paths that lead to it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from cuq_lsp.lower.errors import CannotLower, Unmodelled
from cuq_lsp.lower.interpreter.blocks import RETURN, Edge, lower_block, resolves_quietly
from cuq_lsp.lower.interpreter.borrows import Borrows
from cuq_lsp.lower.interpreter.joins import LoopHead, join, needed_slots
from cuq_lsp.lower.interpreter.machine import Frame, Machine, Outcome, Position
from cuq_lsp.lower.interpreter.places import Places
from cuq_lsp.lower.interpreter.unwritten import note_unwritten_locals
from cuq_lsp.lower.output.graph import Node, OpenPath
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.values.model import BOOL, TAG, Int, Pointer, Record, Value
from cuq_lsp.mir.flow import Region, flow_of
from cuq_lsp.mir.syntax import Place
from cuq_lsp.rust import Dialect

MAX_CALL_DEPTH = 40
MAX_RECURSION = 8
MAX_STEPS = 200_000  # blocks lowered for one kernel, counting each time that a loop is tried
MAX_CONSTANT_STEPS = 50_000  # blocks run for all its constants
_MOST_KEPT_APART = 6

_Pending = dict[int, list[OpenPath]]


def enter(machine: Machine, instance: Instance, arguments: Sequence[Value]) -> list[Outcome]:
    """Lowers a call of a printed body in place."""
    caller, body = machine.position, instance.body
    if sum(frame.instance == instance for frame in machine.frames) >= MAX_RECURSION:
        raise Unmodelled(f"the recursion in `{body.name.rpartition('::')[2]}`")
    if len(machine.frames) >= MAX_CALL_DEPTH:
        raise Unmodelled(f"calls nested more than {MAX_CALL_DEPTH} deep")
    number = machine.number((caller.frame.number, caller.block, instance))
    machine.frames.append(Frame(number, instance, caller if machine.frames else None))
    if machine.program.compiled.backend.dialect is Dialect.STOCK and not machine.evaluating_constant:
        machine.frame.borrows = Borrows(body, machine.frame.type_of, machine.types)
    try:
        note_unwritten_locals(machine)
        places = Places(machine)
        for local, argument in enumerate(arguments, 1):
            places.write(Place(local), argument)
        walker = _Walker(machine)
        returns = walker.constant() if machine.evaluating_constant else walker.function()
        machine.frame.live = 1
        return [outcome for point in returns for outcome in machine.attempt(point, partial(_result, machine))]
    finally:
        machine.frames.pop()
        machine.out.position = caller


def _result(machine: Machine) -> list[Outcome]:
    value = Places(machine).read(Place(0))
    return [(machine.out.point, value)]


class _Walker:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._out = machine.out
        self._frame = machine.frame
        self._flow = flow_of(machine.frame.instance.body)

    def function(self) -> list[OpenPath]:
        pending: _Pending = defaultdict(list, {0: [self._out.point]})
        self._region(self._flow.region, pending)
        return pending[RETURN]

    def constant(self) -> list[OpenPath]:
        """Runs the blocks one after another, since every branch is decided."""
        number, point = 0, self._out.point
        while number != RETURN:
            self._machine.constant_steps += 1
            edges = self._lower(number, point)
            if len(edges) != 1 or self._machine.constant_steps > MAX_CONSTANT_STEPS:
                raise Unmodelled("a constant that Cuq cannot evaluate")
            number, point = edges[0]
        return [point]

    def _region(self, region: Region, pending: _Pending) -> None:
        for step in region.steps:
            number = step.header if isinstance(step, Region) else step
            points = pending.pop(number, None)
            if points and isinstance(step, Region):
                self._loop(step, points, pending)
            elif points:
                for group in self._groups(number, points):
                    for target, point in self._lower(number, self._join(number, group)):
                        pending[target].append(point)

    def _lower(self, number: int, point: OpenPath) -> list[Edge]:
        retry = self._machine.retry
        retry.steps += 1
        if retry.steps % 64 == 0:
            self._machine.program.libraries.budget.check()
            if retry.steps > MAX_STEPS:
                raise CannotLower(f"it has more than {MAX_STEPS:,} blocks of MIR once its calls are inlined")
        self._frame.live = self._flow.live[number] | self._frame.instance.body.block(number).usage[1]
        edges = self._machine.attempt(point, partial(lower_block, self._machine, number))
        if self._frame.borrows:
            self._frame.borrows.note(number, lambda local: point.slots.get((self._frame.number, local)))
        return edges

    def _join(self, number: int, points: list[OpenPath]) -> OpenPath:
        self._frame.live = self._flow.live[number]
        return join(self._machine, points)

    def _groups(self, number: int, points: list[OpenPath]) -> list[list[OpenPath]]:
        """Paths that hold different variants stay apart until the `match` that tells them apart.

        That turns `for` loops and `?` back into plain branches. It stops at the first block that
        touches memory or synchronises, so no such statement is ever lowered twice.
        """
        if len(points) == 1:
            return [points]
        groups: dict[Hashable, list[OpenPath]] = defaultdict(list)
        live = self._frame.live = self._flow.live[number]
        for point in points:
            known = (
                (slot, *_known_choices(value))
                for slot, value in point.slots.items()
                if slot[0] == self._frame.number and live >> slot[1] & 1
            )
            groups[frozenset(each for each in known if len(each) > 1)].append(point)
        if 1 < len(groups) <= _MOST_KEPT_APART and resolves_quietly(self._machine, number, points):
            return list(groups.values())
        return [points]

    def _loop(self, region: Region, points: list[OpenPath], pending: _Pending) -> None:
        machine, header = self._machine, region.header
        entry = self._join(header, points)
        self._out.position = Position(self._frame, header, self._frame.instance.body.block(header).last)
        node_site = self._out.site("loop")
        varying = machine.varying.setdefault((self._frame.number, header), {})
        head, mark = LoopHead(needed_slots(machine, entry.slots), varying), self._out.mark()
        while True:
            node, slots = Node(loop_site=node_site), head.instantiate(self._out)
            inside: _Pending = defaultdict(
                list, {header: [OpenPath(node, slots.copy(), entry.ranges.copy())]}
            )
            self._region(region, inside)
            repeats = inside.pop(header, [])
            again = self._join(header, repeats) if repeats else None
            if again is None or head.covers(slots, needed_slots(machine, again.slots)):
                break
            self._out.rewind(mark)
        for point in filter(None, (entry, again)):
            head.assign(self._out, point)
            point.node.end = node
        for target, leaving in inside.items():
            pending[target] += leaving


def _known_choices(value: Value, depth: int = 3) -> Iterator[Hashable]:
    if isinstance(value, Int):
        if value.kind == BOOL and value.known is not None:
            yield value.known
    elif isinstance(value, Record) and not isinstance(value, Pointer) and len(value.parts) <= 4 and depth:
        for key, part in value.parts.items():
            if key == TAG and isinstance(part, Int) and part.known is not None:
                yield part.known
            else:
                yield from ((key, choice) for choice in _known_choices(part, depth - 1))
