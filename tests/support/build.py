"""Shorthand for writing kernels directly in the kernel language."""

from dataclasses import fields, replace
from functools import reduce
from itertools import count

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Binary, Const, Geometry, Op, Special, Var
from cuq_lsp.kernel.program import Buffer, Kernel, Scalar, Space

TID = Special(Geometry.THREAD_IDX, 0)
BID = Special(Geometry.BLOCK_IDX, 0)
BDIM = Special(Geometry.BLOCK_DIM, 0)
GDIM = Special(Geometry.GRID_DIM, 0)
GLOBAL, SHARED = Buffer(Space.GLOBAL), Buffer(Space.SHARED)
U32 = Scalar(32)

_labels = count(1)


def expr(value):
    return Const(value) if isinstance(value, int) else value


def _operator(op):
    return lambda *operands: reduce(lambda a, b: Binary(op, a, b), map(expr, operands))


add, sub, mul, div, mod = map(_operator, (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD))
eq, ne, lt, le, both, xor = map(_operator, (Op.EQ, Op.NE, Op.LT, Op.LE, Op.BOTH, Op.XOR))
GID = add(mul(BID, BDIM), TID)


def strong(order, scope="gpu"):
    return stmt.Strong(stmt.Order(order), stmt.Scope[scope.upper()])


def word(buffer, index, qualifiers=None):
    return stmt.Access(buffer, mul(index, 4), 4, qualifiers)


def assign(target: Var, value):
    return stmt.Assign(target.index, expr(value))


def load(target: Var, access):
    return stmt.Load(0, target.index, access)


def store(access, value):
    return stmt.Store(0, access, expr(value))


def update(target: Var, access, value):
    return stmt.Update(0, target.index, access, expr(value))


def fence(order, scope="gpu"):
    return stmt.Fence(0, strong(order, scope))


def barrier(mask=None):
    return stmt.Meet(0, None if mask is None else expr(mask))


def when(condition, *then, otherwise=()):
    return stmt.If(0, condition, then, tuple(otherwise))


def loop_while(condition, *body, first=()):
    """Runs `first`, tests the condition, runs the body, and goes round again."""
    label = next(_labels)
    return stmt.Block(label, (stmt.Loop(0, (*first, when(condition, *body, otherwise=[stmt.Exit(label)]))),))


def kernel(*body, buffers=(GLOBAL,), params=(), block=None, grid=None, requires=(), initially=()):
    """A 1-D kernel whose sites are numbered from 1 in the order of the text."""
    sizes = [
        eq(Special(geometry, axis), size)
        for geometry, x in ((Geometry.BLOCK_DIM, block), (Geometry.GRID_DIM, grid))
        for axis, size in enumerate((x, 1, 1))
        if size is not None
    ]
    return Kernel(
        tuple(params), tuple(buffers), _numbered(body, count(1)), (*sizes, *requires), tuple(initially)
    )


def _numbered(body, sites):
    def number(statement):
        names = [field.name for field in fields(statement)]
        changes = {"site": next(sites)} if "site" in names else {}
        for name in ("then", "otherwise", "body"):
            if name in names:
                changes[name] = _numbered(getattr(statement, name), sites)
        return replace(statement, **changes)

    return tuple(map(number, body))
