"""Small kernels, each in a correct form and a broken one that differs from it in one place."""

from cuq_lsp.kernel.expr import Binary, Const, Op, Param, Var
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Access, Collective, Meet, Return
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
    div,
    eq,
    kernel,
    le,
    load,
    loop_while,
    lt,
    mod,
    mul,
    store,
    strong,
    sub,
    update,
    when,
    word,
    xor,
)

N = Param(0)
X, I, J, K = map(Var, range(1, 5))  # noqa: E741
WARP = 0xFFFFFFFF
CELL = Access(0, Const(0), 4)


def unless(broken, *statements):
    return () if broken else statements


def own_element(broken):
    return kernel(when(lt(GID, N), store(word(0, TID if broken else GID), 1)), params=[U32])


def grid_stride(broken):
    stride = BDIM if broken else mul(BDIM, GDIM)
    body = load(X, word(0, I)), store(word(0, I), X), assign(I, add(I, stride))
    return kernel(assign(I, GID), loop_while(lt(I, N), *body), params=[U32])


def byte_of_own_word(broken):
    return kernel(store(word(0, GID), 0), store(Access(0, add(mul(GID, 4), 4 if broken else 3), 1), 0))


def own_stretch(broken):
    stores = (store(word(0, add(mul(BID, 512), mul(TID, 8), k)), 0) for k in range(9 if broken else 8))
    return kernel(*stores, block=64)


def stretch_of_the_next_block(broken):
    stores = (store(word(0, add(mul(BID, 7 if broken else 8), k)), 0) for k in range(8))
    return kernel(*stores, block=1)


def halving(broken):
    level = when(lt(TID, I), load(X, word(0, add(TID, I))), store(word(0, TID), X))
    tree = loop_while(lt(0, I), level, *unless(broken, barrier()), assign(I, div(I, 2)))
    return kernel(store(word(0, TID), 1), barrier(), assign(I, div(BDIM, 2)), tree, buffers=[SHARED])


def interleaved(broken):
    level = when(eq(mod(TID, mul(2, I)), 0), load(X, word(0, add(TID, I))), store(word(0, TID), X))
    tree = loop_while(lt(I, BDIM), level, *unless(broken, barrier()), assign(I, mul(I, 2)))
    return kernel(assign(I, 1), tree, buffers=[SHARED])


def tiles(broken):
    trip = store(word(0, TID), I), barrier(), load(X, word(0, 0)), *unless(broken, barrier())
    return kernel(loop_while(lt(I, N), *trip, assign(I, add(I, BDIM))), buffers=[SHARED], params=[U32])


def double_buffer(broken):
    trip = load(X, word(0, add(J, div(TID, 2)))), store(word(0, add(K, TID)), X), barrier()
    swap = assign(X, J), assign(J, K), assign(K, X)
    scan = loop_while(lt(I, N), *trip, *swap, assign(I, add(I, 1)))
    return kernel(assign(K, sub(BDIM, 1) if broken else BDIM), scan, buffers=[SHARED], params=[U32])


def nested_sort(broken):
    partner = xor(TID, J)
    swap = load(X, word(0, partner)), store(word(0, TID), X), store(word(0, partner), X)
    merge = loop_while(
        lt(0, J), when(lt(TID, partner), *swap), *unless(broken, barrier()), assign(J, div(J, 2))
    )
    sort = loop_while(le(I, BDIM), assign(J, div(I, 2)), merge, assign(I, mul(I, 2)))
    return kernel(assign(I, 2), sort, buffers=[SHARED])


def uniform_branch(broken):
    return kernel(when(lt(TID if broken else BID, N), barrier()), barrier(), params=[U32])


def counter_from_own_index(broken):
    trips = loop_while(lt(I if broken else sub(I, TID), N), barrier(), assign(I, add(I, BDIM)))
    return kernel(assign(I, TID), trips, barrier(), params=[U32])


def loaded_bound(broken):
    trips = loop_while(lt(I, X), barrier(), assign(I, add(I, 1)))
    return kernel(load(X, word(0, GID if broken else BID)), trips, barrier())


def bound_that_others_write(broken):
    scribble = store(word(0 if broken else 1, GID), 1)
    return kernel(load(X, word(0, 0)), when(lt(0, X), barrier()), barrier(), scribble, buffers=[GLOBAL] * 2)


