"""Finding a launch and inputs, shrinking them, and saying what a violation needs."""

import pytest

from cuq_lsp.base.budget import Budget, Cancelled
from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const, Param, Select
from cuq_lsp.kernel.program import Initially, Thread
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.outcome import Condition, Effort, Found, Hint, Ignore, Inconclusive, Need
from cuq_lsp.search.witness import Violation
from tests.support.build import (
    BDIM,
    BID,
    GDIM,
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
    mul,
    store,
    strong,
    update,
    when,
    word,
)
from tests.support.searching import X, Y, culprits, found, launch, search

N, M = Param(0), Param(1)
TWO_BUFFERS = (GLOBAL, GLOBAL)
MAGIC = kernel(
    load(X, word(1, GID)), when(eq(mul(X, 3), 77_778), store(word(0, 0), GID)), buffers=TWO_BUFFERS
)


def put(index):
    return store(word(0, index), GID)


def test_the_launch_is_the_smallest_that_shows_the_race():
    result = found(kernel(when(lt(GID, N), put(div(GID, 2))), params=[U32]))
    assert (result.witness.launch, result.condition) == (launch(1, 2, 2), None)


def test_a_race_that_needs_a_large_launch_is_still_an_error():
    result = found(kernel(when(lt(GID, N), put(mod(GID, 100_000))), params=[U32], block=256), Effort.THOROUGH)
    assert (result.witness.launch, result.condition) == (launch(391, 256, 100_001), None)


def test_divergence_past_a_threshold():
    body = when(lt(add(TID, 70_000), mul(N, 2)), barrier()), barrier()
    assert (
        found(kernel(*body, params=[U32], block=64), Effort.THOROUGH).witness.violation
        is Violation.DIVERGENCE
    )


def test_the_solver_finds_contents_that_a_comparison_needs():
    assert not isinstance(search(MAGIC), Found)
    result = found(MAGIC, Effort.THOROUGH)
    assert ({cell.value for cell in result.witness.launch.memory}, result.condition) == ({25_926}, None)


@pytest.mark.parametrize("bound", [0x7FFFFFFF, 5000])
def test_three_threads_on_the_rare_side_of_a_comparison(bound):
    draw = update(Y, word(2, 0, strong("relaxed")), Select(eq(Y, 0), Const(1), Y))
    body = load(X, word(1, GID)), when(lt(bound, X), draw, put(Y))
    assert found(kernel(*body, buffers=(GLOBAL,) * 3), Effort.THOROUGH).condition is None


def test_a_hint_supplies_loaded_values():
    threads = Thread(0, 0), Thread(0, 1)
    hint = Hint(launch(1, 2), threads, {(thread, 1): 25_926 for thread in threads})
    assert found(MAGIC, hints=[hint]).witness.launch.memory == (
        Initially(1, 0, 4, 25_926),
        Initially(1, 4, 4, 25_926),
    )


def test_a_hint_that_the_assumptions_forbid_shows_nothing():
    safe = kernel(put(add(mul(BID, N), TID)), params=[U32], requires=[le(BDIM, N)])
    assert not isinstance(search(safe, hints=[Hint(launch(2, 8, 1), (Thread(0, 1), Thread(9, 0)))]), Found)


@pytest.mark.parametrize(
    "requires",
    [
        [eq(N, mul(BDIM, GDIM))],
        [eq(mod(N, 48), 0), lt(0, N), lt(N, M)],
        [le(5000, N), eq(M, mul(N, N))],
        [eq(add(mul(N, 7), mul(M, 11)), 1000)],
    ],
)
def test_witnesses_and_examples_meet_the_assumptions(requires):
    racy = kernel(when(lt(GID, add(N, M)), put(0)), params=[U32, U32], requires=requires)
    assert Requirements(racy).admits(found(racy, Effort.THOROUGH).witness.launch)
    assert Requirements(racy).admits(example_launch(racy, Budget()).launch)


