"""Searches for an execution that breaks an open claim, on a kernel that asserts each access's bounds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.bounds.obligations import Obligations
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op
from cuq_lsp.kernel.layout import Allocation, Layout
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Access, Assert, Because, MemoryStmt, Stmt
from cuq_lsp.kernel.walk import rewrite
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.search.find import find_fault
from cuq_lsp.search.outcome import Effort, Explored, Inconclusive
from cuq_lsp.search.witness import Witness

HUGE_INDEX = 2**31  # a small launch gets this far only by going below zero
_NEVER_RAN = "an access that may be reachable ran in no launch that was tried"

ClaimKey = tuple[int, Aspect]


@dataclass(frozen=True)
class Fault:
    stmt: MemoryStmt | Assert
    aspect: Aspect
    witness: Witness
    searched: Lowered  # has the sites of the witness
    kernel: Kernel  # the one that Coq replays it on
    layout: Layout
    is_wrapped: bool = False

    @property
    def value(self) -> int:
        """The byte offset of the access, or the value that the assertion is about."""
        return self.witness.events[-1].written


class FaultSearch:
    """`requires` narrows the launches. With `wrapped`, those claims ask only for an index below 2^31."""

    def __init__(
        self,
        obligations: Obligations,
        cache: ResultCache,
        requires: Sequence[Expr] = (),
        wrapped: Collection[MemoryStmt | Assert] = (),
        must_run: Collection[MemoryStmt | Assert] = (),
    ) -> None:
        self._cache, self._wrapped, self._must_run = cache, wrapped, must_run
        lowered = obligations.lowered
        self._kernel = replace(lowered.kernel, requires=(*lowered.kernel.requires, *requires))
        self._layout = {
            buffer: each if buffer in obligations.known_layout else replace(each, length=Const(HUGE_INDEX))
            for buffer, each in obligations.with_all_lengths()[1].items()
        }
        self._unsized = self._layout.keys() - obligations.known_layout.keys()
        self._sites = count(max(lowered.origins, default=0) + 1)
        self._claims: dict[int, tuple[MemoryStmt | Assert, Aspect]] = {}
        body = rewrite(self._kernel.body, self._guarded)
        origins = {site: lowered.origins[stmt.site] for site, (stmt, _) in self._claims.items()}
        guarded = replace(self._kernel, body=body)
        self._searched = replace(lowered, kernel=guarded, origins={**lowered.origins, **origins})

    def find(
        self, keys: Collection[ClaimKey], budget: Budget, effort: Effort
    ) -> Fault | Explored | Inconclusive:
        kernel = self._searched.kernel
        sites = [site for site, (stmt, aspect) in self._claims.items() if (stmt.site, aspect) in keys]
        found = self._cache.remember(
            ("fault", kernel, sites, effort), lambda: find_fault(kernel, sites, budget, effort)
        )
        if isinstance(found, Explored):
            ran = {stmt for site, (stmt, _) in self._claims.items() if site not in found.unreached}
            return found if ran.issuperset(self._must_run) else Inconclusive(_NEVER_RAN)
        if isinstance(found, Inconclusive):
            return found
        stmt, aspect = self._claims[found.events[-1].site]
        layout = {
            buffer: replace(each, length=Const(1 << 62))
            if buffer in self._unsized and not self._wrapped
            else each
            for buffer, each in self._layout.items()
        }
        return Fault(stmt, aspect, found, self._searched, self._kernel, layout, stmt in self._wrapped)

    def _guarded(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, MemoryStmt):
            allocation = self._layout[stmt.access.buffer]
            for aspect, condition in self._conditions(stmt, allocation):
                yield self._guard(stmt, aspect, condition, stmt.access.offset)
        elif isinstance(stmt, Assert) and stmt in self._wrapped:
            yield self._guard(
                stmt, Aspect.ASSERTION, Binary(Op.LT, stmt.value, Const(HUGE_INDEX)), stmt.value
            )
        elif isinstance(stmt, Assert):
            self._claims[stmt.site] = stmt, Aspect.ASSERTION
        yield stmt

    def _conditions(self, stmt: MemoryStmt, allocation: Allocation) -> Iterator[tuple[Aspect, Expr]]:
        access = stmt.access
        yield Aspect.START, Binary(Op.LE, ZERO, access.offset)
        if access.buffer not in self._unsized or stmt in self._wrapped:
            end = Binary(Op.ADD, access.offset, Const(access.width))
            limit = Const(HUGE_INDEX * allocation.element) if stmt in self._wrapped else allocation.bytes
            yield Aspect.END, Binary(Op.LE, end, limit)
        if access.alignment > 1:
            yield Aspect.ALIGNMENT, _is_aligned(access, allocation)

    def _guard(self, stmt: MemoryStmt | Assert, aspect: Aspect, condition: Expr, value: Expr) -> Assert:
        site = next(self._sites)
        self._claims[site] = stmt, aspect
        return Assert(site, condition, Because.BOUNDS, value)


def _is_aligned(access: Access, allocation: Allocation) -> Expr:
    def divides(address: Expr) -> Expr:
        return Binary(Op.EQ, Binary(Op.MOD, address, Const(access.alignment)), ZERO)

    aligned = ZERO if allocation.boundary % access.alignment else divides(access.offset)
    if allocation.base is None:
        return aligned
    return Binary(Op.EITHER, aligned, divides(Binary(Op.ADD, allocation.base, access.offset)))
