"""Small asynchronous kernels in the kernel language. Each is correct unless it is told to make a mistake."""

from dataclasses import replace

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Param, Var
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.search.gate_state import Misuse
from cuq_lsp.search.witness import Violation
from tests.support import build as b
from tests.support.build import BID, GLOBAL, SHARED, TID, add, eq, load, lt, mod, mul, store, when, word

X, T = Var(1), Var(2)
DATA, GATES, SOURCE = 0, 1, 2
RELEASE, ACQUIRE, RELAXED = (b.strong(order, "cta") for order in ("release", "acquire", "relaxed"))
FULL, EMPTY = 0, 2


def operate(operation, *operands):
    return s.Operate(0, operation, tuple(map(b.expr, operands)))


def init(gate, count):
    return operate(s.Open(GATES), 0, mul(gate, 8), count, 0)


def arrive(gate, strong=RELEASE, expect=0, peer=0):
    return operate(s.Signal(GATES, strong), peer, mul(gate, 8), 1, expect)


def wait(gate, parity, strong=ACQUIRE):
    return operate(s.Await(GATES, strong, True), 0, mul(gate, 8), parity, 0)


def copy(index, queue):
    to, source = (replace(word(buffer, index), queue=queue) for buffer in (DATA, SOURCE))
    return load(X, source), store(to, X)


def bulk_load(index, gate):
    landing = operate(s.Signal(GATES, None, s.Queue.BULK_LOADS), 0, mul(gate, 8), 0, -4)
    return *copy(index, s.Queue.BULK_LOADS), landing


def trips(*body):
    return b.loop_while(lt(T, Param(0)), *body, b.assign(T, add(T, 1)))


def kernel(*body, block=2, buffers=(SHARED, SHARED, GLOBAL), cluster=1):
    made = b.kernel(*body, buffers=buffers, params=[b.U32], block=block, grid=cluster)
    return replace(made, cluster=cluster)


def unless(mistake, *statements):
    return () if mistake else statements


def ring(
    unsynced=False, unfenced=False, early_release=False, parity=0, expect=4, count=1, release=RELEASE, first=1
):
    """Thread 0 feeds thread 1 with bulk loads through two stages."""
    stage, lap = mod(T, 2), b.div(T, 2)
    give_back = *unless(unfenced, operate(s.ProxyFence(True, False))), arrive(add(EMPTY, stage), release)
    read = load(X, word(DATA, stage))
    producer = trips(
        wait(add(EMPTY, stage), mod(add(lap, first), 2)),
        arrive(add(FULL, stage), expect=expect),
        *bulk_load(stage, add(FULL, stage)),
    )
    consumer = trips(
        wait(add(FULL, stage), mod(add(lap, parity), 2)),
        *((*give_back, read) if early_release else (read, *give_back)),
    )
    return kernel(
        when(eq(TID, 0), *(init(gate, count) for gate in range(4))),
        *unless(unsynced, b.barrier()),
        when(eq(TID, 0), producer, otherwise=[consumer]),
    )


def groups(pending=1, committed=True, barrier=True):
    """Each thread fetches two words, and reads the first of its neighbour."""
    commit = operate(s.Commit(s.Queue.COPIES))
    return kernel(
        *copy(TID, s.Queue.COPIES),
        commit,
        *copy(add(TID, 2), s.Queue.COPIES),
        *unless(not committed, commit),
        operate(s.Drain(s.Queue.COPIES, pending)),
        *unless(not barrier, b.barrier()),
        load(X, word(DATA, b.xor(TID, 1))),
    )


def bulk_store(fenced=True, drained=True):
    source = replace(word(DATA, 1), queue=s.Queue.BULK_STORES)
    ending = operate(s.Commit(s.Queue.BULK_STORES)), operate(s.Drain(s.Queue.BULK_STORES, 0, True))
    return kernel(
        store(word(DATA, TID), TID),
        *unless(not fenced, operate(s.ProxyFence(True, False))),
        b.barrier(),
        when(eq(TID, 0), load(X, source), *unless(not drained, *ending)),
    )


