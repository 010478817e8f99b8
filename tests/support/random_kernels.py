"""Random small kernels that are about as likely to race as not."""

from dataclasses import replace

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const, Param, Select, Var
from cuq_lsp.kernel.program import Initially
from tests.support.build import (
    BDIM,
    BID,
    GDIM,
    GID,
    GLOBAL,
    SHARED,
    TID,
    U32,
    add,
    assign,
    barrier,
    both,
    div,
    eq,
    fence,
    kernel,
    le,
    load,
    loop_while,
    lt,
    mod,
    mul,
    ne,
    store,
    strong,
    sub,
    update,
    when,
    word,
    xor,
)

_VALUE, _SEEN, _COUNTER = Var(1), Var(2), Var(3)
_OUT, _TILE = 0, 1
_DATA, _FLAGS = 0, 1
_N = Param(0)
_ORDERS = {"store": ("release",), "load": ("acquire",), "wait": ("acquire",)}


def everyday_kernel(chance):
    """Indexing, guards, loops and barriers, over one global and one shared buffer and one argument."""
    body = _statements(chance, depth=2, in_loop=False)
    return kernel(*body, buffers=(GLOBAL, SHARED), params=[U32], block=chance.choice((None, None, 4)))


def _statements(chance, depth, in_loop):
    return [each for _ in range(chance.randint(1, 4)) for each in _statement(chance, depth, in_loop)]


def _statement(chance, depth, in_loop):
    kind = chance.choice(("access",) * 5 + ("barrier",) * 3 + (("guard", "guard", "loop") if depth else ()))
    if kind == "access":
        return [_access(chance, in_loop)]
    if kind == "barrier":
        return [barrier(0xFFFFFFFF) if chance.random() < 0.15 else barrier()]
    if kind == "guard" or in_loop:
        guards = (eq(TID, 0), lt(GID, _N), lt(TID, 2), eq(BID, 0), eq(mod(TID, 2), 0), le(2, _N), eq(GID, 1))
        inner = [stmt.Return()] if chance.random() < 0.15 else _statements(chance, depth - 1, in_loop)
        return [when(chance.choice(guards), *inner)]
    start, test, step = chance.choice(
        (
            (0, lt(_COUNTER, _N), add(_COUNTER, 1)),
            (GID, lt(_COUNTER, _N), add(_COUNTER, mul(BDIM, GDIM))),
            (TID, lt(_COUNTER, _N), add(_COUNTER, BDIM)),
            (div(BDIM, 2), lt(0, _COUNTER), div(_COUNTER, 2)),
            (1, lt(_COUNTER, BDIM), mul(_COUNTER, 2)),
        )
    )
    inner = _statements(chance, depth - 1, in_loop=True)
    return [assign(_COUNTER, start), loop_while(test, *inner, assign(_COUNTER, step))]


def _access(chance, in_loop):
    buffer = chance.choice((_OUT, _TILE))
    own = GID if buffer == _OUT else TID
    others = [
        0,
        add(own, 1),
        xor(own, 1),
        mul(own, 2),
        div(own, 2),
        add(own, _N),
        BID,
        sub(sub(BDIM, 1), TID),
    ]
    others += [_COUNTER, add(own, _COUNTER)] * 2 if in_loop else []
    access = word(buffer, own if chance.random() < 0.6 else chance.choice(others))
    kind = chance.choice(("load",) * 4 + ("store",) * 4 + ("byte", "atomic"))
    if kind == "byte":
        return store(replace(access, offset=add(access.offset, chance.choice((1, 3, 5))), width=1), 1)
    if kind == "atomic":
        # Few threads take part, or there would be too many orders to run them all.
        atomic = replace(access, strong=strong("relaxed", _scope(chance)))
        return when(both(lt(TID, 2), lt(_COUNTER, 2)), update(_VALUE, atomic, add(_VALUE, 1)))
    return load(_VALUE, access) if kind == "load" else store(access, add(_VALUE, TID))


def protocol_kernel(chance):
    """Two or three threads with a part each. Two touch plain data, among atomics and fences."""
    grid, block = chance.choice(((2, 1), (2, 1), (1, 2), (3, 1), (2, 2)))
    parts = min(grid * block, 3)
    writer, reader = chance.sample(range(parts), 2)
    plain = {writer: [store(word(_DATA, 0), 1)], reader: [load(_VALUE, word(_DATA, 0))]}
    # Threads that each raise their own flag and look at another's are where stale reads matter.
    crossed = chance.random() < 0.3
    body = []
    for part in range(parts):
        operations = [_operation(chance) for _ in range(3 if parts == 2 else 2)]
        if crossed:
            look = chance.choice(("load", "wait"))
            operations[:2] = [("store", part, 1), (look, (part + 1) % parts, 0)]
        body.append(when(eq(GID, part), *_part(chance, operations, plain.get(part, []))))
    return kernel(
        *body, buffers=(GLOBAL, GLOBAL), block=block, grid=grid, initially=[Initially(_FLAGS, None, 4, 0)]
    )


def _operation(chance):
    """Its kind, its flag, and the value that it stores or hopes for."""
    kind = chance.choice(("store", "store", "load", "load", "add", "swap", "wait", "lock"))
    return kind, int(chance.random() < 0.35), chance.choice((0, 1, 1, 2))


def _part(chance, operations, plain):
    if not operations:
        return plain
    kind, index, value = operations[0]
    now, later = (plain, []) if chance.random() < 0.12 else ([], plain)
    if chance.random() < 0.3:
        now = [*now, fence(chance.choice(("sc", "acq_rel")), _scope(chance))]
    rest = _part(chance, operations[1:], later)
    order = chance.choice(("relaxed", *_ORDERS.get(kind, ("acq_rel", "release", "acquire")) * 2))
    flag = word(_FLAGS, index, strong(order, _scope(chance)))
    if kind == "store":
        return [*now, store(flag, value), *rest]
    if kind == "wait":
        return [*now, loop_while(ne(_SEEN, value), first=[load(_SEEN, flag)]), *rest]
    if kind == "lock":
        take = update(_SEEN, flag, Select(eq(_SEEN, 0), Const(1), _SEEN))
        return [*now, loop_while(ne(_SEEN, 0), first=[take]), *rest]
    read = load(_SEEN, flag) if kind == "load" else update(_SEEN, flag, add(_SEEN, 1) if kind == "add" else 1)
    return [*now, read, when(eq(_SEEN, value), *rest)]


def _scope(chance):
    return "cta" if chance.random() < 0.06 else "gpu"
