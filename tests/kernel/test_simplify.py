import re
from dataclasses import replace

import pytest

from cuq_lsp.kernel import stmt, walk
from cuq_lsp.kernel.expr import RANK, Binary, Const, Op, Param, Select, Var, Wrap
from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.origin import Lowered, Origin
from cuq_lsp.kernel.pretty import pretty, pretty_expr
from cuq_lsp.kernel.program import Buffer, Launch, Scalar, Space, Thread
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.search.run import run
from tests.support.build import (
    BDIM,
    BID,
    GID,
    GLOBAL,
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
    ne,
    store,
    sub,
    when,
    word,
)
from tests.support.random_programs import RandomPrograms, Trace

A, B, C = Var(11), Var(12), Var(13)
N = Param(0)
MAX = 2**32 - 1
BIT = Binary(Op.SHL, Const(1), mod(TID, 32))


def simplified(subject):
    return simplify(Lowered(subject, {}, (), ())).kernel


def text(*body, **options):
    """The simplified body on one line."""
    printed = pretty(simplified(kernel(*body, params=[U32], **options))).partition("\n\n")[2]
    return " ".join(re.sub(r"//.*", "", printed).replace("thread_idx.x", "t").split())


def u32(expr):
    return Wrap(32, False, expr)


def op(symbol, left, right):
    return Binary(Op(symbol), left, Const(right) if isinstance(right, int) else right)


def overflow(condition):
    return stmt.Assume(0, condition, stmt.Because.OVERFLOW)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (u32(GID), "block_idx.x * 256 + thread_idx.x"),
        (mod(GID, 32), "thread_idx.x % 32"),
        (op("<<", op(">>", TID, 5), 2), "thread_idx.x / 32 * 4"),
        (op("&", TID, 0xE0), "thread_idx.x / 32 * 32"),
        (op("^", op("*", N, 16), op("*", TID, 48)), "(thread_idx.x * 3 ^ p0) * 16"),
        (op("|", op("|", sub(BIT, 1), BIT), sub(2**32, op("*", BIT, 2))), "0xffffffff"),
        (op("|", op("<<", N, 8), TID), "p0 * 256 + thread_idx.x"),
        (u32(add(u32(add(TID, MAX)), 2)), "thread_idx.x + 1"),
        (u32(sub(TID, 1)), "u32(thread_idx.x - 1)"),
        (Select(lt(0, TID), u32(sub(TID, 1)), Const(0)), "max(thread_idx.x - 1, 0)"),
        (eq(Select(lt(TID, N), Const(7), Const(9)), 9), "p0 <= thread_idx.x"),
        (op("min", TID, BDIM), "thread_idx.x"),
        (lt(div(sub(2**64 - 1, TID), BDIM), BID), "0"),
        (RANK, "thread_idx.x"),
    ],
)
def test_expressions(expr, expected):
    (result,) = simplified(kernel(store(stmt.Access(0, expr, 1), 0), params=[U32], block=256)).body
    assert pretty_expr(result.access.offset) == expected


def test_the_global_index_fits_whatever_the_block_size_and_rank_is_kept_whole():
    free = replace(kernel(store(word(0, u32(GID)), RANK)), requires=())
    (result,) = simplified(free).body
    assert Wrap not in map(type, walk.subexpressions(result.access.offset))
    assert result.value == RANK


def test_a_range_loop_loses_its_option_and_its_wraps():
    advance = when(lt(A, N), assign(B, A), assign(A, u32(add(A, 1))), assign(C, 1), otherwise=[assign(C, 0)])
    loop = loop_while(ne(C, 0), store(word(0, Wrap(64, False, B)), 0), first=[advance])
    assert text(assign(A, 0), loop) == (
        "r1 = 0 'b1: { loop { if r1 < p0 { store.b32 b0[r1 * 4], 0 r1 = r1 + 1 } else { break 'b1 } } }"
    )


def test_guards_decide_later_checks():
    check = stmt.Assume(0, lt(TID, N), stmt.Because.PANIC)
    assert text(when(le(N, add(TID, 1)), stmt.Return()), check, store(word(0, 0), 0)) == (
        "if t + 1 < p0 { store.b32 b0[0], 0 }"
    )


