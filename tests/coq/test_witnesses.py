"""Coq confirms real violations and refuses damaged ones. These witnesses owe nothing to the search."""

from dataclasses import replace

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const, Param, Var
from cuq_lsp.kernel.program import Initially, Launch, Thread
from cuq_lsp.search.witness import Act, Event, Violation, Witness
from tests.support.build import (
    BID,
    GID,
    GLOBAL,
    SHARED,
    TID,
    U32,
    add,
    barrier,
    eq,
    fence,
    kernel,
    load,
    lt,
    store,
    strong,
    update,
    when,
    word,
)

R = Var(1)
A, B, C = Thread(0, 0), Thread(0, 1), Thread(0, 2)
FAR = Thread(1, 0)
NO_VIOLATION = Refused("the two events are no violation")
OTHER_VALUES = Refused("the kernel computes other values")
INCONSISTENT = Refused("the memory model forbids one of its reads")
NOT_ADMITTED = Refused("its launch does not meet the assumptions")


def stuck(position):
    return Refused(f"event {position} cannot happen")


def launch(block, grid=1, arguments=(), memory=()):
    return Launch((grid, 1, 1), (block, 1, 1), arguments, memory)


def race(shape, *events, culprits=(0, -1), stale=False):
    return Witness(Violation.RACE, shape, events, tuple(at % len(events) for at in culprits), stale)


@pytest.fixture
def confirm(checker):
    return lambda code, witness: checker.load(refutation(code, witness), Budget())


def message_passing(writing, reading, before=(), after=()):
    """Block 0 writes word 0 and sets word 1; block 1 sees the flag and reads word 0."""
    code = kernel(
        when(
            eq(BID, 0),
            store(word(0, 0), 42),
            *before,
            store(word(0, 1, writing), 1),
            otherwise=[load(R, word(0, 1, reading)), *after, when(R, load(R, word(0, 0)))],
        )
    )
    flag = 3 + len(before)
    events = [
        Event(A, Act.STORE, 2, written=42),
        *[Event(A, Act.FENCE, 3)] * len(before),
        Event(A, Act.STORE, flag, 4, written=1),
        Event(FAR, Act.LOAD, flag + 1, 4, read=1),
        *[Event(FAR, Act.FENCE, flag + 2)] * len(after),
        Event(FAR, Act.LOAD, flag + len(after) + 3, read=42),
    ]
    return code, race(launch(1, 2), *events)


RELAXED, RELEASE, ACQUIRE = strong("relaxed"), strong("release"), strong("acquire")


@pytest.mark.parametrize(
    ("writing", "reading", "before", "after", "races"),
    [
        (RELEASE, ACQUIRE, (), (), False),
        (strong("release", "sys"), ACQUIRE, (), (), False),
        (RELAXED, ACQUIRE, (), (), True),
        (RELEASE, RELAXED, (), (), True),
        (strong("release", "cta"), ACQUIRE, (), (), True),
        (RELEASE, strong("acquire", "cta"), (), (), True),
        (RELAXED, RELAXED, [fence("acq_rel")], [fence("acq_rel")], False),
        (RELAXED, ACQUIRE, [fence("release")], (), False),
        (RELEASE, RELAXED, (), [fence("sc")], False),
        (RELAXED, RELAXED, [fence("acq_rel")], (), True),
        (RELAXED, RELAXED, [fence("acquire")], [fence("acquire")], True),
        (RELAXED, RELAXED, [fence("sc", "cta")], [fence("sc")], True),
        (None, RELAXED, [fence("acq_rel")], [fence("acq_rel")], True),
        (None, None, [fence("sc")], [fence("sc")], False),
    ],
)
def test_message_passing(confirm, writing, reading, before, after, races):
    expected = Accepted() if races else NO_VIOLATION
    assert confirm(*message_passing(writing, reading, before, after)) == expected


def test_another_value_read_is_refused(confirm):
    code, witness = message_passing(RELAXED, RELAXED)
    damaged = (*witness.events[:-1], replace(witness.events[-1], read=41))
    assert confirm(code, replace(witness, events=damaged)) == OTHER_VALUES


def test_a_flag_cannot_be_read_before_it_is_set(confirm):
    code, witness = message_passing(RELAXED, RELAXED)
    data, flag, poll, peek = witness.events
    assert confirm(code, replace(witness, events=(data, poll, flag, peek))) == OTHER_VALUES


@pytest.mark.parametrize("culprits", [(0, 0), (0, 1), (1, 2), (0, 2), (0, 99), (-1, 3)])
def test_other_events_do_not_race(confirm, culprits):
    code, witness = message_passing(RELAXED, RELAXED)
    assert confirm(code, replace(witness, culprits=culprits)) == NO_VIOLATION


