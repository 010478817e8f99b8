"""What each atomic, fence, barrier, copy and wait of a kernel orders, for hovers."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.common.operation_text import AGENTS, purpose
from cuq_lsp.checks.common.wording import kernel_frames, sentence, user_span
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import (
    Body,
    Collective,
    Fence,
    If,
    Load,
    Meet,
    MemoryStmt,
    Operate,
    Order,
    Scope,
    Stmt,
    Store,
    Strong,
)
from cuq_lsp.kernel.walk import enclosing, site_of, statements
from cuq_lsp.report.findings import Related, SyncOperation

_AUDIENCES = {Scope.CTA: "the same block", Scope.GPU: "the whole device", Scope.SYS: "the whole system"}
_MOST_ACCESSES = 6  # on each side

_Event = MemoryStmt | Fence | Meet | Operate


def operations(subject: Subject) -> tuple[SyncOperation, ...]:
    """Accesses are taken in the order of the text, leaving out the other arm of each branch."""
    lowered = subject.lowered
    events = [stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, _Event)]
    # One source operation may be several events: a SeqCst load is a fence and a load.
    grouped: dict[tuple[Span, ...], list[int]] = {}
    for position, stmt in enumerate(events):
        if lowered.origins[stmt.site].ptx:
            grouped.setdefault(lowered.origins[stmt.site].frames, []).append(position)
    found: dict[tuple[Span, str], SyncOperation] = {}
    for frames, positions in grouped.items():
        origin = lowered.origins[events[positions[0]].site]
        parts = [events[position] for position in positions]
        if asynchronous := list(filter(_is_asynchronous, parts)):
            parts = asynchronous
        span = user_span(
            subject.compiled, kernel_frames(subject.compiled, frames) if asynchronous else frames
        )
        if span and (span, origin.ptx) not in found:
            explanation = " ".join(dict.fromkeys(map(_explain, parts)))
            caveat = origin.caveat and f" {sentence(origin.caveat)}"
            apart = _in_other_arms(lowered.kernel.body, parts[0].site)
            earlier = events[: positions[0]][::-1] if any(map(_orders_earlier, parts)) else []
            later = events[positions[0] + 1 :] if any(map(_orders_later, parts)) else []
            earlier, later = ([one for one in side if one.site not in apart] for side in (earlier, later))
            orders = (*_accesses(subject, earlier, "before")[::-1], *_accesses(subject, later, "after"))
            found[span, origin.ptx] = SyncOperation(span, origin.ptx, explanation + caveat, orders)
    return tuple(found.values())


def _in_other_arms(body: Body, site: int) -> set[int | None]:
    path = enclosing(body, site)
    others = [
        outer.otherwise if any(stmt is inner for stmt in outer.then) else outer.then
        for outer, inner in pairwise(path)
        if isinstance(outer, If)
    ]
    return {site_of(stmt) for arm in others for stmt in statements(arm)}


def _is_asynchronous(stmt: _Event) -> bool:
    return isinstance(stmt, Operate) or (isinstance(stmt, MemoryStmt) and stmt.access.queue is not None)


def _explain(stmt: _Event) -> str:
    if isinstance(stmt, Operate):
        return purpose(stmt.operation)
    if isinstance(stmt, MemoryStmt) and (queue := stmt.access.queue):
        fence = " An earlier access to the same bytes needs a proxy fence." * queue.in_async_proxy
        return f"Starts a {AGENTS[queue]}, which may take place at any time until it is waited for.{fence}"
    if isinstance(stmt, Meet):
        if stmt.mask is None:
            return "Orders what each thread of the block did before it with what the others do after it."
        if stmt.collective is Collective.SYNC:
            return "Orders what each lane in the mask did before it with what the others do after it."
        if stmt.collective is Collective.ALIGNED:
            return "Needs all 32 lanes of the warp, and orders no memory."
        return "Exchanges values between lanes, and orders no memory."
    strong = _strong(stmt)
    if strong is None:
        return "A plain access, which orders nothing."
    audience = _AUDIENCES[strong.scope]
    if strong.order is Order.RELAXED:
        return f"Atomic for threads of {audience}, and orders no other access by itself."
    sides = ["releases earlier accesses"] * strong.order.releases + [
        "acquires for later ones"
    ] * strong.order.acquires
    if not strong.order.releases:
        sides = ["acquires for later accesses"]
    through = ", through the atomics around it" if isinstance(stmt, Fence) else ""
    total = " All such fences take one total order." if strong.order is Order.SC else ""
    return f"{' and '.join(sides).capitalize()} among threads of {audience}{through}.{total}"


def _strong(stmt: Stmt) -> Strong | None:
    if isinstance(stmt, Fence):
        return stmt.strong
    return stmt.access.strong if isinstance(stmt, MemoryStmt) else None


def _is_barrier(stmt: Stmt) -> bool:
    return isinstance(stmt, Meet) and (stmt.mask is None or stmt.collective is Collective.SYNC)


def _orders_earlier(stmt: Stmt) -> bool:
    return _is_barrier(stmt) or ((strong := _strong(stmt)) is not None and strong.order.releases)


def _orders_later(stmt: Stmt) -> bool:
    return _is_barrier(stmt) or ((strong := _strong(stmt)) is not None and strong.order.acquires)


def _accesses(subject: Subject, nearest_first: Iterable[_Event], side: str) -> list[Related]:
    related: dict[Related, None] = {}
    for one in _plain_accesses(subject, nearest_first, side):
        related[one] = None
        if len(related) == _MOST_ACCESSES:
            break
    return list(related)


def _plain_accesses(subject: Subject, events: Iterable[_Event], side: str) -> Iterator[Related]:
    lowered = subject.lowered
    for stmt in events:
        if isinstance(stmt, Load | Store) and stmt.access.strong is None:
            span = user_span(subject.compiled, lowered.origins[stmt.site].frames)
            if span and lowered.kernel.buffers[stmt.access.buffer].space is not Space.LOCAL:
                name = lowered.buffer_origins[stmt.access.buffer].name
                yield Related(span, f"{'read' if isinstance(stmt, Load) else 'write'} of `{name}`, {side} it")
