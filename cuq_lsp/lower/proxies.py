"""Judges the uses of proxies that the model has no exact rule for.

Each is lowered to order at least what PTX does, so that findings stay true. A doubt then keeps a proof from
counting where the difference may matter.
"""

from collections.abc import Mapping, Set
from typing import TypeGuard

from cuq_lsp.kernel.expr import ZERO
from cuq_lsp.kernel.origin import MBARRIER_WORD
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import (
    Access,
    Await,
    Body,
    ClusterArrive,
    ClusterWait,
    Collective,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    ProxyFence,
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
    sites = [{site_of(each) for each in statements((stmt,))} for stmt in body]
    first = next((at for at, each in enumerate(sites) if each & ordinary), len(body))
    last = max((at for at, each in enumerate(sites) if each & copies), default=-1)
    between = body[first : last + 1]
    unfenced = _unfenced(between, ordinary)
    if any(map(_is_of_warp, unfenced)):
        # Lanes that have fenced may meet those at another warp barrier.
        meets = {each.site for each in statements(between) if _is_of_warp(each)}
        unfenced = _unfenced(between, ordinary | meets)
    return any(map(_tells_a_peer, unfenced))


def _unfenced(body: Body, spoiling: Set[int]) -> list[Stmt]:
    """The statements that may come with no proxy fence since the last wait, or the last of these sites."""
    found: list[Stmt] = []

    def spoils(stmt: Stmt) -> bool:
        is_wait = isinstance(stmt, Operate) and isinstance(stmt.operation, Await | ClusterWait)
        return is_wait or site_of(stmt) in spoiling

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


def _is_of_warp(stmt: Stmt) -> TypeGuard[Meet]:
    return isinstance(stmt, Meet) and stmt.mask is not None and stmt.collective is Collective.SYNC


def _tells_a_peer(stmt: Stmt) -> bool:
    match stmt:
        case Operate(_, Signal(after=None), (distance, *_)):
            return distance != ZERO
    return isinstance(stmt, Operate) and isinstance(stmt.operation, ClusterArrive)


def _is_in_proxy(access: Access) -> bool:
    return access.queue is not None and access.queue.in_async_proxy
