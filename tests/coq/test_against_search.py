"""The search and Coq implement the memory model independently, and must agree on random executions."""

import random
from dataclasses import replace
from itertools import combinations

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import data, terms
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.schedule import schedule
from cuq_lsp.coq.theorems import WITNESS_MODULE, Script, refutation
from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const, Var
from cuq_lsp.kernel.program import Launch
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Act, Violation, Witness
from tests.support import build as b

R = Var(1)
SCOPES = ("cta", "gpu", "gpu", "sys")
ACCESSES = (Act.LOAD, Act.STORE, Act.UPDATE)


def relay(chance):
    """Each of four threads in turn synchronises somehow, and the first and last touch word 0."""

    def flag(*orders):
        index = chance.choice((1, 1, 1, 1, 2))
        return b.word(0, index, b.strong(chance.choice(("relaxed", *orders)), chance.choice(SCOPES)))

    def fence():
        return [b.fence(chance.choice(("acq_rel", "acquire", "release", "sc")), chance.choice(SCOPES))]

    def some(*options):
        return [each for _ in range(chance.randint(1, 3)) for each in chance.choice(options)()]

    def give():
        return [b.store(flag("release", "release"), 1)]

    def take():
        return [b.load(R, flag("acquire", "acquire"))]

    def update():
        operation = b.update(R, flag("acquire", "release", "acq_rel"), b.add(R, 1))
        return [replace(operation, reduction=chance.random() < 0.2)]

    parts = [
        [b.store(b.word(0, 0), 1), *some(fence, give, give, update)],
        some(list, fence, take, give, update, update),
        some(list, fence, take, update, update),
        [*some(fence, take, take, update), b.load(R, b.word(0, 0))],
    ]
    steps = [b.when(b.eq(b.GID, thread), *part) for thread, part in enumerate(parts)]
    if chance.random() < 0.3:
        steps.insert(chance.randint(1, 3), chance.choice((b.barrier(), b.barrier(3))))
    return b.kernel(*steps)


def no_pair_races(checker, kernel, launch, events):
    """Coq replays these events, and finds that no two of the accesses race."""
    accesses = [at for at, event in enumerate(events, 1) if event.act in ACCESSES]
    pairs = data.text(tuple(data.pair(*each) for each in combinations(accesses, 2)))
    text = f"""
Definition k := {data.text(terms.kernel(kernel))}.
From Cuq Require Import {WITNESS_MODULE}.
Definition w := {data.text(schedule(kernel, Witness(Violation.RACE, launch, events, (0, 0))))}.
Definition judge p := check_race k (Witness (launched_as w) (schedule w) [] (expected_sum w) (fst p) (snd p)).
Eval vm_compute in forallb (fun p => match judge p with NoViolation => true | _ => false end) {pairs}.
"""
    return "= true" in checker.load(Script((WITNESS_MODULE,), text), Budget()).printed


@pytest.mark.slow
def test_races_in_random_relays(checker):
    races = 0
    for seed in range(150):
        kernel, launch = relay(random.Random(seed)), Launch((2, 1, 1), (2, 1, 1), ())
        result = run(kernel, launch)
        if result.witness is None:
            assert no_pair_races(checker, kernel, launch, result.events), seed
        else:
            assert checker.load(refutation(kernel, result.witness), Budget()) == Accepted(), seed
            races += 1
    assert 30 < races < 135


@pytest.mark.parametrize("collective", [each for each in stmt.Collective if each.name != "ALIGNED"])
def test_warp_operations_give_the_same_values(checker, collective):
    """Lanes 3 and 35 have returned, and the second warp is short."""
    lane = b.mod(b.TID, 32)
    meet = stmt.Meet(0, Const(2**32 - 1), collective, R.index, b.mod(b.mul(b.TID, 7), 5), b.xor(lane, 1))
    kernel = b.kernel(b.when(b.eq(lane, 3), stmt.Return()), meet, b.store(b.word(0, b.TID), R))
    launch = Launch((1, 1, 1), (41, 1, 1), ())
    events = run(kernel, launch).events
    assert sum(event.act is Act.STORE for event in events) == 39
    outcome = checker.load(refutation(kernel, Witness(Violation.RACE, launch, events, (0, 1))), Budget())
    assert outcome == Refused("the two events are no violation")


def test_a_full_block(checker):
    kernel = b.kernel(
        b.store(b.word(0, b.TID), b.TID),
        b.barrier(),
        b.load(R, b.word(0, b.sub(1023, b.TID))),
        b.when(b.eq(R, 1000), b.store(b.word(0, 0), R)),
        buffers=[b.SHARED],
    )
    witness = run(kernel, Launch((1, 1, 1), (1024, 1, 1), ())).witness
    assert len(witness.events) > 2048
    assert data.text(schedule(kernel, witness)).count("Turns") < 10
    assert checker.load(refutation(kernel, witness), Budget()) == Accepted()