@pytest.mark.parametrize(
    ("middle", "act", "races"),
    [
        (update(R, word(0, 1, RELAXED), 2), Act.UPDATE, False),
        (update(R, word(0, 1, strong("relaxed", "cta")), 2), Act.UPDATE, True),
        (store(word(0, 1, RELAXED), 2), Act.STORE, True),
    ],
)
def test_only_a_strong_update_continues_a_release(confirm, middle, act, races):
    code = kernel(
        when(eq(BID, 0), store(word(0, 0), 7), store(word(0, 1, RELEASE), 1)),
        when(eq(BID, 1), middle),
        when(eq(BID, 2), load(R, word(0, 1, ACQUIRE)), load(R, word(0, 0))),
    )
    witness = race(
        launch(1, 3),
        Event(A, Act.STORE, 2, written=7),
        Event(A, Act.STORE, 3, 4, written=1),
        Event(FAR, act, 5, 4, read=int(act is Act.UPDATE), written=2),
        Event(Thread(2, 0), Act.LOAD, 7, 4, read=2),
        Event(Thread(2, 0), Act.LOAD, 8, read=7),
    )
    assert confirm(code, witness) == (Accepted() if races else NO_VIOLATION)


def across(meeting, block=2):
    """Thread 0 writes before the meeting and thread 1 reads after it."""
    code = kernel(
        when(eq(TID, 0), store(word(0, 0), 5)),
        meeting,
        when(eq(TID, 1), load(R, word(0, 0))),
        buffers=[SHARED],
    )
    return code, race(
        launch(block),
        Event(A, Act.STORE, 2, written=5),
        Event(A, Act.ARRIVE, 3),
        Event(B, Act.ARRIVE, 3),
        Event(B, Act.LEAVE, 3),
        Event(B, Act.LOAD, 5, read=5),
    )


def test_barriers_order_memory_and_shuffles_do_not(confirm):
    assert confirm(*across(barrier())) == NO_VIOLATION
    assert confirm(*across(barrier(3), block=32)) == NO_VIOLATION
    assert confirm(*across(stmt.Meet(0, Const(3), stmt.Collective.SHUFFLE, 1), block=32)) == Accepted()


def test_a_barrier_cannot_be_skipped(confirm):
    code, witness = across(barrier())
    write, _, arrive, leave, read = witness.events
    assert confirm(code, race(witness.launch, write, arrive, leave, read)) == stuck(2)
    assert confirm(code, race(witness.launch, write, read)) == OTHER_VALUES
    assert confirm(*across(barrier(), block=3)) == stuck(3)


def test_a_barrier_does_not_order_a_thread_that_returned(confirm):
    code = kernel(when(eq(TID, 0), store(word(0, 0), 5), stmt.Return()), barrier(), load(R, word(0, 0)))
    write, done = Event(A, Act.STORE, 2, written=5), Event(A, Act.RETURN)
    rest = Event(B, Act.ARRIVE, 3), Event(B, Act.LEAVE, 3), Event(B, Act.LOAD, 4, read=5)
    assert confirm(code, race(launch(2), write, done, *rest)) == Accepted()
    assert confirm(code, race(launch(2), write, *rest)) == stuck(2)


def two_stores(first, second):
    return Event(first, Act.STORE, 1, written=1), Event(second, Act.STORE, 1, written=1)


def test_shared_memory_belongs_to_one_block(confirm):
    code = kernel(store(word(0, 0), 1), buffers=[SHARED])
    assert confirm(code, race(launch(2), *two_stores(A, B))) == Accepted()
    assert confirm(code, race(launch(1, 2), *two_stores(A, FAR))) == NO_VIOLATION


def test_the_launch_must_be_allowed(confirm):
    code = kernel(store(word(0, 0), 1), params=[U32], requires=[lt(Param(0), 5)])
    events = two_stores(A, B)
    assert confirm(code, race(launch(2, arguments=(4,)), *events)) == Accepted()
    assert confirm(code, race(launch(2, arguments=(5,)), *events)) == NOT_ADMITTED
    assert confirm(code, race(launch(2, arguments=(-1,)), *events)) == NOT_ADMITTED
    assert confirm(code, race(launch(1025, arguments=(4,)), *events)) == NOT_ADMITTED
    assert confirm(code, race(launch(1, arguments=(4,)), *events)) == stuck(1)


@pytest.mark.parametrize("offset", [0, None])
def test_assumed_memory_overrides_the_launch(confirm, offset):
    body = load(R, word(1, 0)), when(R, store(word(0, 0), 1))
    events = [
        Event(thread, *rest) for thread in (A, B) for rest in [(Act.LOAD, 1, 0, 258), (Act.STORE, 3, 0, 0, 1)]
    ]
    witness = race(launch(2, memory=(Initially(1, offset, 4, 258),)), *events, culprits=(1, 3))
    assert confirm(kernel(*body, buffers=[GLOBAL, GLOBAL]), witness) == Accepted()
    zeroed = kernel(*body, buffers=[GLOBAL, GLOBAL], initially=[Initially(1, offset, 4, 0)])
    assert confirm(zeroed, witness) == OTHER_VALUES


