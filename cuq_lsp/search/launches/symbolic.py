"""Runs one thread symbolically, with its loops unrolled a few times.

Names that belong to the thread end in `OWN`, so that replacing it gives the text for a second thread.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, assert_never

from cuq_lsp.kernel.evaluate import count
from cuq_lsp.kernel.expr import (
    Binary,
    Const,
    Count,
    Expr,
    Float,
    FloatOp,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
    is_index,
)
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import (
    Assert,
    Assign,
    Assume,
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
from cuq_lsp.kernel.walk import assigned, statements
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.smt import terms as smt
from cuq_lsp.smt.terms import Formula, Term

OWN = "@"
_OPEN_ROUNDS = 3  # of a loop that may end in each
_FIXED_ROUNDS = 33  # of a loop that is known to go on
_MOST_LINES = 2500
# Counts of meetings are kept as registers, whose real numbers start at 1.
_BLOCK_BARRIERS, _WARP_BARRIERS = -1, -2


class Visit(NamedTuple):
    """One occurrence of an access, a meeting or a failed assertion."""

    guard: Formula
    offset: Term
    block_barriers: Term  # how many the thread has passed
    warp_barriers: Term


class Transfer(NamedTuple):
    """A value that is read or written."""

    buffer: int
    width: int
    guard: Formula
    offset: Term
    value: Term


@dataclass
class _State:
    guard: Formula
    registers: dict[int, Term]

    def under(self, guard: Formula) -> "_State":
        return _State(guard, dict(self.registers))


def name_of(leaf: Param | Special) -> str:
    if isinstance(leaf, Param):
        return f"argument{leaf.index}"
    return f"{leaf.geometry.value}{leaf.axis}{OWN if is_index(leaf) else ''}"


class SymbolicThread:
    def __init__(self, facts: StaticFacts, requirements: Requirements, offset_limit: int) -> None:
        self.lines: list[str] = []
        self.ranges: list[Formula] = []
        self.visits: dict[int, list[Visit]] = defaultdict(list)
        self.inputs: list[Transfer] = []  # reads of memory as it was at launch, unless written first
        self._facts, self._offset_limit = facts, offset_limit
        self._pinned = requirements.pinned
        self._exits: dict[int, list[_State]] = defaultdict(list)
        self._own_stores: dict[int, list[Transfer]] = defaultdict(list)
        self._returns: list[Formula] = []
        self._recording = True
        start = _State(True, {})
        self.admitted = smt.both(*(smt.truth(self._term(each, start)) for each in requirements.conditions))
        self.returns = smt.either(self._body(facts.kernel.body, start).guard, *self._returns)

    def leaf(self, leaf: Param | Special) -> Term:
        return self._pinned.get(leaf, name_of(leaf))

    def _body(self, body: Body, state: _State) -> _State:
        for stmt in body:
            if state.guard is False:
                break
            if isinstance(stmt, Block) or self._facts.needed.has(stmt):
                state = self._statement(stmt, state)
        return state

    def _statement(self, stmt: Stmt, state: _State) -> _State:
        match stmt:
            case If(_, condition, then, otherwise):
                test = smt.truth(self._term(condition, state))
                arms = ((then, test), (otherwise, smt.negated(test)))
                return self._merge(
                    [self._body(arm, state.under(self._also(state, each))) for arm, each in arms]
                )
            case Loop():
                self._loop(stmt, state)
                state.guard = False
            case Block(label, body):
                outer, self._exits[label] = self._exits[label], []
                state = self._merge([self._body(body, state), *self._exits[label]])
                self._exits[label] = outer
            case Exit(label):
                self._exits[label].append(state.under(state.guard))
                state.guard = False
            case Return():
                self._returns.append(state.guard)
                state.guard = False
            case Unsupported():
                state.guard = False
            case Assume(site, condition):
                holds = smt.truth(self._term(condition, state))
                if isinstance(stmt, Assert):
                    self._visit(site, 0, state.under(self._also(state, smt.negated(holds))))
                state.guard = self._also(state, holds)
            case Assign(target, value):
                state.registers[target] = self._term(value, state)
            case Havoc(_, target):
                state.registers[target] = 0
            case Meet():
                self._meet(stmt, state)
            case Fence() | Operate():
                pass
            case Load() | Store() | Update():
                self._access(stmt, state)
            case _:
                assert_never(stmt)
        return state

    def _loop(self, loop: Loop, state: _State) -> None:
        open_rounds = 0
        for _ in range(_FIXED_ROUNDS):
            if state.guard is False or open_rounds == _OPEN_ROUNDS or len(self.lines) > _MOST_LINES:
                break
            departures = self._count_departures()
            state = self._body(loop.body, state.under(state.guard))
            open_rounds += self._count_departures() > departures
        if state.guard is not False:
            self._skip_rounds(loop, state)

    def _skip_rounds(self, loop: Loop, state: _State) -> None:
        """Goes on to the last round, knowing nothing of what the loop changes."""
        changed = assigned(loop.body)
        if any(isinstance(stmt, Meet) for stmt in statements(loop.body)):
            changed |= {_BLOCK_BARRIERS, _WARP_BARRIERS}
        state.registers |= {register: self._unknown() for register in sorted(changed)}
        recording, self._recording = self._recording, False
        self._body(loop.body, state)
        self._recording = recording

    def _count_departures(self) -> int:
        return len(self._returns) + sum(map(len, self._exits.values()))

    def _meet(self, stmt: Meet, state: _State) -> None:
        self._visit(stmt.site, 0, state)
        if stmt.mask is None or stmt.collective is Collective.SYNC:
            counter = _BLOCK_BARRIERS if stmt.mask is None else _WARP_BARRIERS
            state.registers[counter] = self._named(smt.binary(Op.ADD, state.registers.get(counter, 0), 1))
        if stmt.target is not None:
            state.registers[stmt.target] = self._unknown()

    def _access(self, stmt: MemoryStmt, state: _State) -> None:
        buffer, width = stmt.access.buffer, stmt.access.width
        offset = self._term(stmt.access.offset, state)
        state.guard = self._also(state, smt.within(0, offset, self._offset_limit - width))
        self._visit(stmt.site, offset, state)
        space = self._facts.kernel.buffers[buffer].space
        if isinstance(stmt, Store):
            if space is Space.LOCAL:
                value = self._named(smt.wrapped(8 * width, False, self._term(stmt.value, state)))
                self._own_stores[buffer].append(Transfer(buffer, width, state.guard, offset, value))
            return
        if space is Space.LOCAL:
            value = self._stored(buffer, offset, width)
        elif (
            space is Space.GLOBAL
            and buffer not in self._facts.flags
            and stmt.target in self._facts.needed.values
        ):
            value = self._named(f"(memory {buffer} {width} {smt.text(offset)})")
            self.inputs.append(Transfer(buffer, width, state.guard, offset, value))
        else:
            value = self._unknown()
        self.ranges.append(smt.within(0, value, (1 << 8 * width) - 1))
        state.registers[stmt.target] = value

    def _stored(self, buffer: int, offset: Term, width: int) -> Term:
        """The part of the thread's latest store to local memory that a load finds."""
        value = self._unknown()
        for store in self._own_stores[buffer]:
            for skipped in range(0, store.width - width + 1, width):
                here = smt.both(
                    store.guard, smt.relation(Op.EQ, smt.binary(Op.ADD, store.offset, skipped), offset)
                )
                part = smt.binary(Op.MOD, smt.binary(Op.SHR, store.value, 8 * skipped), 1 << 8 * width)
                value = self._named(smt.choose(here, store.value if store.width == width else part, value))
        return value

    def _visit(self, site: int, offset: Term, state: _State) -> None:
        if self._recording:
            barriers = (state.registers.get(counter, 0) for counter in (_BLOCK_BARRIERS, _WARP_BARRIERS))
            self.visits[site].append(Visit(state.guard, offset, *barriers))

    def _merge(self, states: list[_State]) -> _State:
        live = [state for state in states if state.guard is not False]
        merged = live.pop() if live else _State(False, {})
        for state in live:
            for register in sorted(state.registers.keys() | merged.registers.keys()):
                values = state.registers.get(register, 0), merged.registers.get(register, 0)
                merged.registers[register] = self._named(smt.choose(state.guard, *values))
            merged.guard = self._named_formula(smt.either(state.guard, merged.guard))
        return merged

    def _term(self, expr: Expr, state: _State) -> Term:
        match expr:
            case Const(value):
                return value
            case Var(index):
                return state.registers.get(index, 0)
            case Param() | Special():
                return self.leaf(expr)
            case Binary(op, left, right):
                return self._named(smt.binary(op, self._term(left, state), self._term(right, state)))
            case Wrap(bits, signed, operand):
                return self._named(smt.wrapped(bits, signed, self._term(operand, state)))
            case Select(condition, then, otherwise):
                test = smt.truth(self._term(condition, state))
                return self._named(smt.choose(test, self._term(then, state), self._term(otherwise, state)))
            case Count(what, operand):
                known = self._term(operand, state)
                return count(what, known) if isinstance(known, int) else self._unknown(64)
            case Float(op):
                return self._unknown(1 if op in (FloatOp.EQ, FloatOp.LT, FloatOp.LE) else None)
            case _:
                assert_never(expr)

    def _also(self, state: _State, condition: Formula) -> Formula:
        return self._named_formula(smt.both(state.guard, condition))

    def _unknown(self, highest: int | None = None) -> Term:
        name = f"unknown{len(self.lines)}{OWN}"
        self.lines.append(f"(declare-const {name} Int)")
        if highest is not None:
            self.ranges.append(smt.within(0, name, highest))
        return name

    def _named(self, term: Term) -> Term:
        return self._define(term, "Int") if isinstance(term, str) else term

    def _named_formula(self, formula: Formula) -> Formula:
        return self._define(formula, "Bool") if isinstance(formula, str) else formula

    def _define(self, text: str, sort: str) -> str:
        if not text.startswith("("):
            return text
        name = f"term{len(self.lines)}{OWN}"
        self.lines.append(f"(define-fun {name} () {sort} {text})")
        return name
