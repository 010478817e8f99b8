"""Constant, copy and range propagation, by symbolic execution of a body.

An assignment only records a term, which is written out where it is used. A new register is made for
each value that comes from outside, differs between paths, or grows too large, and it keeps that
value for as long as any term mentions it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from typing import assert_never

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.intervals import ANY, BOOLEAN, Range, hull, meet, of_type
from cuq_lsp.kernel.liveness import Live, Liveness
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, WARP_SIZE
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.conditions import negate, select, truth
from cuq_lsp.kernel.simplify.idioms import Trip, normalise_loop
from cuq_lsp.kernel.simplify.loops import Carried, assigned_between_trips, symbol, updates
from cuq_lsp.kernel.simplify.paths import Guard, OpenStatement, Output, SymbolicPath, finished
from cuq_lsp.kernel.simplify.rings import Rings
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import FALSE, TRUE, Kind, Term, atoms, leaf, registers
from cuq_lsp.kernel.simplify.unroll import Unroller
from cuq_lsp.kernel.stmt import (
    Assert,
    Assign,
    Assume,
    Because,
    Block,
    Body,
    Collective,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    MemoryStmt,
    Operate,
    Return,
    Stmt,
    Store,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import map_expressions

_LARGEST_TERM = 24  # atoms


@dataclass(frozen=True)
class _Choice:
    """What chose between two paths, and the first register made after it."""

    condition: Term
    first_register: int


@dataclass(frozen=True)
class _Open:
    """A block around the current statement."""

    label: int
    live: Live
    exits: list[SymbolicPath]


class Propagation:
    """`known` holds the `loop_ranges` of the propagation that made this body."""

    def __init__(
        self,
        body: Body,
        bounds: KnownBounds,
        known: Mapping[int, Range],
        unroller: Unroller,
        budget: Budget | None,
    ) -> None:
        self.loop_ranges: dict[int, Range] = {}
        self._body, self._known, self._unroller = body, known, unroller
        self._budget = budget
        self._launch = bounds.copy()
        self._last_check: tuple[object, Term] = None, TRUE
        self._liveness = Liveness(body)
        self._registers = 0
        self._labels = count(1)
        self._blocks: dict[int, _Open] = {}
        self._large: dict[int, Term] = {}
        self._rings = Rings()

    def run(self) -> Body:
        """No two blocks of the result share a label."""
        output: Output = []
        self._sequence(self._body, SymbolicPath({}, self._launch.copy(), output))
        return tuple(finished(output))

    def _sequence(self, body: Body, path: SymbolicPath) -> SymbolicPath | None:
        """The path that reaches the end, if any does."""
        if self._budget:
            self._budget.check()
        for stmt in body:
            following = self._statement(stmt, path)
            if following is None:
                return None
            path = following
        return path

    def _statement(self, stmt: Stmt, path: SymbolicPath) -> SymbolicPath | None:
        if isinstance(stmt, Assign):
            path.values[stmt.target] = self._kept_small(path.term(stmt.value), path)
        elif isinstance(stmt, Assume):
            return self._assume(stmt, path)
        elif isinstance(stmt, If):
            return self._branch(stmt, path)
        elif isinstance(stmt, Loop):
            self._loop(stmt, path)
            return None
        elif isinstance(stmt, Block):
            return self._block(stmt, path)
        elif isinstance(stmt, Exit | Return):
            self._leave(stmt, path)
            return None
        elif isinstance(stmt, Havoc | Unsupported | MemoryStmt | Fence | Meet | Operate):
            path.output.append(self._action(stmt, path))
        else:
            assert_never(stmt)
        return path

    def _action(self, stmt: Stmt, path: SymbolicPath) -> Stmt:
        if isinstance(stmt, Havoc):
            return replace(stmt, target=self._receive(stmt.target, of_type(stmt.bits), path))
        if isinstance(stmt, Store):
            return Store(stmt.site, path.access(stmt.access), _written(stmt, path))
        if isinstance(stmt, Load | Update):
            access = path.access(stmt.access)
            target = self._receive(stmt.target, of_type(8 * access.width), path)
            if isinstance(stmt, Load):
                return Load(stmt.site, target, access)
            return Update(stmt.site, target, access, _written(stmt, path), stmt.reduction)
        rewritten = map_expressions(stmt, path.expr)
        if isinstance(rewritten, Meet) and isinstance(stmt, Meet) and stmt.target is not None:
            return replace(rewritten, target=self._receive(stmt.target, _received(stmt, path), path))
        return rewritten

    def _assume(self, stmt: Assume, path: SymbolicPath) -> SymbolicPath | None:
        condition = truth(path.term(stmt.condition), path.bounds)
        if condition != TRUE:
            if self._includes_last_check(condition, stmt.because, path):
                path.output.pop()
            kept = replace(stmt, value=path.expr(stmt.value)) if isinstance(stmt, Assert) else stmt
            path.output.append(replace(kept, condition=spell(condition)))
            self._last_check = path.output[-1], condition
            path.bounds.learn(condition)
        return None if condition == FALSE else path

    def _includes_last_check(self, condition: Term, because: Because, path: SymbolicPath) -> bool:
        """If `a + b` does not overflow then neither does `a`, and nothing lies between the two checks."""
        last, earlier = self._last_check
        if not path.output or path.output[-1] is not last or because is not Because.OVERFLOW:
            return False
        weaker, stronger = earlier.atom, condition.atom
        return (
            isinstance(last, Assume)
            and last.because is because
            and weaker is not None
            and stronger is not None
            and weaker.kind is stronger.kind is Kind.LE
            and self._launch.at_most(weaker.arguments[0], stronger.arguments[0])
        )

    def _branch(self, stmt: If, path: SymbolicPath) -> SymbolicPath | None:
        condition = truth(path.term(stmt.condition), path.bounds)
        if not condition.parts:
            return self._sequence(stmt.then if condition.constant else stmt.otherwise, path)
        choice = _Choice(condition, self._registers + 1)
        yes, no = (
            SymbolicPath(dict(path.values), path.bounds.given(condition, holds), [], path.guards)
            for holds in (True, False)
        )
        statement = OpenStatement(If(stmt.site, spell(condition), ()), (yes.output, no.output))
        path.output.append(statement)
        ends = [self._sequence(stmt.then, yes), self._sequence(stmt.otherwise, no)]
        merged = self._merge(ends, self._liveness.at_merge(stmt), path, choice)
        if merged and None in ends:
            holds = ends[0] is not None
            merged.guards += (Guard(stmt, statement, holds, condition if holds else negate(condition)),)
        return merged

    def _block(self, stmt: Block, path: SymbolicPath) -> SymbolicPath | None:
        outer, block = self._blocks, _Open(next(self._labels), self._liveness.at_merge(stmt), [])
        inside = replace(path, output=[])
        path.output.append(OpenStatement(Block(block.label, ()), (inside.output,)))
        self._blocks = {**outer, stmt.label: block}
        end = self._sequence(stmt.body, inside)
        self._blocks = outer
        return self._merge([*block.exits, end], block.live, path)

    def _leave(self, stmt: Exit | Return, path: SymbolicPath) -> None:
        block = self._blocks.get(stmt.label) if isinstance(stmt, Exit) else None
        if block is None:
            path.output.append(Return())
        else:
            block.exits.append(replace(path, output=[], guards=()))
            path.output += [block.exits[-1].output, Exit(block.label)]

    def _loop(self, stmt: Loop, path: SymbolicPath) -> None:
        constants = {register: term.constant for register, term in path.values.items() if not term.parts}
        for _ in range(self._unroller.trips(stmt, constants)):
            following = self._sequence(stmt.body, path)
            if following is None:
                return
            path = following
        self._rolled_loop(stmt, path)

    def _rolled_loop(self, stmt: Loop, path: SymbolicPath) -> None:
        changing = sorted(assigned_between_trips(stmt) & self._liveness.at_merge(stmt))
        inside = SymbolicPath(dict(path.values), path.bounds.copy(), [])
        start, first_register = inside.output, self._registers + 1
        olds = {self._receive(old, self._known.get(old, ANY), inside): old for old in changing}
        firsts = {new: path.values.get(old, FALSE) for new, old in olds.items()}
        end = self._sequence(stmt.body, inside)
        if end is None:
            path.output += [*(Assign(new, spell(first)) for new, first in firsts.items()), start]
            return

        def is_used_after(register: int, jump: Exit) -> bool:
            return jump.label not in self._blocks or olds[register] in self._blocks[jump.label].live

        carried = {new: Carried(firsts[new], end.values[old]) for new, old in olds.items()}
        trip = Trip(
            stmt, path.bounds, start, end, carried, first_register, self._large, is_used_after, self._fresh
        )
        if not normalise_loop(trip):
            for register, found in self._rings.narrowed(carried, path.bounds, end.bounds).items():
                self.loop_ranges[register] = meet(found, path.bounds.always[leaf(Var(register))])
        end.output += updates(carried, self._fresh)
        path.output += [Assign(register, spell(values.first)) for register, values in carried.items()]
        path.output.append(OpenStatement(Loop(stmt.site, ()), (start,)))

    def _merge(
        self,
        ends: Sequence[SymbolicPath | None],
        live: Live,
        before: SymbolicPath,
        choice: _Choice | None = None,
    ) -> SymbolicPath | None:
        paths = [path for path in ends if path is not None]
        if len(paths) < 2:
            return (
                replace(paths[0], output=before.output, guards=paths[0].guards or before.guards)
                if paths
                else None
            )
        merged = SymbolicPath(
            {}, KnownBounds.common([path.bounds for path in paths]), before.output, before.guards
        )
        for register in sorted(live):
            terms = [path.values.get(register, FALSE) for path in paths]
            if all(term == terms[0] for term in terms):
                merged.values[register] = terms[0]
            elif choice and all(read < choice.first_register for term in terms for read in registers(term)):
                chosen = select(choice.condition, terms[0], terms[1], merged.bounds)
                merged.values[register] = self._kept_small(chosen, merged)
            else:
                values = reduce(
                    hull, (path.bounds.range(term) for path, term in zip(paths, terms, strict=True))
                )
                target = self._receive(register, values, merged)
                for path, term in zip(paths, terms, strict=True):
                    path.output.append(Assign(target, spell(term)))
        return merged

    def _kept_small(self, term: Term, path: SymbolicPath) -> Term:
        if len(atoms(term)) <= _LARGEST_TERM:
            return term
        register = self._fresh()
        path.bounds.always[leaf(Var(register))] = path.bounds.range(term)
        path.output.append(Assign(register, spell(term)))
        self._large[register] = term
        return symbol(register)

    def _receive(self, old: int, values: Range, path: SymbolicPath) -> int:
        register = self._fresh()
        path.bounds.always[leaf(Var(register))] = values
        path.values[old] = symbol(register)
        return register

    def _fresh(self) -> int:
        self._registers += 1
        self._launch.always[leaf(Var(self._registers))] = ANY
        return self._registers


def _written(stmt: Store | Update, path: SymbolicPath) -> Expr:
    """A write keeps only the low bits anyway."""
    value = path.term(stmt.value)
    atom = value.atom
    if atom and atom.kind is Kind.WRAP and atom.number >= 8 * stmt.access.width:
        value = atom.arguments[0]
    return spell(value)


def _received(meet: Meet, path: SymbolicPath) -> Range:
    """Lanes may meet at different sites, so what they offer is known only for a block."""
    if meet.collective in (Collective.BALLOT, Collective.MATCH):
        return of_type(WARP_SIZE)
    if meet.mask is None and meet.collective is not Collective.SHUFFLE:
        offer = path.term(meet.offer)
        if offer == truth(offer, path.bounds):
            return (0, MAX_BLOCK_THREADS) if meet.collective is Collective.SUM else BOOLEAN
    return ANY
