"""Runs whole launches in random schedules, and finds races by vector clocks. It is not the search's.

It errs towards order: every atomic acquires and releases at full scope, and all fences are in one order.
So what it calls a race is one under the PTX model.
"""

import operator
from collections import defaultdict
from functools import reduce
from itertools import product
from math import gcd, prod

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.evaluate import OPERATORS, evaluate, launch_value, wrap
from cuq_lsp.kernel.expr import Binary, Const, Op, Param, Special, Var, Wrap
from cuq_lsp.kernel.program import WARP_SIZE, Space, Thread
from tests.mutation.clocks import Agent, joined
from tests.mutation.operations import Misused, Operations

_LARGEST_OFFSET, _WIDEST_SHIFT = 2**31, 256
_ACCESSES = (stmt.Load, stmt.Store, stmt.Update)
_FOLDS = {
    "sum": operator.add,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class _Raced(Exception):
    pass


class _Stopped(Exception):
    pass


class _Thread(Agent):
    def __init__(self, name):
        super().__init__()
        self.name, self.returned = name, False
        self.code = self.arrival = self.received = None


class Interpreter:
    """`data` gives the number that an element of a global buffer starts with, by buffer and index."""

    def __init__(self, kernel, launch, data, chance, started=None):
        """`started` are the blocks that run, if not all do."""
        self.kernel, self.launch, self.data, self.chance = kernel, launch, data, chance
        self.steps = self.most_steps = 0
        self.code, self.bytes = _flattened(kernel.body), {}
        self.units, self.written = defaultdict(int), set()  # a buffer's cells are as wide as they can be
        for each, _, _ in self.code:
            if isinstance(each, _ACCESSES):
                self.units[each.access.buffer] = gcd(self.units[each.access.buffer], each.access.width)
                self.written.update(() if isinstance(each, stmt.Load) else [each.access.buffer])
        self.reads, self.writes = defaultdict(dict), defaultdict(dict)  # by cell, then thread and footprint
        self.offers = defaultdict(dict)  # what is known to whoever next makes an atomic access there
        self.blocks, self.returns = defaultdict(list), defaultdict(int)
        self.ready = []
        self.operations = Operations(kernel, launch, self.ready)
        for name in product(started or range(prod(launch.grid)), range(prod(launch.block))):
            thread = _Thread(Thread(*name))
            thread.code = self.run(thread)
            self.blocks[name[0]].append(thread)

    def races(self, most_steps):
        ready = self.ready
        ready += (thread for block in self.blocks.values() for thread in block)
        self.most_steps, waiting = most_steps, defaultdict(list)
        try:
            while ready and self.steps < most_steps:
                thread = ready.pop(self.chance.randrange(len(ready)))
                thread.arrival = next(thread.code, "ended")
                if thread.arrival in (None, "parked"):
                    ready += [thread] * (thread.arrival is None)
                    continue
                if thread.arrival != "ended":
                    waiting[thread.name.block, thread.arrival[0]].append(thread)
                own = thread.name.block, thread.arrival[0]
                for key in [own] if own in waiting else [key for key in waiting if key[0] == own[0]]:
                    if len(waiting[key]) == self.awaited(*key):
                        ready += _meet(waiting.pop(key))
        except _Raced:
            return True
        return False

    def awaited(self, block, group):
        _, warp, mask = group
        if mask is None:
            return len(self.blocks[block]) - self.returns[block]
        lanes = enumerate(self.blocks[block][warp * WARP_SIZE : (warp + 1) * WARP_SIZE])
        return sum(mask >> lane & 1 for lane, thread in lanes if not thread.returned)

    def run(self, thread):
        """Yields None where another thread may have a turn, and its arrival at each meeting."""
        registers, at = _Registers(self.launch, thread.name), 0
        try:
            while at < len(self.code):
                each, values, following = self.code[at]
                self.steps += 1
                at += 1
                if self.steps > self.most_steps:
                    return
                if each is None:
                    at = at if values[0](registers) else following
                elif isinstance(each, stmt.Assign):
                    registers[each.target] = values[0](registers)
                elif isinstance(each, _ACCESSES):
                    if each.access.strong:
                        yield None
                    self.access(thread, each, registers, *values)
                elif isinstance(each, stmt.Meet):
                    mask, offer, lane = (value and value(registers) for value in values)
                    group = each.site, None, None
                    if mask is not None:
                        group = each.collective, thread.name.rank // WARP_SIZE, mask
                        if not mask >> thread.name.rank % WARP_SIZE & 1:
                            return
                    yield group, each, offer, lane
                    registers[each.target] = thread.received
                elif isinstance(each, stmt.Operate):
                    yield None
                    yield from self.operations.run(
                        thread, each.operation, [value(registers) for value in values]
                    )
                elif isinstance(each, stmt.Fence):
                    self.synchronise(thread, "fences")
                elif isinstance(each, stmt.Havoc):
                    registers[each.target] = 0
                elif not (isinstance(each, stmt.Assume) and values[0](registers)):
                    return
        except (_Stopped, Misused):
            return
        self.operations.leave(thread)
        thread.returned = True
        self.returns[thread.name.block] += 1

    def synchronise(self, thread, place):
        thread.acquire(self.offers[place])
        self.offers[place] = thread.released()

    def access(self, thread, each, registers, address, value):
        buffer, offset, width = each.access.buffer, address(registers), each.access.width
        space, unit = self.kernel.buffers[buffer].space, self.units[buffer]
        if not 0 <= offset < _LARGEST_OFFSET or offset % unit:
            raise _Stopped
        owner = None if space is Space.GLOBAL else thread.name.block if space is Space.SHARED else thread
        cells = [(buffer, owner, at) for at in range(offset, offset + width, unit)]
        footprint = (offset, width) if each.access.strong else None
        agent = self.operations.agent(thread, each.access.queue)
        if footprint:
            agent.acquire(self.offers[cells[0]])
        for cell in cells if buffer in self.written and space is not Space.LOCAL else ():
            self.check(agent, cell, footprint, writes=value is not None)
        if not isinstance(each, stmt.Store):
            for cell in cells:
                if cell not in self.bytes:
                    self.bytes[cell] = bytes(
                        self.initial(*cell[:2], cell[2] + at, width) for at in range(unit)
                    )
            registers[each.target] = int.from_bytes(b"".join(map(self.bytes.get, cells)), "little")
        if value is not None:
            written = wrap(8 * width, False, value(registers)).to_bytes(width, "little")
            for at, cell in enumerate(cells):
                self.bytes[cell] = written[at * unit : (at + 1) * unit]
            if footprint:
                self.synchronise(agent, cells[0])

    def check(self, thread, cell, footprint, writes):
        for earlier in (self.writes[cell], self.reads[cell]) if writes else (self.writes[cell],):
            for (other, its_footprint), time in earlier.items():
                are_atomic = footprint is not None and footprint == its_footprint
                if other is not thread and not are_atomic and thread.knows.get(other, 0) < time:
                    raise _Raced
        if writes and not footprint:
            self.writes[cell], self.reads[cell] = {}, {}
        (self.writes if writes else self.reads)[cell][thread, footprint] = thread.time

    def initial(self, buffer, owner, offset, width):
        for stated in reversed(self.kernel.initially):
            if stated.buffer == buffer and (
                stated.offset is None or 0 <= offset - stated.offset < stated.width
            ):
                return stated.byte_at(offset)
        return self.data(buffer, offset // width) >> 8 * (offset % width) & 255 if owner is None else 0


class _Registers(dict):
    """Also holds the arguments and indices, by their `repr`."""

    def __init__(self, launch, name):
        self.launch, self.name = launch, name

    def __missing__(self, key):
        return 0


def _flattened(body):
    """Each statement with its compiled operands. None is a jump, which is taken unless its operand holds."""
    code, never = [], [lambda _: 0]

    def jump(unless=never):
        code.append([None, unless, None])
        return code[-1]

    def lay(body, exits):
        for each in body:
            match each:
                case stmt.If(_, condition, then, otherwise):
                    past = jump([_compiled(condition)])
                    lay(then, exits)
                    if otherwise:
                        past[2] = len(code) + 1
                        past = jump()
                        lay(otherwise, exits)
                    past[2] = len(code)
                case stmt.Loop(_, trip):
                    start = len(code)
                    lay(trip, exits)
                    jump()[2] = start
                case stmt.Block(label, inner):
                    leave(inner, exits, label)
                case stmt.Exit(label) if label in exits:
                    exits[label].append(jump())
                case stmt.Exit() | stmt.Return():
                    exits[None].append(jump())
                case _:
                    code.append([each, [part and _compiled(part) for part in _operands(each)], None])

    def leave(body, exits, label):
        lay(body, exits := {**exits, label: []})
        for each in exits[label]:
            each[2] = len(code)

    leave(body, {}, None)
    return code


def _operands(each):
    if isinstance(each, _ACCESSES):
        return each.access.offset, getattr(each, "value", None)
    if isinstance(each, stmt.Operate):
        return each.operands
    if isinstance(each, stmt.Meet):
        return each.mask, each.offer, each.lane
    return [getattr(each, "condition", None) or getattr(each, "value", None)]


def _compiled(expr):
    match expr:
        case Const(number):
            return lambda _: number
        case Var(index):
            return operator.itemgetter(index)
        case Param() | Special():
            key = repr(expr)
            return lambda at: (
                at[key] if key in at else at.setdefault(key, launch_value(expr, at.launch, at.name))
            )
        case Binary(op, left, right):
            apply, first, second = (
                _shift_left if op is Op.SHL else OPERATORS[op],
                _compiled(left),
                _compiled(right),
            )
            return lambda at: apply(first(at), second(at))
        case Wrap(bits, signed, operand):
            inner = _compiled(operand)
            return lambda at: wrap(bits, signed, inner(at))
    return lambda at: evaluate(
        expr, lambda leaf: at[leaf.index] if isinstance(leaf, Var) else launch_value(leaf, at.launch, at.name)
    )


def _shift_left(value, distance):
    if distance > _WIDEST_SHIFT:
        raise _Stopped
    return OPERATORS[Op.SHL](value, distance)


def _meet(members):
    meeting = members[0].arrival[1]
    offers = [(member.name.rank % WARP_SIZE, member.arrival[2]) for member in members]
    for member in members:
        member.received = _received(meeting.collective.value, *member.arrival[2:], offers)
    if meeting.mask is None or meeting.collective is stmt.Collective.SYNC:
        knows = joined(member.knows for member in members) | {member: member.time for member in members}
        for member in members:
            member.knows, member.time = knows, member.time + 1
    return members


def _received(collective, own, source, offers):
    if collective in _FOLDS:
        return reduce(_FOLDS[collective], (offer for _, offer in offers))
    if collective == "shuffle":
        return dict(offers).get(source, 0)
    if collective == "sync":
        return 0
    return sum({1 << lane for lane, offer in offers if (offer == own if collective == "match" else offer)})
