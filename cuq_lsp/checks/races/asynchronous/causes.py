"""Blames a violation in a kernel with copies, gates or matrix instructions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.races.asynchronous.insertions import Insertions
from cuq_lsp.checks.races.asynchronous.reasons import (
    has_stale_wait,
    is_released_by_another_warp,
    latest_drain,
    misuse_text,
    why_unfinished,
    why_unordered,
)
from cuq_lsp.checks.races.data_race.cause import data_race_cause
from cuq_lsp.checks.races.ordering.alternatives import TitledPatch
from cuq_lsp.checks.races.ordering.causes import ordering_causes
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.walk import rewrite, site_of
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.search.gate_state import Misuse
from cuq_lsp.search.recheck import ReplayResult, recheck
from cuq_lsp.search.witness import Act, Violation, Witness

_AFTER_A_READ = "PTX asks for the fence after a read too, though libraries often leave it out."
_ONE_ARRIVAL = (
    "Another warp of the warpgroup has waited for this `wgmma` and then arrived. "
    "CUTLASS's pipelines rely on that, though PTX does not promise it."
)


def asynchronous_causes(context: KernelContext, witness: Witness, budget: Budget) -> list[Cause]:
    blame = _Blame(context, witness)
    if witness.violation is Violation.RACE:
        found = blame.proxy_fence() or ordering_causes(context, witness, budget)
        return found or [replace(blame.race(), caveat=_ONE_ARRIVAL if blame.trusts_warpgroup() else "")]
    if witness.violation is Violation.MISUSE:
        is_unordered = witness.events[max(witness.culprits)].misuse is Misuse.UNORDERED_OPEN
        return (ordering_causes(context, witness, budget) if is_unordered else []) or [blame.misuse()]
    return [blame.previous_grid() if witness.violation is Violation.PREVIOUS_GRID else blame.lifetime()]


class _Blame:
    def __init__(self, context: KernelContext, witness: Witness) -> None:
        self._context, self._witness = context, witness
        self._text = text = WitnessText(context.compiled, context.lowered, witness)
        self._timeline, self._first, self._second = text.timeline, text.first, text.second
        self._earlier, self._later = sorted(witness.culprits)
        self._insert = Insertions(context, witness, text.timeline)

    def proxy_fence(self) -> list[Cause]:
        """If a fence just before the asynchronous access would order the two."""
        sites = count(max(self._context.statements) + 1)

        def fenced(stmt: s.Stmt) -> Iterator[s.Stmt]:
            if site_of(stmt) == self._second.site:
                yield s.Operate(next(sites), s.ProxyFence(shared=True, global_=True))
            yield stmt

        if not self._insert.crosses_proxies(self._earlier, self._later) or not self._is_ordered_by(fenced):
            return []
        is_read = self._first.act is Act.LOAD
        link = (
            f"the {self._text.agent(self._second)} goes through the async proxy, "
            f"and no proxy fence follows the {'read' if is_read else 'write'}"
        )
        cause = self._cause(self._later, link, self._insert.proxy_fences, Code.MISSING_PROXY_FENCE)
        return [replace(cause, caveat=_AFTER_A_READ if is_read else "")]

    def race(self) -> Cause:
        """Either nothing waits for an asynchronous access, or nothing would order even a plain one."""
        queue, plain = self._timeline.queue(self._first), data_race_cause(self._context, self._witness)
        is_unfinished = queue and (queue is s.Queue.BULK_LOADS or self._is_ordered_by(_synchronous))
        blamed = min((self._later, self._earlier), key=self._innocence)
        if is_unfinished and (link := why_unfinished(self._text, self._earlier, self._later)):
            cause, drain = (
                self._cause(blamed, link, self._insert.waits),
                latest_drain(self._timeline, self._earlier),
            )
            wait = None if drain is None else self._witness.events[drain]
            if wait and (span := self._text.span(wait)):
                return replace(cause, related=(Related(span, self._text.one_side(wait)), *cause.related))
            return cause
        link = why_unordered(self._text, self._earlier, self._later) or plain.link

        def candidates() -> Iterator[Fix]:
            if not has_stale_wait(self._text, self._earlier, self._later):  # a barrier would only hide that
                yield from fixes(chain(self._insert.later_arrivals(), self._insert.barriers()))
                yield from plain.candidates()

        return replace(self._cause(blamed, link, lambda: iter(())), candidates=candidates)

    def trusts_warpgroup(self) -> bool:
        """Whether the two would be ordered if one warp's wait for a `wgmma` covered all four."""
        events, origins = self._witness.events, self._context.lowered.origins
        return any(
            origins[events[read].site].ptx.startswith("wgmma")
            and is_released_by_another_warp(self._timeline, read, write)
            for read, write in ((self._earlier, self._later), (self._later, self._earlier))
        )

    def misuse(self) -> Cause:
        """That of an mbarrier is a conflict on memory, and any other is one of a barrier."""
        gate = self._timeline.gate(self._second)
        code = Code.DATA_RACE if gate and gate.buffer is not None else Code.BARRIER_DIVERGENCE
        link = misuse_text(self._text, self._first, self._second)
        cause = self._cause(self._later, link, self._insert.barriers_after_init, code)
        is_unordered = self._second.misuse is Misuse.UNORDERED_OPEN
        events = (self._earlier, self._later) if is_unordered else None
        return replace(cause, what=self._text.one_side(self._second), events=events)

    def previous_grid(self) -> Cause:
        access = self._timeline.access(self._second)
        assert access is not None
        name = self._context.lowered.buffer_origins[access.buffer].name
        link = "no `griddepcontrol.wait` comes before it"
        return replace(
            self._cause(self._later, link, self._insert.grid_waits),
            what=f"{self._text.one_side(self._second)} while the previous grid may still be running",
            caveat=f"This is a race if that grid writes `{name}`; if not, say `// cuq: ready {name}`.",
        )

    def lifetime(self) -> Cause:
        violation, host = self._witness.violation, self._timeline.host(self._second)
        use = self._text.one_side(self._second)
        if violation is Violation.OUTSIDE_CLUSTER:
            link = "a block can reach only the shared memory of its own cluster"
            return replace(self._cause(self._later, link, lambda: iter(())), what=use)
        if violation is Violation.BEFORE_START:
            cause = self._cause(self._later, "no cluster barrier comes first", self._insert.opening_barriers)
            return replace(cause, what=f"{use}, which may not have started")
        events = enumerate(self._witness.events)
        end = max(at for at, event in events if event.act is Act.RETURN and event.thread.block == host)
        if host == self._second.thread.block:
            what, link = f"{use} after its block may have exited", "no thread waits for it first"
        else:
            what = f"{use}, which may have exited"
            link = "nothing keeps that block alive until its peers are done with its shared memory"
        cause = self._cause(self._later, link, self._insert.before_exit)
        return replace(cause, what=what, events=(self._later, end))

    def _innocence(self, position: int) -> tuple[bool, ...]:
        """A race stands at the access that does not wait for a copy, and else at a write."""
        event = self._witness.events[position]
        is_issued = self._timeline.queue(event) is not None
        return self._context.is_synthetic(event.site), is_issued, event.act is Act.LOAD

    def _cause(
        self,
        position: int,
        link: str,
        patches: Callable[[], Iterator[TitledPatch]],
        code: Code = Code.DATA_RACE,
    ) -> Cause:
        event = self._witness.events[position]
        instruction = self._context.span(event.site)
        span = self._text.span(event) or instruction
        related = () if span == instruction else (Related(instruction, "it takes effect here"),)
        return Cause(code, span, link, None, lambda: fixes(patches()), related)

    def _is_ordered_by(self, change: Callable[[s.Stmt], Iterator[s.Stmt]]) -> bool:
        kernel = self._context.lowered.kernel
        changed = replace(kernel, body=rewrite(kernel.body, change))
        return recheck(changed, self._witness) is ReplayResult.ORDERED


def _synchronous(stmt: s.Stmt) -> Iterator[s.Stmt]:
    yield replace(stmt, access=replace(stmt.access, queue=None)) if isinstance(stmt, s.MemoryStmt) else stmt
