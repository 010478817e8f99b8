"""Schedules, stale reads and waiting."""

import pytest

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.search.outcome import Effort, Explored, Inconclusive
from tests.support.build import (
    BID,
    GDIM,
    GID,
    GLOBAL,
    SHARED,
    TID,
    add,
    assign,
    barrier,
    both,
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
    sub,
    update,
    when,
    word,
    xor,
)
from tests.support.searching import (
    BUMP_DATA,
    DATA,
    READ_DATA,
    WRITE_DATA,
    X,
    Y,
    Z,
    flag,
    found,
    is_racy,
    lock,
    search,
    wait_for,
)

TWO_BUFFERS = (GLOBAL, GLOBAL)


def spin_lock(taken, given_up, **sizes):
    return kernel(lock(flag(taken)), *BUMP_DATA, store(flag(given_up), 0), buffers=TWO_BUFFERS, **sizes)


def dekker(order):
    look = load(X, flag("relaxed", index=sub(1, BID)))
    body = store(flag("relaxed", index=BID), 1), fence(order), look, when(eq(X, 0), store(word(DATA, 0), BID))
    return kernel(*body, buffers=TWO_BUFFERS, block=1, grid=2)


def test_a_small_launch_is_explored_completely():
    outcome = search(spin_lock("acquire", "release", block=2, grid=2))
    explored = "every schedule of a launch of 2 blocks of 2 threads"
    assert outcome == Explored(f"no violation in {explored}, with at most 2 stale reads in each")


def test_a_large_launch_is_only_sampled_and_says_so():
    bound = search(spin_lock("acquire", "release", block=256, grid=2)).bound
    assert "every schedule" not in bound
    assert "2 blocks of 256 threads" in bound


def test_a_broken_lock_in_a_large_block_needs_only_two_threads():
    witness = found(spin_lock("acquire", "relaxed", block=256)).witness
    assert (len({event.thread for event in witness.events}), len(witness.events), witness.stale) == (
        2,
        6,
        False,
    )


def test_only_a_stale_read_breaks_dekker_without_sc_fences():
    assert found(dekker("acq_rel")).witness.stale
    assert not is_racy(dekker("sc"))


@pytest.mark.parametrize(("writers_fence", "racy"), [("sc", False), ("release", True)])
def test_threads_that_did_not_draw_the_last_ticket_need_sc_fences_on_both_sides(writers_fence, racy):
    draw = update(X, flag("relaxed"), add(X, 1))
    leader = store(word(DATA, BID), 1), fence(writers_fence), draw, store(word(2, 0), eq(X, sub(GDIM, 1)))
    gather = fence("sc"), when(lt(TID, GDIM), load(Y, word(DATA, TID)))
    body = when(eq(TID, 0), *leader), barrier(), load(Z, word(2, 0)), when(Z, *gather)
    assert is_racy(kernel(*body, buffers=(GLOBAL, GLOBAL, SHARED), block=64)) is racy


@pytest.mark.slow
@pytest.mark.parametrize(("arrival", "racy"), [("release", False), ("relaxed", True)])
def test_a_barrier_across_a_large_fixed_grid(arrival, racy):
    leader = update(X, flag(arrival), add(X, 1)), wait_for(flag("acquire"), GDIM)
    body = store(word(DATA, GID), 1), barrier(), when(eq(TID, 0), *leader), barrier(), READ_DATA
    assert is_racy(kernel(*body, buffers=TWO_BUFFERS, block=128, grid=32), Effort.THOROUGH) is racy


@pytest.mark.slow
def test_a_rare_order_of_two_leaders_is_found_in_blocks_of_256():
    """Each round waits for one more arrival, where it should wait for one from every block."""
    leader = (
        update(X, flag("acq_rel"), add(X, 1)),
        loop_while(lt(X, add(GDIM, Z)), first=[load(X, flag("acquire"))]),
    )
    ours, theirs = (
        add(mul(mod(add(Z, side), 2), 512), index) for side, index in ((0, GID), (1, xor(GID, 256)))
    )
    work = load(Y, word(DATA, theirs)), store(word(DATA, ours), Y)
    rounds = loop_while(
        lt(Z, 3), *work, barrier(), when(eq(TID, 0), *leader), barrier(), assign(Z, add(Z, 1))
    )
    assert is_racy(kernel(rounds, buffers=TWO_BUFFERS, block=256, grid=2), Effort.THOROUGH)


@pytest.mark.parametrize(("permits", "racy"), [(1, False), (2, True)])
def test_threads_that_change_a_counter_as_they_wait_take_turns(permits, racy):
    take, give_back = (update(X, flag("acq_rel"), add(X, step)) for step in (1, -1))
    body = loop_while(le(permits, X), give_back, first=[take]), *BUMP_DATA, give_back
    assert is_racy(kernel(*body, buffers=TWO_BUFFERS, block=1, grid=2)) is racy


def test_one_order_of_three_tickets_in_six_is_found():
    draw = update(X, flag("relaxed"), add(X, 1))
    out_of_turn = when(both(lt(0, BID), eq(X, sub(BID, 1))), store(word(DATA, 0), BID))
    assert is_racy(kernel(draw, out_of_turn, buffers=TWO_BUFFERS, block=1, grid=3))


@pytest.mark.parametrize("checks_the_flag", [True, False])
def test_a_wait_that_gives_up_must_not_go_on_to_read(checks_the_flag):
    polls = loop_while(both(eq(X, 0), lt(Z, 500)), assign(Z, add(Z, 1)), first=[load(X, flag("acquire"))])
    read = when(ne(X, 0), READ_DATA) if checks_the_flag else READ_DATA
    roles = when(eq(BID, 0), WRITE_DATA, store(flag("release"), 1), otherwise=[polls, read])
    assert is_racy(kernel(roles, buffers=TWO_BUFFERS, block=1, grid=2)) is not checks_the_flag


def test_spinning_on_plain_memory_is_a_race():
    roles = when(eq(BID, 0), wait_for(word(DATA, 0), 1), otherwise=[WRITE_DATA])
    assert len(found(kernel(roles, block=1, grid=2)).witness.events) == 2


@pytest.mark.parametrize(
    ("body", "requires", "reason"),
    [
        ([stmt.Assume(0, lt(TID, 0), Because.PANIC), WRITE_DATA], [], "a thread panics"),
        ([wait_for(flag("acquire"), 1), store(flag("relaxed"), 2)], [], "a thread waits for ever"),
        ([when(lt(GDIM, 0), WRITE_DATA)], [], "reaches a write"),
        ([stmt.Unsupported(0)], [], "not understood"),
        ([WRITE_DATA], [lt(GDIM, 0)], "satisfies the assumptions"),
    ],
)
def test_a_search_that_got_nowhere_is_not_clean(body, requires, reason):
    outcome = search(kernel(*body, buffers=TWO_BUFFERS, requires=requires))
    assert isinstance(outcome, Inconclusive)
    assert reason in outcome.reason
