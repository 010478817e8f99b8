"""Streams: sets of statements whose runs a thread counts in ghosts. Mirrors `coq/Async/Counts.v`."""

from collections.abc import Callable, Iterable, Sequence

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.walk import bodies, statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Formulas
from cuq_lsp.prove.phases.generator import now
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key, register_key
from cuq_lsp.prove.phases.views import beforehand

BLOCK_MEETINGS, WARP_MEETINGS, CLUSTER_ARRIVALS, CLUSTER_WAITS, LANDINGS, GATE_ARRIVALS = range(1, 7)
COMMITS = {queue: number for number, queue in enumerate(s.Queue, 7)}
FIRST_CHOSEN = 12

# What a description says acts. None is the leaving of a meeting.
Acting = s.Stmt | None


def operation_of(statement: Acting) -> s.AsyncOperation | None:
    return statement.operation if isinstance(statement, s.Operate) else None


def queue_of(statement: Acting) -> s.Queue | None:
    return statement.access.queue if isinstance(statement, s.MemoryStmt) else None


def is_deferred(statement: Acting) -> bool:
    operation = operation_of(statement)
    return isinstance(operation, s.Signal) and operation.after is not None


def is_barrier(statement: Acting) -> bool:
    return isinstance(statement, s.Meet) and (
        statement.mask is None or statement.collective is s.Collective.SYNC
    )


def count_key(stream: int) -> Key:
    return ghost_key(2 * stream)


def recall_keys(load: s.Load) -> tuple[Key, Key]:
    """Of its last offset, doubled and plus 1, and of its last value."""
    return ghost_key(4 * load.site + 5), ghost_key(4 * load.site + 7)


class Streams:
    """`constants` are loads from buffers that nobody writes, which ghosts recall too."""

    def __init__(self, body: s.Body, constants: Sequence[s.Load]) -> None:
        self.constants = constants
        self._operations = [stmt for stmt in statements(body) if isinstance(stmt, s.Operate)]
        self.operations = list(dict.fromkeys(stmt.operation for stmt in self._operations))
        self.drains = _drains(body)
        self.sites: dict[int, frozenset[int]] = {}
        for stmt in statements(body):
            if isinstance(stmt, s.Meet | s.Operate) and (stream := _built_in(stmt)):
                self.sites[stream] = self.sites.get(stream, frozenset()) | {stmt.site}
        if self.sites.keys() & {CLUSTER_ARRIVALS, CLUSTER_WAITS}:
            self.sites = dict.fromkeys((CLUSTER_ARRIVALS, CLUSTER_WAITS), frozenset[int]()) | self.sites

    def choose(self, sites: Iterable[int]) -> int:
        """The stream of just these sites, which is counted from now on."""
        wanted = frozenset(sites)
        known = (stream for stream, its in self.sites.items() if its == wanted)
        stream = next(known, max([FIRST_CHOSEN - 1, *self.sites]) + 1)
        self.sites[stream] = wanted
        return stream

    def of_operations(self, such: Callable[[s.AsyncOperation], bool]) -> int | None:
        sites = [stmt.site for stmt in self._operations if such(stmt.operation)]
        return self.choose(sites) if sites else None

    def selects(self, stream: int, statement: Acting) -> bool:
        return isinstance(statement, s.Meet | s.Operate) and statement.site in self.sites.get(stream, ())

    @property
    def keys(self) -> frozenset[Key]:
        return frozenset(map(count_key, self.sites)).union(*map(recall_keys, self.constants))

    def update(self, formulas: Formulas, statement: Acting) -> dict[int, Term]:
        if isinstance(statement, s.Load) and statement in self.constants:
            offset = formulas.make(2) * beforehand(formulas, statement.access.offset) + 1
            changes = dict(
                zip(
                    recall_keys(statement),
                    (offset, now(formulas, register_key(statement.target))),
                    strict=True,
                )
            )
        else:
            keys = (count_key(stream) for stream in self.sites if self.selects(stream, statement))
            changes = {key: now(formulas, key) + 1 for key in keys}
        return {key // 2: value for key, value in changes.items()}


def _drains(body: s.Body) -> list[tuple[s.Queue, frozenset[int]]]:
    """The sites of each kind of wait for groups. Kinds that a branch chooses between are one."""

    def within(part: s.Body, queue: s.Queue) -> dict[int, s.Drain]:
        operations = ((each.site, each.operation) for each in statements(part) if isinstance(each, s.Operate))
        return {site: each for site, each in operations if isinstance(each, s.Drain) and each.queue is queue}

    found = []
    for queue in s.Queue:
        drains = within(body, queue)
        kinds = {each: each for each in drains.values()}
        for branch in (each for each in statements(body) if drains and isinstance(each, s.If)):
            arms = [within(arm, queue).values() for arm in bodies(branch)]
            if all(arms) and not any(
                isinstance(each, s.Loop) and within((each,), queue) for each in statements((branch,))
            ):
                joined = [kinds[each] for arm in arms for each in arm]
                kinds = {each: joined[0] if kind in joined else kind for each, kind in kinds.items()}
        for kind in dict.fromkeys(kinds.values()):
            found.append((queue, frozenset(site for site, each in drains.items() if kinds[each] == kind)))
    return found


def _built_in(statement: s.Meet | s.Operate) -> int | None:
    if isinstance(statement, s.Meet):
        whole_warp = statement.mask == Const(2**WARP_SIZE - 1) and is_barrier(statement)
        return BLOCK_MEETINGS if statement.mask is None else WARP_MEETINGS if whole_warp else None
    match statement.operation:
        case s.ClusterArrive():
            return CLUSTER_ARRIVALS
        case s.ClusterWait():
            return CLUSTER_WAITS
        case s.Signal(after=None):
            return GATE_ARRIVALS
        case s.Signal(after=s.Queue.BULK_LOADS):
            return LANDINGS
        case s.Commit(queue):
            return COMMITS[queue]
    return None
