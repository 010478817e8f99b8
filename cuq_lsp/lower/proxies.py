"""Judges the uses of proxies that the model has no exact rule for.

Each is lowered to order at least what PTX does, so that findings stay true. A doubt then keeps a proof from
counting where the difference may matter.
"""

from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Access, Body, MemoryStmt, Operate, ProxyFence
from cuq_lsp.kernel.walk import rewrite, statements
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
    if of_peers & in_proxy and any(ptx.endswith("async.shared::cta") for ptx in fences):
        return "a proxy fence for `shared::cta` was taken to cover accesses to other blocks"
    return ""


def _is_in_proxy(access: Access) -> bool:
    return access.queue is not None and access.queue.in_async_proxy
