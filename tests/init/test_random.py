"""The prover and the search against a plain interpreter, on random small kernels."""

import random
from collections import Counter

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import theorems
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Const, Param, Select, Var
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.prove.init.outcome import InitProof, origins
from cuq_lsp.prove.init.prover import prove_init
from cuq_lsp.search.example import admitted_launch
from cuq_lsp.search.outcome import Effort, Explored, Found
from cuq_lsp.search.undefined.find import find_use
from tests.init.plain import uses_undefined
from tests.support import build as b
from tests.support.build import BDIM, TID, add, eq, lt, mod, sub, word

OUT, TILE, OWN = range(3)
SUM, GOT, AT, N = Var(1), Var(2), Var(3), Param(0)
THREADS, LARGEST = 4, 6
GUARDS = (lt(TID, N), eq(TID, 0), lt(TID, 2), eq(mod(TID, 2), 0), lt(add(TID, 1), BDIM), lt(add(TID, 1), N))
INDICES = (TID, TID, sub(3, TID), add(TID, 1), b.div(TID, 2), b.xor(TID, 1), Const(0), mod(add(TID, 1), 4))


def random_kernel(chance):
    """Fills a buffer, meets, gathers values and stores their sum; each part is often wrong."""

    def guarded(*inner):
        return [b.when(chance.choice(GUARDS), *inner)] if chance.random() < 0.25 else list(inner)

    def looped(inner):
        start, step = chance.choice(((0, 1), (TID, THREADS)))
        limit = chance.choice((N, THREADS, LARGEST))
        return [b.assign(AT, start), b.loop_while(lt(AT, limit), *inner, b.assign(AT, add(AT, step)))]

    def access(make):
        at = word(TILE if chance.random() < 0.9 else OWN, chance.choice((*INDICES, AT, AT, AT)))
        return looped(make(at)) if at.offset.left == AT else make(at)

    def kept(source):
        chosen = Select(chance.choice(GUARDS), GOT, Const(0)) if chance.random() < 0.3 else GOT
        return [source, b.assign(SUM, add(SUM, chosen))]

    def gather():
        kind = chance.choice(("load", "load", "shuffle", "copy", "branch", "return"))
        if kind == "shuffle":
            mask, lane = Const(chance.choice((15, 15, 2**32 - 1))), chance.choice(INDICES)
            return kept(stmt.Meet(0, mask, stmt.Collective.SHUFFLE, GOT.index, SUM, lane))
        if kind == "copy":
            return [b.barrier(), b.store(word(TILE, TID), SUM), b.barrier()]
        if kind == "branch":
            return [b.when(lt(SUM, 1), b.assign(SUM, 1))]
        if kind == "return":
            return [b.when(eq(chance.choice(GUARDS), 0), stmt.Return())]
        return access(lambda at: kept(b.load(GOT, at)))

    fills = [
        each for _ in range(chance.randint(1, 2)) for each in guarded(*access(lambda at: [b.store(at, 1)]))
    ]
    meeting = chance.choice([[b.barrier()]] * 6 + [[b.barrier(15)], []])
    gathers = [each for _ in range(chance.randint(1, 3)) for each in guarded(*gather())]
    body = *fills, *meeting, *gathers, *guarded(b.store(word(OUT, TID), SUM))
    buffers = b.GLOBAL, b.SHARED, Buffer(Space.LOCAL)
    return b.kernel(
        *body, buffers=buffers, params=[b.U32], block=THREADS, grid=1, requires=[b.le(N, LARGEST)]
    )


def outcome(seed, coq):
    kernel, budget = random_kernel(random.Random(seed)), Budget(300)
    runs = ((n, backwards) for n in range(LARGEST + 1) for backwards in (False, True))
    is_faulty = any(uses_undefined(kernel, THREADS, [n], backwards) for n, backwards in runs)
    proof = prove_init(kernel, budget, may_discard=True)
    if isinstance(proof, InitProof):
        assert not is_faulty, seed
        script = theorems.initialisation(
            kernel, proof.certificate, proof.refutations, admitted_launch(kernel, budget)
        )
        assert coq.load(script, budget) == Accepted(), seed
        return "proved"
    found = find_use(kernel, origins(kernel), budget, proof.hints, Effort.THOROUGH)
    assert not (is_faulty and isinstance(found, Explored)), seed
    if isinstance(found, Found):
        assert is_faulty, seed
        assert coq.load(theorems.init_refutation(kernel, found.witness), budget) == Accepted(), seed
        return "found"
    return "open"


@pytest.mark.slow
def test_no_faulty_kernel_is_proved_and_no_correct_one_is_flagged():
    coq = CoqChecker()
    try:
        outcomes = Counter(outcome(seed, coq) for seed in range(40))
    finally:
        coq.close()
    assert outcomes["proved"] >= 12 and outcomes["found"] >= 6, outcomes