def chunks(length):
    each = loop_while(
        lt(X, length), when(lt(add(mul(GID, M), X), N), put(add(mul(GID, M), X))), assign(X, add(X, 1))
    )
    return kernel(each, params=[U32, U32])


NEEDS = {
    "rows that overlap": (
        kernel(when(lt(TID, N), put(add(mul(BID, M), TID))), params=[U32, U32]),
        Condition(Need.RELATION, holds=lt(M, N), requires=le(N, M)),
    ),
    "a stride of zero": (
        kernel(put(mul(GID, N)), params=[U32]),
        Condition(Need.RELATION, holds=lt(N, 1), requires=le(1, N)),
    ),
    "a repeated index": (
        kernel(load(X, word(1, GID)), put(X), buffers=TWO_BUFFERS),
        Condition(Need.CONTENTS, buffer=1),
    ),
    "a block above a literal stride": (
        kernel(put(add(mul(BID, 64), TID))),
        Condition(Need.LAUNCH, block=(64, 1, 1)),
    ),
    "more blocks than roles": (
        kernel(when(eq(BID, 0), put(0), otherwise=[put(1)]), block=1),
        Condition(Need.LAUNCH, grid=(2, 1, 1)),
    ),
    "one value": (kernel(store(word(0, 0), 1)), Condition(Need.SAME_VALUE)),
    "loaded values, equal only by chance": (
        kernel(load(X, word(1, GID)), store(word(0, 0), X), buffers=TWO_BUFFERS),
        None,
    ),
    "a chunk that is too long": (chunks(add(M, 1)), None),
    "a second block": (kernel(put(TID)), None),
    "data above a threshold": (
        kernel(load(X, word(1, GID)), when(lt(N, X), put(0)), params=[U32], buffers=TWO_BUFFERS),
        None,
    ),
    "a real bug behind a repeated index": (
        kernel(
            load(X, word(1, GID)), put(X), when(eq(TID, 40), store(word(2, 0), BID)), buffers=(GLOBAL,) * 3
        ),
        None,
    ),
}


@pytest.mark.parametrize(("racy", "condition"), NEEDS.values(), ids=NEEDS)
def test_what_a_race_needs(racy, condition):
    assert found(racy, Effort.THOROUGH).condition == condition


def test_ignoring_one_race_uncovers_the_next():
    racy = kernel(put(0), put(1), load(Y, word(0, 1)))
    ignores = Ignore(), Ignore(sites=frozenset({1})), Ignore(frozenset({1}), frozenset({(2, 2)}))
    pairs = [{event.site for event in culprits(found(racy, ignore=ignore).witness)} for ignore in ignores]
    assert pairs == [{1}, {2}, {2, 3}]
    assert not isinstance(search(racy, ignore=Ignore(sites=frozenset({1, 2}))), Found)


def test_a_filter_chooses_among_races():
    def across_blocks(events, positions):
        return len({events[position].thread.block for position in positions}) == 2

    witness = found(kernel(put(0), block=4), counts=across_blocks).witness
    assert {event.thread.block for event in culprits(witness)} == {0, 1}


def test_an_example_gets_past_assertions_and_guards():
    body = stmt.Assume(0, eq(N, 12_345), Because.PANIC), stmt.Havoc(0, X.index, 8), when(lt(X, N), put(GID))
    example = example_launch(kernel(*body, params=[U32]), Budget())
    assert example.launch.arguments == (12_345,)


@pytest.mark.parametrize(
    "vacuous",
    [
        kernel(stmt.Assume(0, lt(N, 0), Because.PANIC), put(0), params=[U32]),
        kernel(put(0), params=[U32], requires=[lt(N, 3), lt(5, N)]),
        kernel(when(lt(5, N), put(0)), params=[U32], requires=[lt(N, 3)]),
    ],
)
def test_a_kernel_that_cannot_do_anything_has_no_example(vacuous):
    assert isinstance(example_launch(vacuous, Budget()), Inconclusive)


def test_a_search_can_be_cancelled():
    with pytest.raises(Cancelled):
        find_violation(kernel(put(GID)), Budget(cancelled=lambda: True))