def announced_bound(broken):
    announce = when(eq(TID, 0), load(X, word(1, BID)), store(word(1, BID), 0), store(CELL, X))
    trips = loop_while(lt(I, J), barrier(), assign(I, add(I, 1)))
    steps = (announce, *unless(broken, barrier()), load(J, CELL), trips, barrier())
    return kernel(*steps, buffers=[SHARED, GLOBAL])


def announced_once(broken):
    again = when(eq(TID, 0), store(CELL if broken else word(0, 1), 0))
    steps = when(eq(TID, 0), store(CELL, BID)), barrier(), again, load(J, CELL)
    return kernel(*steps, when(lt(0, J), barrier()), barrier(), buffers=[SHARED])


def early_return(broken):
    leave, write = when(le(N, TID), Return()), store(word(0, TID), 1)
    first = (write, leave) if broken else (leave, write)
    return kernel(*first, barrier(), load(X, word(0, add(TID, 1))), buffers=[SHARED], params=[U32])


def return_after_reading(broken):
    leave = when(le(16, TID), load(X, word(0, sub(TID, 16))), Return())
    again = store(word(0, TID if broken else add(TID, 16)), 2)
    return kernel(store(word(0, TID), 1), barrier(), leave, barrier(), again, buffers=[SHARED], block=32)


def warp_neighbours(broken):
    exchange = store(word(0, TID), 1), barrier(WARP), load(X, word(0, xor(TID, 32 if broken else 1)))
    return kernel(*exchange, buffers=[SHARED], block=128)


def first_warp_only(broken):
    exchange = store(word(0, TID), 1), barrier(WARP), load(X, word(0, 0))
    return kernel(when(lt(TID, 16 if broken else 32), *exchange), barrier(), buffers=[SHARED], block=64)


def half_warp(broken):
    exchange = store(word(0, TID), 1), barrier(0xFFFF), load(X, word(0, add(TID, 1 if broken else 0)))
    low = when(lt(mod(TID, 32), 16), *exchange, load(X, word(0, mul(div(TID, 32), 32))))
    return kernel(low, when(le(16, mod(TID, 32)), store(word(0, TID), 1)), buffers=[SHARED], block=64)


def own_tile(broken):
    mask = Binary(Op.SHL, Const(0xFF), mul(div(mod(TID, 32), 8), 8))
    exchange = store(word(0, TID), 1), barrier(mask), load(X, word(0, xor(TID, 8 if broken else 4)))
    return kernel(*exchange, buffers=[SHARED], block=64)


def shuffle_orders_nothing(broken):
    meeting = Meet(0, Const(WARP), Collective.SHUFFLE if broken else Collective.SYNC)
    return kernel(store(word(0, TID), 1), meeting, load(X, word(0, 0)), buffers=[SHARED], block=32)


def scoped_counters(broken):
    counters = (
        word(0, 0, strong("relaxed", "cta")),
        word(1, 0, strong("relaxed", "cta" if broken else "gpu")),
    )
    return kernel(*(update(X, counter, add(X, 1)) for counter in counters), buffers=[SHARED, GLOBAL])


def atomics_of_one_width(broken):
    narrow = Access(0, Const(0), 2 if broken else 4, strong("relaxed"))
    return kernel(update(X, word(0, 0, strong("relaxed")), add(X, 1)), load(X, narrow))


def private_array(broken):
    return kernel(store(word(0, 0), TID), buffers=[SHARED if broken else Buffer(Space.LOCAL)])


def owner_table(broken):
    mine = when(eq(X, TID if broken else GID), store(word(1, I), 1))
    scan = loop_while(lt(I, N), load(X, word(0, I)), mine, assign(I, add(I, 1)))
    return kernel(scan, buffers=[GLOBAL] * 2, params=[U32])


TWINS = [
    own_element,
    grid_stride,
    byte_of_own_word,
    own_stretch,
    stretch_of_the_next_block,
    halving,
    interleaved,
    tiles,
    double_buffer,
    nested_sort,
    uniform_branch,
    counter_from_own_index,
    loaded_bound,
    bound_that_others_write,
    announced_bound,
    announced_once,
    early_return,
    return_after_reading,
    warp_neighbours,
    first_warp_only,
    half_warp,
    own_tile,
    shuffle_orders_nothing,
    scoped_counters,
    atomics_of_one_width,
    private_array,
    owner_table,
]
