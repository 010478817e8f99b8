"""Slices a kernel to the registers and accesses that bear on a proof. An error only loses a proof."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.expr import Const, Expr, Float, Select
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import expressions, site_of, statements, subexpressions, target_of, variables


class Relevance:
    """`watched` has, by site, each value that a proof is about. For races those are the contested offsets."""

    def __init__(self, kernel: Kernel, budget: Budget, watched: Mapping[int, Expr] | None = None) -> None:
        self._kernel, self._budget = kernel, budget
        everything = list(statements(kernel.body))
        accesses = [stmt for stmt in everything if isinstance(stmt, MemoryStmt)]
        self._writers: dict[int, list[s.Stmt]] = defaultdict(list)
        for stmt in everything:
            if (target := target_of(stmt)) is not None:
                self._writers[target].append(stmt)
        self._written = {stmt.access.buffer for stmt in accesses if not isinstance(stmt, s.Load)}

        self.meetings = [stmt for stmt in everything if isinstance(stmt, s.Meet)]
        self.loops = [stmt for stmt in everything if isinstance(stmt, s.Loop)]
        shared = {each for each in self._written if kernel.buffers[each].space is not Space.LOCAL}
        # The sites of the accesses that could take part in a race, and of the others.
        self.contested = frozenset(stmt.site for stmt in accesses if stmt.access.buffer in shared)
        self.harmless = frozenset(stmt.site for stmt in accesses) - self.contested
        self._racing = [stmt for stmt in accesses if stmt.site in self.contested]

        masks = [meeting.mask for meeting in self.meetings if meeting.mask is not None]
        offsets = [stmt.access.offset for stmt in accesses if stmt.site in self.contested]
        # The registers that decide which meetings a thread goes to.
        self.steering = self.behind(masks, lambda stmt: isinstance(stmt, s.Meet), through_floats=True)
        # Those, and the registers that decide where and whether it makes a contested access or operation.
        if watched is None:
            operands = (each for stmt in everything if isinstance(stmt, s.Operate) for each in stmt.operands)
            contested = self.behind((*offsets, *operands), self._is_contested, through_floats=False)
            # An offset has a term only if every register in it has one, those under a float too.
            self.essential = self.steering.union(contested, *map(variables, offsets))
        else:
            self.essential = self.behind(watched.values(), lambda stmt: site_of(stmt) in watched, True)
        self.followed = self._completed(self.essential)

    def following(self, wanted: Iterable[s.Stmt]) -> frozenset[int]:
        """`followed`, and what decides whether, where and with what values these statements act."""
        acting = {id(stmt): stmt for stmt in wanted}
        seeds = [expr for stmt in acting.values() for expr in expressions(stmt)]
        targets = {target for target in map(target_of, acting.values()) if target}
        needed = (
            self.essential
            | targets
            | self.behind(seeds, lambda stmt: id(stmt) in acting, through_floats=False)
        )
        return self._completed(needed)

    def _completed(self, needed: frozenset[int]) -> frozenset[int]:
        """A choice between two integers has a term only if the floats that decide it have one."""
        sources = (expr for register in needed for expr in self._sources(register))
        floats = (variables(expr) for expr in sources if _has_float(expr) and _integer_parts(expr))
        return needed.union(self._computed_from(needed), *floats)

    def in_offsets(self) -> set[int]:
        """The registers that contested offsets are computed from."""
        offsets = (stmt.access.offset for stmt in self._racing)
        return set(self._data_flow.behind(set().union(*map(variables, offsets))))

    @cached_property
    def placed_by_others(self) -> frozenset[int]:
        """The sites of the accesses whose offsets come from atomic operations or warp operations."""
        learned = self._data_flow.ahead(
            {
                register
                for register, writers in self._writers.items()
                if any(isinstance(stmt, s.Update | s.Meet) for stmt in writers)
            }
        )
        return frozenset(
            stmt.site for stmt in self._racing if not variables(stmt.access.offset).isdisjoint(learned)
        )

    @cached_property
    def _data_flow(self) -> Dependences[int]:
        dependences = Dependences[int]()
        for register in list(self._writers):
            dependences.add(register, set().union(*map(variables, self._sources(register))))
        return dependences

    def loads_of_constants(self) -> list[s.Load]:
        """The essential loads from global buffers that nobody writes."""
        return list(filter(self.is_uniform, self._essential_loads()))

    def loads_of_shared_cells(self) -> list[s.Load]:
        """The essential loads from a fixed place in shared memory."""
        fixed = (load for load in self._essential_loads() if isinstance(load.access.offset, Const))
        return [load for load in fixed if self._kernel.buffers[load.access.buffer].space is Space.SHARED]

    def _essential_loads(self) -> list[s.Load]:
        writers = (stmt for register in sorted(self.essential) for stmt in self._writers[register])
        return list({stmt.site: stmt for stmt in writers if isinstance(stmt, s.Load)}.values())

    def _is_contested(self, stmt: s.Stmt) -> bool:
        return isinstance(stmt, s.Operate) or (isinstance(stmt, MemoryStmt) and stmt.site in self.contested)

    def is_uniform(self, stmt: s.Stmt) -> bool:
        return (
            isinstance(stmt, s.Load)
            and stmt.access.buffer not in self._written
            and self._kernel.buffers[stmt.access.buffer].space is Space.GLOBAL
        )

    def behind(
        self, seeds: Iterable[Expr], matters: Callable[[s.Stmt], bool], through_floats: bool
    ) -> frozenset[int]:
        """The registers that the seeds, and the reaching of statements that matter, depend on."""

        def reads(exprs: Iterable[Expr]) -> set[int]:
            parts = exprs if through_floats else (part for expr in exprs for part in _integer_parts(expr))
            return set().union(*map(variables, parts))

        dependences = Dependences[int]()
        for register in self._writers:
            dependences.add(register, reads(self._sources(register)))
        found = dependences.behind(reads(seeds))
        while True:
            self._budget.check()
            conditions = _deciding(self._kernel.body, lambda stmt: matters(stmt) or target_of(stmt) in found)
            if not (fresh := reads(conditions) - found):
                return frozenset(found)
            found.update(dependences.behind(fresh))

    def _sources(self, register: int) -> Iterator[Expr]:
        for stmt in self._writers[register]:
            if isinstance(stmt, s.Assign):
                yield stmt.value
            elif isinstance(stmt, s.Load) and self.is_uniform(stmt):
                yield stmt.access.offset

    def _computed_from(self, given: frozenset[int]) -> frozenset[int]:
        """What integer arithmetic makes from these registers alone. Conditions on it are cheap to know."""
        dependences, computed = Dependences[int](), set[int]()
        for register, writers in self._writers.items():
            values = [stmt.value for stmt in writers if isinstance(stmt, s.Assign)]
            if len(values) == len(writers) and not any(map(_has_float, values)):
                computed.add(register)
                dependences.add(register, set().union(*map(variables, values)) - given)
        return frozenset(computed - dependences.ahead(dependences.behind(computed) - computed))


def _deciding(body: s.Body, matters: Callable[[s.Stmt], bool]) -> list[Expr]:
    """The conditions of the branches that lead to, or jump past, a statement that matters."""
    conditions: list[Expr] = []

    def visit(inner: s.Body, skipping: frozenset[int]) -> bool:
        return any([decides(stmt, skipping) for stmt in inner])  # noqa: C419 (each must be visited)

    def decides(stmt: s.Stmt, skipping: frozenset[int]) -> bool:
        match stmt:
            case s.If(_, condition, then, otherwise) if visit(then + otherwise, skipping):
                conditions.append(condition)
                return True
            case s.Block(label, inner):
                return visit(
                    inner, skipping | {label} if any(map(matters, statements(inner))) else skipping - {label}
                )
            case s.Loop(_, inner):
                return visit(inner, skipping)
            case s.Exit(label):
                return label in skipping
        return isinstance(stmt, s.Return) or matters(stmt)

    visit(body, frozenset())
    return conditions


def _integer_parts(expr: Expr) -> list[Expr]:
    """The expression if it has no float, or the arms of a choice that a float decides."""
    if not _has_float(expr):
        return [expr]
    arms = [_integer_parts(arm) for arm in (expr.then, expr.otherwise)] if isinstance(expr, Select) else []
    return [part for arm in arms for part in arm] if all(arms) else []


def _has_float(expr: Expr) -> bool:
    return any(isinstance(part, Float) for part in subexpressions(expr))
