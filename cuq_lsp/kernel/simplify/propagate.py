"""Rebuilds a body by running it on terms.

An assignment only records a term, which is written out where it is used. A new register is made for
each value that comes from outside, differs between paths, or grows too large, and it keeps that
value for as long as any term mentions it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import count

from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, WARP_SIZE
from cuq_lsp.kernel.simplify.conditions import select, truth
from cuq_lsp.kernel.simplify.facts import Facts
from cuq_lsp.kernel.simplify.liveness import Live, Liveness
from cuq_lsp.kernel.simplify.loops import Carried, invariant_ranges, symbol, updates
from cuq_lsp.kernel.simplify.normalise import normalise
from cuq_lsp.kernel.simplify.ranges import ANY, BOOLEAN, Range, hull, meet, of_type
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import FALSE, TRUE, Kind, Term, atoms, leaf, registers
from cuq_lsp.kernel.simplify.unroll import Unroller
from cuq_lsp.kernel.stmt import (
    Access,
    Assign,
    Assume,
    Block,
    Body,
    Collective,
    Exit,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    Return,
    Stmt,
    Store,
    Update,
)
from cuq_lsp.kernel.walk import assigned, map_expressions

_LARGEST_TERM = 24  # atoms


@dataclass(frozen=True)
class _Draft:
    """A statement whose bodies may still gain the assignments that a later merge needs."""

    make: Callable[..., Stmt]
    bodies: tuple["_Output", ...]


_Output = list["Stmt | _Draft | _Output"]


@dataclass
class _Path:
    values: dict[int, Term]  # by the register of the old body
    facts: Facts
    output: _Output

    def term(self, expr: Expr) -> Term:
        return normalise(expr, self.values, self.facts)

    def expr(self, expr: Expr) -> Expr:
        return spell(self.term(expr))

    def access(self, access: Access) -> Access:
        return Access(access.buffer, self.expr(access.offset), access.width, access.strong)


@dataclass(frozen=True)
class _Choice:
    """What chose between two paths, and the first register made after it."""

    condition: Term
    first_register: int


class Propagation:
    """`known` holds the `loop_ranges` of the propagation that made this body."""

    def __init__(self, body: Body, facts: Facts, known: Mapping[int, Range], unroller: Unroller) -> None:
        self.loop_ranges: dict[int, Range] = {}
        self._body, self._known, self._unroller = body, known, unroller
        self._start = facts.copy()
        self._liveness = Liveness(body)
        self._registers = 0
        self._labels = count(1)
        self._blocks: dict[int, tuple[int, list[_Path]]] = {}

    def run(self) -> Body:
        """No two blocks of the result share a label."""
        output: _Output = []
        self._sequence(self._body, _Path({}, self._start, output))
        return tuple(_finished(output))

    def _sequence(self, body: Body, path: _Path) -> _Path | None:
        """The path that reaches the end, if any does."""
        for stmt in body:
            following = self._statement(stmt, path)
            if following is None:
                return None
            path = following
        return path

    def _statement(self, stmt: Stmt, path: _Path) -> _Path | None:
        if isinstance(stmt, Assign):
            path.values[stmt.target] = self._kept_small(path.term(stmt.value), path)
        elif isinstance(stmt, Assume):
            return self._assume(stmt, path)
        elif isinstance(stmt, If):
            return self._branch(stmt, path)
        elif isinstance(stmt, Loop):
            return self._loop(stmt, path)
        elif isinstance(stmt, Block):
            return self._block(stmt, path)
        elif isinstance(stmt, Exit | Return):
            self._leave(stmt, path)
            return None
        else:
            path.output.append(self._action(stmt, path))
        return path

    def _action(self, stmt: Stmt, path: _Path) -> Stmt:
        if isinstance(stmt, Havoc):
            return Havoc(stmt.site, self._receive(stmt.target, of_type(stmt.bits), path), stmt.bits)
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

    def _assume(self, stmt: Assume, path: _Path) -> _Path | None:
        condition = truth(path.term(stmt.condition), path.facts)
        if condition != TRUE:
            path.output.append(Assume(stmt.site, spell(condition), stmt.because))
            path.facts.learn(condition)
        return None if condition == FALSE else path

    def _branch(self, stmt: If, path: _Path) -> _Path | None:
        condition = truth(path.term(stmt.condition), path.facts)
        if not condition.parts:
            return self._sequence(stmt.then if condition.constant else stmt.otherwise, path)
        choice = _Choice(condition, self._registers + 1)
        yes, no = (
            _Path(dict(path.values), path.facts.given(condition, holds), []) for holds in (True, False)
        )
        path.output.append(_Draft(partial(If, stmt.site, spell(condition)), (yes.output, no.output)))
        ends = [self._sequence(stmt.then, yes), self._sequence(stmt.otherwise, no)]
        return self._merge(ends, self._liveness.at_merge(stmt), path.output, choice)

    def _block(self, stmt: Block, path: _Path) -> _Path | None:
        outer, label = self._blocks, next(self._labels)
        exits: list[_Path] = []
        inside = replace(path, output=[])
        path.output.append(_Draft(partial(Block, label), (inside.output,)))
        self._blocks = {**outer, stmt.label: (label, exits)}
        end = self._sequence(stmt.body, inside)
        self._blocks = outer
        return self._merge([*exits, end], self._liveness.at_merge(stmt), path.output)

    def _leave(self, stmt: Exit | Return, path: _Path) -> None:
        if isinstance(stmt, Exit) and stmt.label in self._blocks:
            label, exits = self._blocks[stmt.label]
            exits.append(replace(path, output=[]))
            path.output += [exits[-1].output, Exit(label)]
        else:
            path.output.append(Return())

    def _loop(self, stmt: Loop, path: _Path) -> None:
        constants = {register: term.constant for register, term in path.values.items() if not term.parts}
        for _ in range(self._unroller.trips(stmt, constants)):
            following = self._sequence(stmt.body, path)
            if following is None:
                return
            path = following
        changing = sorted(assigned(stmt.body) & self._liveness.at_merge(stmt))
        inside = _Path(dict(path.values), path.facts.copy(), [])
        trip = inside.output
        firsts = {old: path.values.get(old, FALSE) for old in changing}
        new = {old: self._receive(old, self._known.get(old, ANY), inside) for old in changing}
        path.output += [Assign(new[old], spell(firsts[old])) for old in changing]
        end = self._sequence(stmt.body, inside)
        if end is None:
            path.output.append(trip)
            return
        carried = {new[old]: Carried(firsts[old], end.values[old]) for old in changing}
        end.output += updates(carried, self._fresh)
        path.output.append(_Draft(partial(Loop, stmt.site), (trip,)))
        for register, found in invariant_ranges(carried, path.facts, end.facts).items():
            self.loop_ranges[register] = meet(found, path.facts.always[leaf(Var(register))])

    def _merge(
        self, ends: Sequence[_Path | None], live: Live, output: _Output, choice: _Choice | None = None
    ) -> _Path | None:
        paths = [path for path in ends if path is not None]
        if len(paths) < 2:
            return replace(paths[0], output=output) if paths else None
        merged = _Path({}, Facts.common([path.facts for path in paths]), output)
        for register in sorted(live):
            terms = [path.values.get(register, FALSE) for path in paths]
            if all(term == terms[0] for term in terms):
                merged.values[register] = terms[0]
            elif choice and all(read < choice.first_register for term in terms for read in registers(term)):
                chosen = select(choice.condition, terms[0], terms[1], merged.facts)
                merged.values[register] = self._kept_small(chosen, merged)
            else:
                values = reduce(
                    hull, (path.facts.range(term) for path, term in zip(paths, terms, strict=True))
                )
                target = self._receive(register, values, merged)
                for path, term in zip(paths, terms, strict=True):
                    path.output.append(Assign(target, spell(term)))
        return merged

    def _kept_small(self, term: Term, path: _Path) -> Term:
        if len(atoms(term)) <= _LARGEST_TERM:
            return term
        register = self._fresh()
        path.facts.always[leaf(Var(register))] = path.facts.range(term)
        path.output.append(Assign(register, spell(term)))
        return symbol(register)

    def _receive(self, old: int, values: Range, path: _Path) -> int:
        register = self._fresh()
        path.facts.always[leaf(Var(register))] = values
        path.values[old] = symbol(register)
        return register

    def _fresh(self) -> int:
        self._registers += 1
        return self._registers


def _written(stmt: Store | Update, path: _Path) -> Expr:
    """A write keeps only the low bits anyway."""
    value = path.term(stmt.value)
    atom = value.atom
    if atom and atom.kind is Kind.WRAP and atom.number >= 8 * stmt.access.width:
        value = atom.arguments[0]
    return spell(value)


def _received(meet: Meet, path: _Path) -> Range:
    """Lanes may meet at different sites, so what they offer is known only for a block."""
    if meet.collective in (Collective.BALLOT, Collective.MATCH):
        return of_type(WARP_SIZE)
    if meet.mask is None and meet.collective is not Collective.SHUFFLE:
        offer = path.term(meet.offer)
        if offer == truth(offer, path.facts):
            return (0, MAX_BLOCK_THREADS) if meet.collective is Collective.SUM else BOOLEAN
    return ANY


def _finished(output: _Output) -> Iterator[Stmt]:
    for item in output:
        if isinstance(item, list):
            yield from _finished(item)
        elif isinstance(item, _Draft):
            yield item.make(*(tuple(_finished(body)) for body in item.bodies))
        else:
            yield item
