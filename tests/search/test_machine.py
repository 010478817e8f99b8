"""The machine computes what the semantics say."""

import pytest

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const, Select
from cuq_lsp.kernel.program import Initially, Thread
from cuq_lsp.kernel.stmt import Access, Because, Collective
from cuq_lsp.search.machine.points import Stop
from cuq_lsp.search.outcome import Explored, Inconclusive
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Act, Violation
from tests.support.build import (
    BDIM,
    GLOBAL,
    SHARED,
    TID,
    add,
    assign,
    barrier,
    div,
    eq,
    kernel,
    load,
    loop_while,
    lt,
    mod,
    store,
    when,
    word,
    xor,
)
from tests.support.searching import X, Y, Z, culprits, launch, search

FULL = Const(0xFFFFFFFF)


def tree_sum(*between_levels):
    level = when(
        lt(TID, Z), load(X, word(1, TID)), load(Y, word(1, add(TID, Z))), store(word(1, TID), add(X, Y))
    )
    return kernel(
        store(word(1, TID), TID),
        barrier(),
        assign(Z, div(BDIM, 2)),
        loop_while(lt(0, Z), level, *between_levels, assign(Z, div(Z, 2))),
        when(eq(TID, 0), load(X, word(1, 0)), store(word(0, 0), X)),
        buffers=(GLOBAL, SHARED),
    )


def test_a_block_of_1024_threads_sums_through_shared_memory():
    result = run(tree_sum(barrier()), launch(1, 1024))
    assert (result.read(0, 0), result.witness, result.stopped) == (sum(range(1024)), None, {})


def test_a_witness_holds_only_what_the_race_depends_on():
    result = run(tree_sum(), launch(1, 8))
    assert {event.act for event in culprits(result.witness)} == {Act.LOAD, Act.STORE}
    past_the_barrier = {event.thread for event in result.witness.events if event.act is Act.LEAVE}
    assert past_the_barrier == {event.thread for event in culprits(result.witness)}


@pytest.mark.parametrize(
    ("collective", "expected"),
    [
        (Collective.SHUFFLE, [1, 0, 0, 2]),
        (Collective.BALLOT, [0b0110] * 4),
        (Collective.MATCH, [0b1001, 0b0010, 0b0100, 0b1001]),
        (Collective.SUM, [3] * 4),
        (Collective.MIN, [0] * 4),
        (Collective.MAX, [2] * 4),
        (Collective.AND, [0] * 4),
        (Collective.OR, [3] * 4),
        (Collective.XOR, [3] * 4),
    ],
)
def test_lanes_receive_what_their_collective_gives(collective, expected):
    meet = stmt.Meet(0, FULL, collective, X.index, mod(TID, 3), xor(TID, 1))
    result = run(kernel(meet, store(word(0, TID), X)), launch(1, 4))
    assert [result.read(0, 4 * rank) for rank in range(4)] == expected


def test_accesses_of_different_widths_and_alignments_share_bytes():
    body = store(Access(0, Const(2), 4), 0x04030201), load(X, word(0, 1)), store(Access(0, Const(8), 8), X)
    result = run(kernel(*body), launch(1, 1, memory=[Initially(0, None, 1, 0xFF)]))
    assert (result.read(0, 0), result.read(0, 8, 8)) == (0x0201FFFF, 0xFFFF0403)


def test_an_exit_leaves_several_loops_and_blocks_at_once():
    inner = loop_while(lt(Y, 5), assign(Y, add(Y, 1)), when(eq(add(X, Y), 7), stmt.Exit(9000)))
    nest = stmt.Block(9000, (loop_while(lt(X, 9), assign(Y, 0), inner, assign(X, add(X, 1))), assign(X, 99)))
    result = run(kernel(nest, store(word(0, 0), X), store(word(0, 1), Y)), launch(1, 1))
    assert (result.read(0, 0), result.read(0, 4)) == (2, 5)


def test_a_barrier_does_not_wait_for_a_thread_that_returned_nor_order_it():
    body = when(eq(TID, 0), store(word(0, 0), 1), stmt.Return()), barrier(), load(X, word(0, 0))
    result = run(kernel(*body), launch(1, 2))
    assert result.witness.violation is Violation.RACE
    assert sum(event.act is Act.RETURN for event in result.events) == 2


def test_a_thread_that_panics_holds_the_others_up_without_diverging():
    result = run(
        kernel(stmt.Assume(0, lt(0, TID), Because.PANIC), barrier(), store(word(0, 0), 1)), launch(1, 3)
    )
    assert (result.witness, result.read(0, 0), result.stopped) == (None, 0, {Thread(0, 0): Stop.PANIC})


@pytest.mark.parametrize(
    ("one", "other", "diverges"),
    [
        (barrier(), barrier(), True),
        (barrier(), barrier(0b11), True),
        (barrier(0b11), barrier(0b11), False),
        (barrier(0b11), barrier(0b111), True),
        (barrier(0b01), barrier(), False),
        (barrier(0b11), stmt.Meet(0, Const(0b11), Collective.BALLOT), True),
    ],
)
def test_two_threads_diverge_when_each_waits_for_the_other_elsewhere(one, other, diverges):
    witness = run(kernel(when(eq(TID, 0), one, otherwise=[other])), launch(1, 2)).witness
    assert (witness and witness.violation) == (Violation.DIVERGENCE if diverges else None)


UNKNOWNS = {
    "havoc": stmt.Havoc(0, X.index, 32),
    "unset shared memory": load(X, word(1, 0)),
    "absent lane": stmt.Meet(0, Const(1), Collective.SHUFFLE, X.index, TID, Const(5)),
}


@pytest.mark.parametrize("source", UNKNOWNS.values(), ids=UNKNOWNS)
@pytest.mark.parametrize(
    "use",
    [when(eq(X, 0), store(word(0, 0), 1)), store(word(0, Select(lt(X, 3), Const(0), TID)), 1)],
    ids=["branch", "address"],
)
def test_no_verdict_rests_on_a_value_that_is_not_known(source, use):
    body = when(eq(mod(TID, 32), 0), source, use)
    outcome = search(kernel(body, buffers=(GLOBAL, SHARED), block=64, grid=1))
    assert outcome == Inconclusive(f"a thread {Stop.POISON.value}", 2)


@pytest.mark.parametrize("source", UNKNOWNS.values(), ids=UNKNOWNS)
def test_a_value_that_is_not_known_may_be_computed_with_and_stored(source):
    body = source, when(lt(X, 3), assign(X, 3)), store(word(0, TID), add(X, 1))
    assert isinstance(search(kernel(*body, buffers=(GLOBAL, SHARED), block=1, grid=1)), Explored)