@pytest.mark.parametrize(("offset", "width", "read", "races"), [(1, 1, 2, True), (0, 4, 0x0201, False)])
def test_atomics_of_different_widths_race(confirm, offset, width, read, races):
    narrow = stmt.Access(0, Const(offset), width, RELAXED)
    code = kernel(when(eq(TID, 0), store(word(0, 0, RELAXED), 0x0201), otherwise=[load(R, narrow)]))
    witness = race(launch(2), Event(A, Act.STORE, 2, written=0x0201), Event(B, Act.LOAD, 3, offset, read))
    assert confirm(code, witness) == (Accepted() if races else NO_VIOLATION)


@pytest.mark.parametrize(("order", "outcome"), [("acq_rel", Accepted()), ("sc", INCONSISTENT)])
def test_dekker_needs_a_stale_read(confirm, order, outcome):
    code = kernel(
        store(word(0, BID, RELAXED), 1),
        fence(order),
        load(R, word(0, eq(BID, 0), RELAXED)),
        when(eq(R, 0), store(word(0, 2), 9)),
    )
    events = [
        event
        for thread in (A, FAR)
        for event in (
            Event(thread, Act.STORE, 1, 4 * thread.block, written=1),
            Event(thread, Act.FENCE, 2),
            Event(thread, Act.LOAD, 3, 4 - 4 * thread.block),
            Event(thread, Act.STORE, 5, 8, written=9),
        )
    ]
    assert confirm(code, race(launch(1, 2), *events, culprits=(3, 7), stale=True)) == outcome
    assert confirm(code, race(launch(1, 2), *events, culprits=(3, 7))) == OTHER_VALUES


@pytest.mark.parametrize(("scope", "outcome"), [("cta", Accepted()), ("gpu", INCONSISTENT)])
def test_two_strong_updates_never_read_the_same_write(confirm, scope, outcome):
    code = kernel(update(R, word(0, 1, strong("relaxed", scope)), add(R, 1)), store(word(0, R), 1))
    events = [
        Event(thread, *rest)
        for thread in (A, FAR)
        for rest in [(Act.UPDATE, 1, 4, 0, 1), (Act.STORE, 2, 0, 0, 1)]
    ]
    assert confirm(code, race(launch(1, 2), *events, culprits=(1, 3), stale=True)) == outcome


def test_a_thread_sees_its_own_write(confirm):
    code = kernel(store(word(0, 0), 1), load(R, word(0, 0)))
    first, second = two_stores(A, B)
    assert confirm(code, race(launch(2), first, Event(A, Act.LOAD, 2), second, stale=True)) == INCONSISTENT


@pytest.mark.parametrize("halt", [stmt.Unsupported(0), stmt.Assume(0, eq(GID, 0), stmt.Because.PANIC)])
def test_a_stopped_thread_goes_no_further(confirm, halt):
    code = kernel(when(GID, halt), store(word(0, 0), 1))
    events = [Event(thread, Act.STORE, 3, written=1) for thread in (A, B)]
    assert confirm(code, race(launch(2), *events)) == stuck(1)


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (barrier(), barrier(), Accepted()),
        (barrier(), barrier(3), Accepted()),
        (barrier(3), barrier(7), Accepted()),
        (barrier(3), stmt.Meet(0, Const(3), stmt.Collective.BALLOT), Accepted()),
        (barrier(3), barrier(3), NO_VIOLATION),
        (barrier(), barrier(6), NO_VIOLATION),
    ],
)
def test_divergence(confirm, first, second, outcome):
    code = kernel(when(eq(TID, 0), first, otherwise=[second]))
    events = Event(A, Act.ARRIVE, 2), Event(B, Act.ARRIVE, 3)
    assert confirm(code, Witness(Violation.DIVERGENCE, launch(3), events, (0, 1))) == outcome


def test_threads_at_one_barrier_do_not_diverge(confirm):
    events = Event(A, Act.ARRIVE, 1), Event(C, Act.ARRIVE, 1)
    assert (
        confirm(kernel(barrier()), Witness(Violation.DIVERGENCE, launch(3), events, (0, 1))) == NO_VIOLATION
    )


def test_a_long_kernel(confirm):
    code = kernel(*[stmt.Assign(1, add(R, 1))] * 1200, store(word(0, 0), R))
    events = [Event(thread, Act.STORE, 1, written=1200) for thread in (A, B)]
    assert confirm(code, race(launch(2), *events)) == Accepted()
