"""Turns what a race proof assumes of a kernel's indices into assertions, and gives each buffer a size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from math import gcd

from cuq_lsp.assume.elements import EveryElement
from cuq_lsp.assume.overflow import for_every_access
from cuq_lsp.assume.slices import lengths_of, with_length
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Param, Var, rank_in_cluster
from cuq_lsp.kernel.layout import Allocation, Layout
from cuq_lsp.kernel.origin import CHECKED_INDEX, LOCAL_INDEX, MBARRIER_WORD, UNCHECKED_INDEX, Lowered, Origin
from cuq_lsp.kernel.program import LARGEST_COUNT, MBARRIER_BYTES, Kernel, Space
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import (
    Access,
    Assert,
    Assign,
    Assume,
    Await,
    Because,
    Body,
    Close,
    Fence,
    Havoc,
    Load,
    MemoryStmt,
    Open,
    Operate,
    Signal,
    Stmt,
)
from cuq_lsp.kernel.walk import (
    access_of,
    assigned,
    map_bodies,
    map_operands,
    rewrite,
    statements,
    subexpressions,
    variables,
)
from cuq_lsp.lower.clusters import BEYOND_CLUSTER, beyond_cluster

CALLERS_ALIGNMENT = 256  # what CUDA's allocators give
_TOO_MANY_ARRIVALS = "a count of more arrivals than an mbarrier can hold"
_FLOORED = {Op.QUOT: Op.DIV, Op.REM: Op.MOD}


@dataclass(frozen=True)
class Obligations:
    lowered: Lowered
    # Sites change in the simplifier, so these go by origin.
    limits: Mapping[Origin, Expr]  # the length that a checked index is compared with
    indexed: Mapping[Origin, frozenset[int]]  # the buffers whose indices an operation's result bears on
    elements: tuple[EveryElement, ...]  # what is stated of the buffers' contents

    @property
    def key(self) -> object:
        """All that the analysis reads. It holds no position in the source."""
        asserts = [stmt for stmt in self.statements.values() if isinstance(stmt, Assert)]
        shapes = [replace(origin, span=None) for origin in self.lowered.buffer_origins]
        about = [
            (self.limit_of(each), sorted(self.indexed_by(each)), self.always_fails(each)) for each in asserts
        ]
        return self.lowered.kernel, self.lowered.param_names, shapes, about, self.operations, self.elements

    @cached_property
    def statements(self) -> dict[int, MemoryStmt | Assert]:
        found = statements(self.lowered.kernel.body)
        return {stmt.site: stmt for stmt in found if isinstance(stmt, MemoryStmt | Assert)}

    @cached_property
    def operations(self) -> dict[int, int]:
        """For each site, the first of those that the same operation in the source gave."""
        first: dict[object, int] = {}
        return {site: first.setdefault(self.lowered.origins[site].frames, site) for site in self.statements}

    @cached_property
    def accessed(self) -> list[int]:
        accesses = filter(None, map(access_of, statements(self.lowered.kernel.body)))
        return sorted({access.buffer for access in accesses})

    @cached_property
    def known_layout(self) -> Layout:
        """Of the buffers whose size a type, a slice or a comment gives."""
        found = {buffer: _allocation(self.lowered, buffer) for buffer in self.accessed}
        return {buffer: allocation for buffer, allocation in found.items() if allocation}

    def with_all_lengths(self) -> tuple[Lowered, Layout]:
        """Every other buffer gets an argument for its length."""
        lowered, layout = self.lowered, dict(self.known_layout)
        for buffer in self.accessed:
            if buffer not in layout:
                lowered, length = with_length(lowered, buffer)
                layout[buffer] = _sized(lowered, buffer, length)
        return lowered, layout

    def owner(self, stmt: MemoryStmt | Assert) -> object:
        """The buffer or the length that a statement is about."""
        return stmt.access.buffer if isinstance(stmt, MemoryStmt) else (stmt.because, self.limit_of(stmt))

    def limit_of(self, stmt: Assert) -> Expr | None:
        return self.limits.get(self.lowered.origins[stmt.site])

    def always_fails(self, stmt: MemoryStmt | Assert) -> bool:
        return self.lowered.origins[stmt.site].always_fails

    def indexed_by(self, stmt: Assert) -> frozenset[int]:
        return self.indexed.get(self.lowered.origins[stmt.site], frozenset())


def obligations(subject: Subject, budget: Budget) -> Obligations:
    general = subject.preconditions.imposed_on(subject.general)
    general = _with_mbarrier_reads(_with_body(general, _without_guards(general, general.kernel.body)))
    body, buffers = for_every_access(general, subject.offers, budget)
    limits: dict[Origin, Expr] = {}
    indexed: dict[Origin, frozenset[int]] = {}
    for site, reached in buffers.items():
        indexed[general.origins[site]] = indexed.get(general.origins[site], frozenset()) | reached

    def asserted(inner: Body) -> Body:
        return tuple(map_bodies(assertion(stmt), asserted) for stmt in inner)

    def assertion(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Assume):
            return stmt
        origin, condition = general.origins[stmt.site], stmt.condition
        if origin.operation in (CHECKED_INDEX, UNCHECKED_INDEX):
            index: Expr = ZERO
            if isinstance(condition, Binary) and condition.op is Op.LT and not origin.always_fails:
                index, limits[origin] = condition.left, condition.right
            panics = origin.operation == CHECKED_INDEX
            return Assert(stmt.site, condition, Because.PANIC if panics else Because.BOUNDS, index)
        if stmt.because is Because.OVERFLOW:
            because = Because.BOUNDS if origin.operation == LOCAL_INDEX else stmt.because
            return Assert(stmt.site, condition, because, Var(max(variables(condition))))
        if stmt.because is Because.BOUNDS:
            return Assert(stmt.site, condition, stmt.because, ZERO)
        return stmt

    requires = tuple(_floored(general.kernel, each) for each in general.kernel.requires)
    general = replace(general, kernel=replace(general.kernel, requires=requires))
    lowered = simplify(_with_body(general, asserted(body)), budget)
    return Obligations(lowered, limits, indexed, tuple(subject.preconditions.elements))


def misaligned_local(lowered: Lowered) -> str | None:
    """The simplifier may move it to registers, as the compiler may, so no proof or witness speaks of it."""
    for access in filter(None, map(access_of, statements(lowered.kernel.body))):
        origin, offset = lowered.buffer_origins[access.buffer], access.offset
        start = gcd(origin.alignment or 0, offset.value if isinstance(offset, Const) else 0)
        if lowered.kernel.buffers[access.buffer].space is Space.LOCAL and start % access.alignment:
            return origin.name
    return None


def _floored(kernel: Kernel, condition: Expr) -> Expr:
    """A comment divides as signed numbers do. On natural ones that is the same as the kernel's division."""

    def is_natural(part: Expr) -> bool:
        if isinstance(part, Param):
            return not kernel.params[part.index].signed
        return (
            part.value >= 0
            if isinstance(part, Const)
            else not (isinstance(part, Binary) and part.op is Op.SUB)
        )

    floored = map_operands(condition, partial(_floored, kernel))
    if (
        isinstance(floored, Binary)
        and floored.op in _FLOORED
        and all(map(is_natural, subexpressions(floored)))
    ):
        return replace(floored, op=_FLOORED[floored.op])
    return floored


