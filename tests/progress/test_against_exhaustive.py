"""Seeded random kernels of flags, locks, barriers and loops, against every interleaving of small launches."""

import contextlib
import random

import pytest

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.coq.certificate import Certificate, ProgressProof
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import hang_freedom, refutation
from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.expr import Binary, Const, Op, Select, Var, Wrap
from cuq_lsp.kernel.program import Initially, Launch
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.prove.progress.prover import prove_progress
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.hangs import find_hang
from cuq_lsp.search.outcome import Effort, Found
from tests.support import build as b
from tests.support.exhaustive import hangs

SEEDS = range(30)
FLAGS, LOCKS = 0, 1
LAUNCH = Launch((2, 1, 1), (2, 1, 1), ())
STARTED = {
    Residency.TOGETHER: [None],
    Residency.IN_ORDER: [None, {0}],
    Residency.ANY_ORDER: [None, {0}, {1}],
}
RELAXED = b.strong("relaxed")


def wait(register, flag):
    return b.loop_while(b.eq(register, 0), first=[b.load(register, b.word(FLAGS, flag, RELAXED))])


def locked(chance, register, lock, inside):
    cell = b.word(LOCKS, lock, RELAXED)
    take = b.update(register, cell, Select(b.eq(register, 0), Const(1), register))
    give = [b.store(cell, 0)] if chance.random() < 0.85 else []
    return [b.loop_while(Binary(Op.NE, register, Const(0)), first=[take]), *inside, *give]


def counted(chance, register):
    test = Binary(chance.choice([Op.LT, Op.LT, Op.LE, Op.NE]), register, Const(chance.choice([2, 6, 7])))
    step = Wrap(3, False, b.add(register, chance.choice([1, 1, 1, 2, 0])))
    return [b.assign(register, 0), b.loop_while(test, b.assign(register, step))]


def part(chance, registers, depth=0):
    register, cell = Var(next(registers)), chance.randrange(2)
    match chance.choice(["set", "set", "wait", "lock", "loop", "return"][: 6 - depth]):
        case "set":
            return [b.store(b.word(FLAGS, cell, RELAXED), int(chance.random() < 0.9))]
        case "wait":
            return [wait(register, cell)]
        case "lock":
            return locked(chance, register, cell, [] if depth else part(chance, registers, 1))
        case "loop":
            return counted(chance, register)
    return [stmt.Return()]


def random_kernel(seed):
    chance, registers, body = random.Random(seed), iter(range(1, 100)), []
    for _ in range(chance.randint(2, 3)):
        guard = b.eq(b.TID, chance.randrange(2))
        if chance.random() < 0.6:
            guard = Binary(Op.BOTH, guard, b.eq(b.BID, chance.randrange(2)))
        body += [b.when(guard, *part(chance, registers)), *([b.barrier()] if chance.random() < 0.3 else [])]
    zeroes = [Initially(buffer, None, 4, 0) for buffer in (FLAGS, LOCKS)]
    return b.kernel(*body, buffers=(b.GLOBAL, b.GLOBAL), block=2, grid=2, initially=zeroes)


def proof_of(kernel, promise):
    """A few of these kernels keep the prover for long, and a proof that is lost costs the test nothing."""
    budget = Budget(2)

    def races():
        return found if isinstance(found := prove(kernel, budget), Certificate) else None

    with contextlib.suppress(OutOfTime):
        return prove_progress(kernel, budget, promise, races)


@pytest.mark.slow
def test_no_hang_is_proved_away_or_missed(checker):
    hung = proved = 0
    for seed in SEEDS:
        kernel, promise = random_kernel(seed), Residency(seed % 3)
        found = find_hang(kernel, Budget(60), Effort.THOROUGH)
        assert isinstance(found, Found) == hangs(kernel, LAUNCH), seed
        if isinstance(found, Found):
            hung += 1
            assert checker.load(refutation(kernel, found.witness), Budget(60)) == Accepted(), seed
        if isinstance(proof := proof_of(kernel, promise), ProgressProof):
            proved += 1
            assert not any(hangs(kernel, LAUNCH, started) for started in STARTED[promise]), seed
            assert checker.load(hang_freedom(kernel, proof, LAUNCH), Budget(60)) == Accepted(), seed
    assert min(hung, proved) >= len(SEEDS) // 6
