"""Judges the uses of proxies that the model has no exact rule for.

Each is lowered to order at least what PTX does, so that findings stay true. A doubt then keeps a proof from
counting where the difference may matter.
"""

from collections.abc import Mapping, Set

from cuq_lsp.kernel.expr import ZERO
from cuq_lsp.kernel.origin import MBARRIER_WORD, Attribute
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import (
    Access,
    Await,
    Body,
    ClusterArrive,
    ClusterWait,
    Collective,
    Drain,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    ProxyFence,
    Queue,
    Signal,
    Stmt,
)
from cuq_lsp.kernel.walk import bodies, rewrite, site_of, statements
from cuq_lsp.lower.output.emitter import Emitter

_ASYNCHRONOUS_STORES = ("st.async", "red.async")


def with_judged_proxies(out: Emitter, body: Body) -> Body:
    """One half of a one-way fence orders nothing without the other."""
    fences = {
        stmt.site: out.ptx_of(stmt.site)
        for stmt in statements(body)
        if isinstance(stmt, Operate) and isinstance(stmt.operation, ProxyFence)
    }
    if not fences:
        return body
    out.doubt = _doubt(out, body, set(fences.values())) or out.doubt
    halves = {site: ptx for site, ptx in fences.items() if "async::generic" in ptx}
    if len(set(halves.values())) > 1:
        out.doubt = "each half of a one-way proxy fence was taken to be a whole one"
        return body
    return rewrite(body, lambda stmt: () if isinstance(stmt, Operate) and stmt.site in halves else (stmt,))


def _doubt(out: Emitter, body: Body, fences: set[str]) -> str:
    accesses = {stmt.site: stmt.access for stmt in statements(body) if isinstance(stmt, MemoryStmt)}
    in_proxy = {
        out.mapped.get(access.buffer, access.buffer)
        for site, access in accesses.items()
        if _is_in_proxy(access) and not out.ptx_of(site).startswith(_ASYNCHRONOUS_STORES)
    }
    has_stores = any(ptx.startswith(_ASYNCHRONOUS_STORES) for ptx in fences)
    if has_stores and any(out.buffers[each].space is Space.SHARED for each in in_proxy):
        return "a remote store was taken to need no proxy fence beside bulk copies and tensor cores"
    of_peers = {out.mapped.get(access.buffer) for access in accesses.values() if not _is_in_proxy(access)}
    has_local_fence = any(ptx.endswith("async.shared::cta") for ptx in fences)
    if has_local_fence and (of_peers & in_proxy or _copies_over_unfenced_accesses(out, body, accesses)):
        return "a proxy fence for `shared::cta` was taken to cover accesses to other blocks"
    return ""


def _copies_over_unfenced_accesses(out: Emitter, body: Body, accesses: Mapping[int, Access]) -> bool:
    """Whether a block may let a peer copy over ordinary accesses that it has not fenced itself."""
    copies = {site for site, each in accesses.items() if _is_in_proxy(each) and each.buffer in out.mapped}
    filled = {out.mapped[accesses[site].buffer] for site in copies}
    ordinary = {
        site
        for site, each in accesses.items()
        if each.buffer in filled and not _is_in_proxy(each) and out.operation_of(site) != MBARRIER_WORD
    }
    between = _overlapping(body, ordinary, copies)
    spoiling = set(ordinary)
    for meets in _interchangeable_barriers(out, between):
        # Threads that have fenced may meet those that come to another one unfenced.
        if any(site_of(each) in meets for each in _unfenced(between, spoiling)):
            spoiling |= meets
    return any(map(_tells_a_peer, _unfenced(between, spoiling)))


def _overlapping(body: Body, earlier: Set[int], later: Set[int]) -> Body:
    """What may run after one of the `earlier` sites and before a `later` one.

    Threads with different roles keep the order of the text only at the cluster's barrier.
    """
    sites = [{site_of(each) for each in statements((stmt,))} for stmt in body]
    first = next((at for at, each in enumerate(sites) if each & earlier), None)
    last = max((at for at, each in enumerate(sites) if each & later), default=None)
    if first is None or last is None:
        return ()
    kinds = [type(stmt.operation) if isinstance(stmt, Operate) else None for stmt in body]
    start = max((at for at in range(first) if kinds[at] is ClusterWait), default=0)
    arrival = next((at for at in range(last, len(body)) if kinds[at] is ClusterArrive), len(body))
    end = next((at for at in range(arrival, len(body)) if kinds[at] is ClusterWait), len(body))
    return tuple(body[at] for at in range(start, end) if at != arrival)


def _interchangeable_barriers(out: Emitter, body: Body) -> list[set[int]]:
    """Those of a warp, and the unaligned ones of a block. Each kind may spoil the other."""
    meets = [
        each for each in statements(body) if isinstance(each, Meet) and each.collective is Collective.SYNC
    ]
    of_warp = {each.site for each in meets if each.mask is not None}
    of_block = {each.site for each in meets if Attribute.UNALIGNED in out.origin(each.site).attributes}
    return [of_warp, of_block, of_warp]


def _unfenced(body: Body, spoiling: Set[int]) -> list[Stmt]:
    """The statements that may come with no proxy fence since the last wait, or the last of these sites."""
    found: list[Stmt] = []

    def spoils(stmt: Stmt) -> bool:
        match stmt:
            case Operate(_, Await() | ClusterWait() | Drain(Queue.COPIES)):
                return True
        return site_of(stmt) in spoiling

    def follow(inner: Body, is_fenced: bool) -> None:
        for stmt in inner:
            found.extend([] if is_fenced else [stmt])
            is_spoiled = any(map(spoils, statements((stmt,))))
            for each in bodies(stmt):
                follow(each, is_fenced and not (is_spoiled and isinstance(stmt, Loop)))
            operation = stmt.operation if isinstance(stmt, Operate) else None
            is_fenced = (is_fenced and not is_spoiled) or (
                isinstance(operation, ProxyFence) and operation.shared
            )

    follow(body, False)
    return found


def _tells_a_peer(stmt: Stmt) -> bool:
    match stmt:
        case Operate(_, Signal(after=None), (distance, *_)):
            return distance != ZERO
    return isinstance(stmt, Operate) and isinstance(stmt.operation, ClusterArrive)


def _is_in_proxy(access: Access) -> bool:
    return access.queue is not None and access.queue.in_async_proxy