def _with_body(lowered: Lowered, body: Body) -> Lowered:
    return replace(lowered, kernel=replace(lowered.kernel, body=body))


def _with_mbarrier_reads(lowered: Lowered) -> Lowered:
    """A read of its word stands for each use of an mbarrier. The lowering gives `mbarrier.init` one."""
    body, cluster, origins = lowered.kernel.body, lowered.kernel.cluster, dict(lowered.origins)
    sites, register = count(max(origins, default=0) + 1), max(assigned(body), default=0) + 1

    def read_first(stmt: Stmt) -> Iterator[Stmt]:
        match stmt:
            case Operate(
                site, Signal(int(buffer)) | Await(int(buffer)) | Close(buffer), (distance, offset, *_)
            ):
                if distance != ZERO:
                    origins[own := next(sites)] = replace(origins[site], operation=BEYOND_CLUSTER)
                    yield beyond_cluster(own, Binary(Op.ADD, rank_in_cluster(cluster), distance), cluster)
                origins[own := next(sites)] = replace(origins[site], operation=MBARRIER_WORD)
                yield Load(own, register, Access(buffer, offset, MBARRIER_BYTES, alignment=MBARRIER_BYTES))
            case Operate(site, Open(), (_, _, arrivals, _)):
                origins[own := next(sites)] = replace(origins[site], operation=_TOO_MANY_ARRIVALS)
                yield Assume(own, Binary(Op.LE, arrivals, Const(LARGEST_COUNT)), Because.BOUNDS)
        yield stmt

    return replace(_with_body(lowered, rewrite(body, read_first)), origins=origins)


def _without_guards(lowered: Lowered, body: Body) -> Body:
    """Coq judges each access itself. A local one keeps its guard, since the simplifier may remove it."""

    def kept() -> Iterator[Stmt]:
        for at, stmt in enumerate(body):
            if not (_is_guard(lowered, stmt) and is_judged(body[at + 1 :])):
                yield map_bodies(stmt, lambda inner: _without_guards(lowered, inner))

    def is_judged(rest: Body) -> bool:
        following = next(
            (stmt for stmt in rest if not isinstance(stmt, Assign | Havoc | Assume | Fence)), None
        )
        return (
            isinstance(following, MemoryStmt)
            and lowered.kernel.buffers[following.access.buffer].space is not Space.LOCAL
        )

    return tuple(kept())


def _is_guard(lowered: Lowered, stmt: Stmt) -> bool:
    if not isinstance(stmt, Assume):
        return False
    return stmt.because is Because.BOUNDS and not lowered.origins[stmt.site].always_fails


def _allocation(lowered: Lowered, buffer: int) -> Allocation | None:
    origin, size = lowered.buffer_origins[buffer], lowered.kernel.buffers[buffer].size
    if size is None and (length := lengths_of(lowered).get(buffer)):
        return _sized(lowered, buffer, length)
    if size is None and origin.indexed:
        return None
    return replace(_sized(lowered, buffer, Const(origin.shape.size if size is None else size)), element=1)


def _sized(lowered: Lowered, buffer: int, length: Const | Param) -> Allocation:
    origin = lowered.buffer_origins[buffer]
    return Allocation(length, origin.shape.size or 1, origin.alignment or CALLERS_ALIGNMENT, origin.address)
