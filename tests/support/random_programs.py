"""Seeded random kernels that use every statement and operator, and a plain interpreter of one thread."""

import random
from itertools import count

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import (
    RANK,
    Binary,
    BitCount,
    Const,
    Count,
    Float,
    FloatOp,
    Op,
    Param,
    Select,
    Var,
    Wrap,
)
from cuq_lsp.kernel.program import Buffer, Launch, Scalar, Space
from tests.support import build
from tests.support.execution import executed

_CONSTANTS = (0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 12, 31, 32, 255, 256, -1, -4, 2**31, 2**32 - 1)
_OPERATORS = (*Op, Op.ADD, Op.ADD, Op.SUB, Op.MUL, Op.LT)
_REGISTERS = range(1, 6)
_PARAMS = (Scalar(8), Scalar(32, signed=True), Scalar(32))
_LOCAL = 1


class RandomPrograms:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.counters = count(len(_REGISTERS) + 1)
        self.readable = list(_REGISTERS)
        self.conditions = []

    def kernel(self):
        body = self.body(3, ())
        results = (build.store(build.word(0, index), Var(index)) for index in _REGISTERS[:3])
        return build.kernel(
            *body,
            *results,
            buffers=(build.GLOBAL, Buffer(Space.LOCAL)),
            params=_PARAMS,
            block=self.chance.choice((None, 1, 4, 64)),
            grid=self.chance.choice((None, None, 2)),
        )

    def launch(self, kernel):
        pinned = {condition.left: condition.right.value for condition in kernel.requires}
        block = pinned.get(build.BDIM) or self.chance.choice((1, 3, 32, 1024))
        grid = pinned.get(build.GDIM) or self.chance.choice((1, 5, (2**31 - 1) // block))
        arguments = (self.chance.choice((0, 1, 2, 3, 9, param.lowest, param.highest)) for param in _PARAMS)
        return Launch((grid, 1, 1), (block, 1, 1), tuple(arguments))

    def body(self, depth, labels):
        return tuple(
            each for _ in range(self.chance.randint(1, 4)) for each in self.statements(depth, labels)
        )

    def statements(self, depth, labels):
        pick = self.chance.choice
        target = pick(_REGISTERS)
        match self.chance.randrange(17 if depth else 10):
            case 0 | 1 | 2:
                value = self.expr(2)
                yield stmt.Assign(target, Wrap(pick((8, 32)), pick((False, True)), value))
            case 3:
                yield stmt.Assign(target, pick((self.leaf(), self.condition(), build.add(Var(target), 1))))
            case 4:
                yield stmt.Load(0, target, self.access())
            case 5 | 6:
                yield stmt.Store(0, self.access(), self.expr(3))
            case 7:
                yield pick(
                    (
                        stmt.Update(
                            0, target, build.word(0, self.leaf(), build.strong("relaxed")), self.expr(2)
                        ),
                        stmt.Meet(0, Const(3), stmt.Collective.BALLOT, target, self.expr(1)),
                        build.barrier(),
                        stmt.Havoc(0, target, 8),
                        build.fence("sc"),
                    )
                )
            case 8:
                likely = Binary(pick((Op.NE, Op.LE, Op.EITHER)), self.leaf(), self.expr(1))
                yield stmt.Assume(0, likely, pick(list(stmt.Because)))
            case 9:
                jump = stmt.Exit(pick(labels)) if labels and self.chance.random() < 0.8 else stmt.Return()
                yield build.when(self.condition(), *self.body(0, labels)[: pick((0, 0, 2))], jump)
            case 10 | 11 | 12:
                otherwise = self.body(depth - 1, labels) if pick((False, True)) else ()
                yield stmt.If(0, self.condition(), self.body(depth - 1, labels), otherwise)
            case 13:
                label = 1000 + pick(_REGISTERS[:2])
                yield stmt.Block(label, self.body(depth - 1, (*labels, label)))
            case 14:
                yield from self.iterator_loop(depth, labels)
            case _:
                yield from self.loop(depth, labels)

    def loop(self, depth, labels):
        pick, counter, label = self.chance.choice, Var(next(self.counters)), 2000 + depth
        start, test, step = pick(
            (
                (0, build.lt(counter, pick((0, 1, 3, build.mod(self.leaf(), 4)))), build.add(counter, 1)),
                (pick((4, build.BDIM)), build.lt(0, counter), build.div(counter, 4)),
                (build.mod(build.TID, 4), build.lt(counter, 7), Wrap(32, False, build.add(counter, 3))),
            )
        )
        self.readable.append(counter.index)
        trip = (*self.body(depth - 1, (*labels, label)), build.assign(counter, step))
        yield build.assign(counter, start)
        yield stmt.Block(label, (stmt.Loop(0, (stmt.If(0, test, trip, (stmt.Exit(label),)),)),))

    def iterator_loop(self, depth, labels):
        """Shaped like what an iterator compiles to, or very nearly. Each trip acts, so a trace ends."""
        pick, label = self.chance.choice, 3000 + depth
        at, state = Var(next(self.counters)), Var(next(self.counters))
        start, step = pick((Const(0), build.mod(build.TID, 4), Const(250))), pick((1, 3, 4, build.BDIM))
        end = pick((Param(0), Param(0), Const(255), build.mul(Param(0), 4)))
        length = Binary(Op.MAX, build.sub(end, start), Const(0))
        whole = build.div(length, step)
        trips = Select(build.eq(build.mod(length, step), 0), whole, Wrap(8, False, build.add(whole, 1)))
        is_last = pick((build.le, build.le, build.lt))(end, at)
        skipped = Wrap(8, False, build.add(at, Select(state, Const(0), build.expr(step))))
        first, tests, position, following = pick(
            (
                (0, [build.ne(at, end)], at, (build.add(at, step), state)),
                (
                    pick((trips, whole, 3)),
                    [build.lt(0, state)],
                    at,
                    (Wrap(8, False, build.add(at, step)), build.sub(state, 1)),
                ),
                (
                    0,
                    [build.eq(state, 0), build.le(at, pick((end, end, build.add(end, 1))))],
                    at,
                    (Select(is_last, at, build.add(at, 1)), Select(is_last, Const(1), state)),
                ),
                (1, [build.le(at, skipped), build.lt(skipped, end)], skipped, (build.add(skipped, 1), 0)),
            )
        )
        spare = Var(next(self.counters))
        update = build.assign(spare, following[0]), build.assign(state, following[1]), build.assign(at, spare)
        trip = (
            build.store(build.word(0, position), 0),
            *self.body(0, (*labels, label))[: pick((0, 2))],
            *update,
        )
        for test in reversed(tests):
            trip = (stmt.If(0, test, trip, (stmt.Exit(label),)),)
        yield from (
            build.assign(at, start),
            build.assign(state, first),
            stmt.Block(label, (stmt.Loop(0, trip),)),
        )
        if pick((False, True)):
            yield build.store(build.word(0, at), pick((0, state)))

    def access(self):
        if self.chance.random() < 0.1:  # parts of words, and several at once
            return stmt.Access(_LOCAL, Const(self.chance.randrange(6)), self.chance.choice((1, 2, 8)))
        if self.chance.random() < 0.3:
            return build.word(_LOCAL, self.chance.choice((0, 0, 1, build.mod(self.leaf(), 2))))
        return stmt.Access(0, self.expr(2), self.chance.choice((1, 4)))

    def condition(self):
        """Often one seen before, so that facts come into play."""
        if not self.conditions or self.chance.random() < 0.7:
            op = self.chance.choice((Op.LT, Op.LE, Op.EQ, Op.NE))
            self.conditions.append(Binary(op, self.expr(1), self.leaf()))
            return self.conditions[-1]
        return self.chance.choice(self.conditions)

    def leaf(self):
        pick = self.chance.choice
        index = pick((build.TID, build.BID, build.BDIM, build.GDIM, build.GID, RANK))
        register = Var(pick(self.readable))
        return pick(
            (
                Const(pick(_CONSTANTS)),
                Const(pick(_CONSTANTS)),
                register,
                register,
                Param(pick((0, 1, 2))),
                index,
            )
        )

    def expr(self, depth):
        pick = self.chance.choice
        kind = self.chance.randrange(14) if depth else 0
        if kind < 2:
            return self.leaf()
        left, right = self.expr(depth - 1), self.expr(pick((0, depth - 1)))
        if kind < 4:
            return Wrap(pick((1, 8, 32, 64)), pick((False, True)), left)
        if kind == 4:
            return Select(self.condition(), left, right)
        if kind == 5:
            return pick((Count(pick(list(BitCount)), left), Float(pick(list(FloatOp)), 32, left, right)))
        op = pick(_OPERATORS)
        return Binary(op, left, Wrap(4, pick((False, True)), right) if op in (Op.SHL, Op.SHR) else right)


class _Stopped(Exception):
    pass


class Trace:
    """What one thread shows to the others, when the values it receives depend only on `seed`."""

    def __init__(self, kernel, launch, thread, seed, most_actions=400):
        self.kernel, self.launch, self.thread, self.most_actions = kernel, launch, thread, most_actions
        self.chance, self.registers, self.private, self.actions = random.Random(seed), {}, {}, []
        try:
            for each in executed(kernel.body, self.value):
                self.step(each)
            self.actions.append("return")
        except _Stopped:
            pass

    def value(self, expr):
        return evaluate(expr, self.leaf)

    def leaf(self, leaf):
        if isinstance(leaf, Var):
            return self.registers.get(leaf.index, 0)
        return launch_value(leaf, self.launch, self.thread)

    def step(self, each):
        match each:
            case stmt.Assign(target, value):
                self.registers[target] = self.value(value)
            case stmt.Havoc(_, target):
                self.registers[target] = 200
            case stmt.Assume(_, condition):
                if not self.value(condition):
                    raise _Stopped
            case stmt.Loop():
                pass
            case stmt.Load() | stmt.Store() | stmt.Update():
                self.access(each)
            case stmt.Meet(_, mask, collective, target, offer, lane):
                self.act(collective, mask and self.value(mask), self.value(offer), self.value(lane))
                self.registers[target] = self.chance.choice((0, 1))
            case _:
                self.act(getattr(each, "strong", "unsupported"))

    def access(self, each):
        access = each.access
        offset, size = self.value(access.offset), 1 << 8 * access.width
        cells = [(access.buffer, offset + byte) for byte in range(access.width)]
        is_private = self.kernel.buffers[access.buffer].space is Space.LOCAL
        if not isinstance(each, stmt.Store):
            held = int.from_bytes(bytes(self.private.get(cell, 0) for cell in cells), "little")
            self.registers[each.target] = held if is_private else self.chance.choice((0, 1, 2, 7, size - 1))
        written = None if isinstance(each, stmt.Load) else self.value(each.value) % size
        if not is_private:
            self.act(type(each), access.buffer, offset, access.width, access.strong, written)
        elif written is not None:
            self.private.update(zip(cells, written.to_bytes(access.width, "little"), strict=True))

    def act(self, *action):
        self.actions.append(action)
        if len(self.actions) == self.most_actions:
            raise _Stopped
