"""A witness is replayed again under changed qualifiers and fences."""

from dataclasses import replace

import pytest

from cuq_lsp.kernel.stmt import Fence
from cuq_lsp.kernel.walk import rewrite, site_of
from cuq_lsp.search.recheck import ReplayResult, recheck
from tests.support.build import BID, GLOBAL, eq, fence, kernel, load, store, strong, sub, when, word
from tests.support.searching import DATA, READ_DATA, WRITE_DATA, X, flag, found, wait_for

SIZES = {"buffers": (GLOBAL, GLOBAL), "block": 1, "grid": 2}
POST, READ = 3, 7  # sites of `message`


def message(stored="relaxed", loaded="relaxed"):
    receive = [wait_for(flag(loaded), 1), READ_DATA]
    return kernel(when(eq(BID, 0), WRITE_DATA, store(flag(stored), 1), otherwise=receive), **SIZES)


def dekker(order):
    look = load(X, flag("relaxed", index=sub(1, BID)))
    claim = when(eq(X, 0), store(word(DATA, 0), BID))
    return kernel(store(flag("relaxed", index=BID), 1), fence(order), look, claim, **SIZES)


def with_fences_before(original, sites, order):
    def insert(stmt):
        return (Fence(100 + stmt.site, strong(order)), stmt) if site_of(stmt) in sites else (stmt,)

    return replace(original, body=rewrite(original.body, insert))


@pytest.mark.parametrize(
    ("changed", "result"),
    [
        (message(), ReplayResult.RACY),
        (message(stored="release"), ReplayResult.RACY),
        (message("release", "acquire"), ReplayResult.ORDERED),
        (with_fences_before(message(), {POST}, "acq_rel"), ReplayResult.RACY),
        (with_fences_before(message(), {POST, READ}, "acq_rel"), ReplayResult.ORDERED),
        (with_fences_before(message(loaded="acquire"), {POST}, "acq_rel"), ReplayResult.ORDERED),
    ],
)
def test_a_hand_over_needs_both_of_its_ends(changed, result):
    assert recheck(changed, found(message()).witness) is result


def test_sc_fences_rule_a_stale_read_out():
    witness = found(dekker("acq_rel")).witness
    assert [recheck(dekker(order), witness) for order in ("acq_rel", "sc")] == [
        ReplayResult.RACY,
        ReplayResult.IMPOSSIBLE,
    ]


def test_sc_fences_that_could_run_in_the_other_order_repair_nothing():
    done = store(flag("relaxed", index=BID), 1)
    racy = kernel(when(eq(BID, 0), WRITE_DATA, done, otherwise=[READ_DATA]), **SIZES)
    assert recheck(with_fences_before(racy, {3, 4}, "sc"), found(racy).witness) is ReplayResult.RACY