def test_an_unused_sum_goes_but_its_load_stays():
    assert text(load(A, word(0, TID)), assign(B, add(A, N))) == "r1 = load.b32 b0[t * 4]"


def test_an_assumption_that_decided_a_branch_stays():
    decided = when(le(MAX, A), store(word(0, 0), 0))
    simplified = text(load(A, word(0, TID)), overflow(le(add(A, 1), MAX)), decided)
    assert ("assume.overflow" in simplified, "store" in simplified) == (True, False)


def test_a_long_row_of_early_returns_does_not_nest():
    steps = [(load(A, word(0, n)), when(eq(A, 0), stmt.Return())) for n in range(400)]
    body = simplified(kernel(*(each for step in steps for each in step), barrier())).body
    assert max(len(walk.enclosing(body, site)) for site in range(790, 802)) < 10


def test_a_halving_loop_is_unrolled_and_each_copy_keeps_its_origin():
    original = kernel(
        assign(A, div(BDIM, 2)), loop_while(lt(0, A), barrier(), assign(A, div(A, 2))), block=64
    )
    origins = {site: Origin((), type(each).__name__) for site, each in walk.by_site(original.body).items()}
    result = simplify(Lowered(original, origins, (), ()))
    assert result.kernel.body == tuple(stmt.Meet(site) for site in range(1, 7))
    assert result.origins == dict.fromkeys(range(1, 7), Origin((), "Meet"))


@pytest.mark.parametrize(("trips", "action"), [(8, store(word(0, A), 0)), (1000, barrier())])
def test_affine_loops_and_long_loops_stay(trips, action):
    assert "loop" in text(assign(A, 0), loop_while(lt(A, trips), action, assign(A, add(A, 1))))


def test_a_private_table_becomes_constants():
    table = [store(word(1, index), value) for index, value in enumerate((64, 32, 16))]
    loop = loop_while(lt(A, 3), load(B, word(1, A)), store(word(0, B), 0), assign(A, add(A, 1)))
    assert text(*table, assign(A, 0), loop, buffers=[GLOBAL, Buffer(Space.LOCAL)]) == (
        "store.b32 b0[256], 0 store.b32 b0[128], 0 store.b32 b0[64], 0"
    )


def test_registers_that_swap_change_at_once():
    swap = assign(C, A), assign(A, B), assign(B, C)
    loop = loop_while(lt(Var(1), N), store(word(0, Var(1)), A), *swap, assign(Var(1), add(Var(1), 1)))
    result = simplified(kernel(assign(A, 5), assign(B, 6), loop, params=[U32]))
    memory = run(result, Launch((1, 1, 1), (1, 1, 1), (4,)))
    assert [memory.read(0, 4 * index) for index in range(4)] == [5, 6, 5, 6]


def test_equal_meaning_gives_an_equal_kernel():
    one = kernel(load(A, word(0, 0)), assign(B, add(TID, A)), store(word(0, B), 1), params=[Scalar(8)])
    other = kernel(assign(A, 1), load(C, word(0, 0)), store(word(0, add(C, TID)), A), params=[Scalar(8)])
    assert simplified(one) == simplified(other)


@pytest.mark.slow
def test_every_thread_of_a_random_kernel_acts_as_before():
    for seed in range(400):
        programs = RandomPrograms(seed)
        before = programs.kernel()
        after = simplified(before)
        for attempt in range(6):
            launch = programs.launch(before)
            block, rank = (
                programs.chance.choice((0, n[0] // 2, n[0] - 1)) for n in (launch.grid, launch.block)
            )
            old, new = (Trace(each, launch, Thread(block, rank), attempt) for each in (before, after))
            assert old.actions == new.actions, f"seed {seed}"


def test_liveness_goes_through_forty_nested_loops():
    innermost = loop_while(lt(A, N), store(word(0, B), 1), assign(A, add(A, 1)))
    nest = innermost
    for _ in range(39):
        nest = loop_while(lt(C, N), assign(A, 0), nest)
    liveness = Liveness((nest,))
    assert liveness.at_merge(innermost.body[0]) == {A.index, B.index, C.index}
    assert liveness.at_merge(innermost) == liveness.at_merge(nest.body[0]) == {B.index, C.index}