def named(count=64, number=1, twice=False):
    """One warp hands a word each to another."""
    signal = s.Signal(None, RELEASE)
    give = [store(word(DATA, TID), 1), *[operate(signal, 0, 1, 64, 0)] * (1 + twice)]
    take = operate(signal, 0, number, count, 0), operate(s.Await(None, ACQUIRE, False), 0, number, count, 0)
    return kernel(when(lt(TID, 32), *give, otherwise=[*take, load(X, word(DATA, mod(TID, 32)))]), block=64)


def halo(order="release", scope="gpu", stays=True, fence=False):
    """Each of two blocks reads a word of the other's."""
    sync = operate(s.ClusterArrive(b.strong(order, scope))), operate(s.ClusterWait())
    return kernel(
        store(word(DATA, add(mul(BID, 2), TID)), 1),
        *unless(not fence, b.fence("acq_rel")),
        *sync,
        load(X, word(DATA, add(mul(b.xor(BID, 1), 2), TID))),
        *unless(not stays, *sync),
        buffers=(Buffer(Space.GLOBAL, share=8),),
        cluster=2,
    )


def push(started=True):
    """Block 0 writes into block 1."""
    sync = operate(s.ClusterArrive(b.strong("relaxed"))), operate(s.ClusterWait())
    return kernel(
        *unless(not started, *sync),
        when(eq(BID, 0), store(word(DATA, add(2, TID)), 1)),
        *sync,
        buffers=(Buffer(Space.GLOBAL, share=8),),
        cluster=2,
    )


def dependent(barrier=True):
    return kernel(
        when(eq(TID, 0), operate(s.AwaitPrevious())),
        *unless(not barrier, b.barrier()),
        load(X, word(DATA, TID)),
        buffers=(Buffer(Space.GLOBAL, unready=True),),
    )


CORRECT = {
    "ring": ring(),
    "groups": groups(),
    "bulk store": bulk_store(),
    "named barrier": named(),
    "halo": halo(),
    "fence before a relaxed arrival": halo("relaxed", fence=True),
    "push": push(),
    "dependent": dependent(),
}
FAULTY = {
    "stage given back early": (ring(early_release=True), Violation.RACE),
    "stage given back without a proxy fence": (ring(unfenced=True), Violation.RACE),
    "relaxed arrival": (ring(release=RELAXED), Violation.RACE),
    "no bytes expected": (ring(expect=0), Violation.RACE),
    "wait before the init": (ring(unsynced=True), Misuse.NOT_OPEN),
    "init not ordered": (kernel(when(eq(TID, 0), init(0, 2)), arrive(0)), Misuse.UNORDERED_OPEN),
    "second phase not waited for": (
        kernel(init(0, 1), arrive(0), arrive(0), block=1),
        Misuse.UNOBSERVED,
    ),
    "one group too many pending": (groups(pending=2), Violation.RACE),
    "group not committed": (groups(committed=False), Violation.RACE),
    "another thread's group": (groups(barrier=False), Violation.RACE),
    "store without a proxy fence": (bulk_store(fenced=False), Violation.RACE),
    "store outlasts its block": (bulk_store(drained=False), Violation.AFTER_EXIT),
    "counts differ": (named(count=32), Misuse.COUNTS_DIFFER),
    "arrives twice": (named(twice=True), Misuse.ARRIVES_TWICE),
    "no such barrier": (named(number=16), Misuse.NO_SUCH_BARRIER),
    "relaxed cluster arrival": (halo("relaxed"), Violation.RACE),
    "narrow cluster arrival": (halo(scope="cta"), Violation.RACE),
    "peer exits": (halo(stays=False), Violation.AFTER_EXIT),
    "peer not started": (push(started=False), Violation.BEFORE_START),
    "previous grid": (dependent(barrier=False), Violation.PREVIOUS_GRID),
}
