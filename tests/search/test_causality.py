"""What does and does not order two plain accesses under PTX."""

from dataclasses import replace

import pytest

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.stmt import Access, Collective
from tests.support.build import (
    BID,
    GID,
    GLOBAL,
    TID,
    add,
    barrier,
    eq,
    fence,
    kernel,
    load,
    store,
    strong,
    update,
    when,
    word,
)
from tests.support.searching import FLAGS, READ_DATA, WRITE_DATA, X, Z, flag, is_racy, lock, wait_for


def parts(*bodies, in_one_block=False):
    sizes = {"grid": 1, "block": len(bodies)} if in_one_block else {"grid": len(bodies), "block": 1}
    roles = (when(eq(GID, part), *body) for part, body in enumerate(bodies))
    return kernel(*roles, buffers=(GLOBAL, GLOBAL), **sizes)


def hand_over(send, receive, **options):
    return parts([WRITE_DATA, *send], [*receive, READ_DATA], **options)


RELEASE, ACQUIRE = [store(flag("release"), 1)], [wait_for(flag("acquire"), 1)]
POST, POLL = store(flag("relaxed"), 1), wait_for(flag("relaxed"), 1)
REDUCE = replace(update(X, flag("relaxed"), X), reduction=True)

HAND_OVERS = {
    "release and acquire": (RELEASE, ACQUIRE, False),
    "a relaxed store": ([POST], ACQUIRE, True),
    "a relaxed load": (RELEASE, [POLL], True),
    "fences on both sides": ([fence("acq_rel"), POST], [POLL, fence("acq_rel")], False),
    "a fence after the store": ([POST, fence("acq_rel")], ACQUIRE, True),
    "a fence before the load": (RELEASE, [fence("acq_rel"), POLL], True),
    "an acquire fence where a release is needed": ([fence("acquire"), POST], ACQUIRE, True),
    "an earlier release of the same flag": ([store(flag("release"), 2), POST], ACQUIRE, False),
    "an earlier release of another flag": ([store(flag("release", index=1), 2), POST], ACQUIRE, True),
    "a later acquire of the same flag": (RELEASE, [POLL, load(Z, flag("acquire"))], False),
    "a later acquire of another flag": (RELEASE, [POLL, load(Z, flag("acquire", index=1))], True),
    "a block-wide fence": ([fence("acq_rel", "cta"), POST], ACQUIRE, True),
    "a block-wide fence on the reader's side": (RELEASE, [POLL, fence("acq_rel", "cta")], True),
    "system scope against device scope": ([store(flag("release", "sys"), 1)], ACQUIRE, False),
    "a load of half the flag": (RELEASE, [wait_for(Access(FLAGS, Const(0), 2, strong("acquire")), 1)], True),
}


@pytest.mark.parametrize(("send", "receive", "racy"), HAND_OVERS.values(), ids=HAND_OVERS)
def test_hand_over_between_blocks(send, receive, racy):
    assert is_racy(hand_over(send, receive)) is racy


@pytest.mark.parametrize("in_one_block", [True, False])
def test_block_scope_reaches_only_its_own_block(in_one_block):
    send, receive = [store(flag("release", "cta"), 1)], [wait_for(flag("acquire", "cta"), 1)]
    assert is_racy(hand_over(send, receive, in_one_block=in_one_block)) is not in_one_block


@pytest.mark.parametrize(
    ("relay", "racy"),
    [
        ([POLL, update(X, flag("relaxed"), add(X, 1))], False),
        ([POLL, store(flag("relaxed"), 2)], True),
        ([*ACQUIRE, store(flag("release"), 2)], False),
        ([POLL, fence("acq_rel"), store(flag("relaxed"), 2)], False),
    ],
)
def test_a_release_passes_through_a_third_thread(relay, racy):
    assert is_racy(parts([WRITE_DATA, *RELEASE], relay, [wait_for(flag("acquire"), 2), READ_DATA])) is racy


@pytest.mark.parametrize(("read", "racy"), [(replace(REDUCE, reduction=False), False), (REDUCE, True)])
def test_a_reduction_acquires_nothing(read, racy):
    waits = wait_for(flag("relaxed", index=1), 1)
    send = [*RELEASE, store(flag("relaxed", index=1), 1)]
    receive = [waits, read, when(eq(X, 1), fence("acq_rel"), READ_DATA)]
    assert is_racy(parts([WRITE_DATA, *send], receive)) is racy


def test_an_observed_write_comes_before_the_readers_plain_accesses():
    assert not is_racy(parts([POST], [POLL, store(word(FLAGS, 0), 0)]))


def test_a_failed_compare_and_swap_races_with_a_plain_read():
    holder = [lock(flag("acquire")), load(Z, word(FLAGS, 0)), store(flag("release"), 0)]
    assert is_racy(parts(holder, holder))


@pytest.mark.parametrize(
    ("meeting", "racy"),
    [
        (barrier(), False),
        (barrier(0b11), False),
        (stmt.Meet(0, Const(0b11), Collective.SHUFFLE), True),
        (stmt.Meet(0, Const(0b11), Collective.BALLOT), True),
        (stmt.Meet(0, None, Collective.SUM), False),
    ],
)
def test_barriers_order_memory_and_other_warp_operations_do_not(meeting, racy):
    assert is_racy(kernel(when(eq(TID, 0), WRITE_DATA), meeting, READ_DATA, block=2, grid=1)) is racy


def test_leaders_pass_on_what_their_blocks_did():
    send = when(eq(TID, 1), WRITE_DATA), barrier(), when(eq(TID, 0), *RELEASE)
    receive = when(eq(TID, 0), *ACQUIRE), barrier(), READ_DATA
    for body, racy in ((send, False), (send[::2], True)):
        roles = when(eq(BID, 0), *body, otherwise=receive)
        assert is_racy(kernel(roles, buffers=(GLOBAL, GLOBAL), block=2, grid=2)) is racy
