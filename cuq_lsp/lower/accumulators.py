"""Judges what a kernel does with the registers of `wgmma` and `tcgen05.ld`, on every path through it.

A result is in flight until a wait covers it, and A's registers stay in use as long. A fence must come between
any other access and the instruction. A mere move is no access, since the compiler chooses the registers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeGuard

from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.expr import RANK, ZERO, Binary, Const, Expr, Float, Op, Select, Var, Wrap
from cuq_lsp.kernel.origin import (
    ACCUMULATOR,
    MATRIX_FENCE,
    MULTIPLICAND,
    REGISTER_READ,
    REGISTER_WRITE,
    TENSOR_LOADED,
    BufferOrigin,
    Shape,
)
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, Buffer, Space
from cuq_lsp.kernel.stmt import (
    Access,
    Assign,
    Block,
    Body,
    Commit,
    Drain,
    Exit,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Queue,
    Return,
    Stmt,
    Store,
    Unsupported,
)
from cuq_lsp.kernel.walk import (
    expressions,
    map_bodies,
    operands,
    site_of,
    statements,
    subexpressions,
    target_of,
    variables,
)
from cuq_lsp.lower.output.emitter import Emitter

_OLDEST = 8  # commits; a wait that leaves more groups pending covers nothing here
_UNFENCED = "a `wgmma` that no `wgmma.fence` parts from the last use of its registers"
_REFILLED = "a `wgmma` whose registers of A may get new values before a wait covers it"
_UNFINISHED = "a use of an accumulator that a `wgmma` may still be writing"
_OVERWRITTEN = "a new value for a variable whose asynchronous result no wait may have covered"
_NOT_LOADED = "a use of a result of `tcgen05.ld` that may come before `tcgen05.wait::ld`"
_SHAPE = re.compile(r"m64n\d+k\d+")
_RESULTS = (ACCUMULATOR, TENSOR_LOADED)
_MARKS = (ACCUMULATOR, MULTIPLICAND, REGISTER_READ, REGISTER_WRITE)


def with_checked_accumulators(out: Emitter, body: Body) -> Body:
    """Takes out the marks, which are empty branches, and puts in what is wrong."""
    if not out.marks_registers:
        return body
    roles = {site: out.operation_of(site) for site in map(site_of, statements(body)) if site}
    analysis = _Analysis(out, body, roles)
    analysis.follow(body, _State())
    analysis.refuse_dropped_results()
    return _Rewriter(out, analysis, roles).body(body)


@dataclass
class _State:
    """Ages count the commits since an instruction was issued. A local buffer is a register, below 0."""

    in_flight: dict[int, int] = field(default_factory=dict)  # by each register that holds such a result
    # The rest is by the registers that values were first made in.
    in_use: dict[int, int] = field(default_factory=dict)
    touched: set[int] = field(default_factory=set)  # since the last fence
    issued: set[int] = field(default_factory=set)  # likewise
    is_fenced: bool = False

    def merged(self, other: "_State | None") -> "_State":
        other = other or self
        ages = (
            mine | {key: min(age, mine.get(key, age)) for key, age in theirs.items()}
            for mine, theirs in ((self.in_flight, other.in_flight), (self.in_use, other.in_use))
        )
        touched, issued = self.touched | other.touched, self.issued | other.issued
        return _State(next(ages), next(ages), touched, issued, self.is_fenced and other.is_fenced)


def _either(first: _State | None, second: _State | None) -> _State | None:
    return first.merged(second) if first else second


def _moved(value: Expr) -> tuple[set[int], set[int]]:
    """The registers whose value it passes on as it is, and those that it computes with."""
    match value:
        case Var(index):
            return {index}, set()
        case Wrap(bits, _, inner) if bits >= 32:
            return _moved(inner)
        case Select(condition, then, otherwise):
            arms = _moved(then), _moved(otherwise)
            return arms[0][0] | arms[1][0], arms[0][1] | arms[1][1] | variables(condition)
    return set(), variables(value)


def _data(value: Expr) -> set[int]:
    """Its registers, but for those that only choose between values, as the index of an array does."""
    if isinstance(value, Select):
        return _data(value.then) | _data(value.otherwise)
    return {value.index} if isinstance(value, Var) else set().union(*map(_data, operands(value)))


class _Analysis:
    def __init__(self, out: Emitter, body: Body, roles: dict[int, str]) -> None:
        self._out, self._roles = out, roles
        self.refusals: dict[int, str] = {}  # by the `id` of a statement
        self.early_uses: dict[int, set[int]] = defaultdict(set)
        self.early_writes: dict[int, set[int]] = defaultdict(set)
        self.holders: set[int] = set()  # that ever hold a result in flight
        self._exits: dict[int, _State | None] = {}
        # Lowering works out integers where they are used, so only their operands have a time of their own.
        self._sources, self._data = Dependences[int](), Dependences[int]()
        self.results = {each.target: each.site for each in statements(body) if self.is_result(each)}
        for stmt in statements(body):
            if (move := self._move(stmt)) and not any(isinstance(e, Float) for e in subexpressions(move[1])):
                self._sources.add(move[0], variables(move[1]))
                self._data.add(move[0], _data(move[1]))
        self._made = {target for stmt in statements(body) if (target := self._makes(stmt)) is not None}
        writes = Counter(stmt.target for stmt in statements(body) if isinstance(stmt, Assign))
        self._reassigned = {register for register, count in writes.items() if count > 1}
        self._needed: set[int] = set()  # results that are read, or that a later instruction adds to
        self._repeated: dict[int, int] = {}  # results that are made again while in flight, by statement
        marks = (each for each in statements(body) if isinstance(each, If))
        marked = (variables(s.condition) for s in marks if self.role(s) in (ACCUMULATOR, MULTIPLICAND))
        self._operands = self._made.intersection(self._sources.behind(set().union(*marked)))
        self._derived = self._sources.ahead(self.results)

    def role(self, stmt: Stmt) -> str:
        """Of the register that a mark names."""
        role = self._roles[stmt.site] if isinstance(stmt, If) else ""
        return role if role in _MARKS else ""

    def is_result(self, stmt: Stmt) -> TypeGuard[Havoc]:
        return isinstance(stmt, Havoc) and self._roles[stmt.site] in _RESULTS

    def origins(self, registers: set[int]) -> set[int]:
        return self._made.intersection(self._sources.behind(registers))

    def refuse_dropped_results(self) -> None:
        """No variable keeps these, so the next execution starts afresh in the same registers."""
        self.refusals |= {
            key: _OVERWRITTEN for key, each in self._repeated.items() if each not in self._needed
        }

    def follow(self, body: Body, start: _State) -> _State | None:
        """None if no thread falls off the end. It changes the state that it is given."""
        state: _State | None = start
        for stmt in body:
            state = state and self._after(stmt, state)
        return state

    def _after(self, stmt: Stmt, state: _State) -> _State | None:
        match stmt:
            case Exit(label):
                self._exits[label] = _either(state, self._exits.get(label))
                return None
            case Return():
                return None
            case Block(label, inner):
                return _either(self.follow(inner, state), self._exits.pop(label, None))
            case Loop(_, inner):
                while (wider := state.merged(self.follow(inner, state.merged(None)))) != state:
                    state = wider
                return None
            case If(_, condition, then, otherwise) if not self.role(stmt):
                self._use(stmt, variables(condition), state)
                return _either(self.follow(then, state.merged(None)), self.follow(otherwise, state))
            case If(_, condition) if self.role(stmt) == REGISTER_READ:
                self._use(stmt, variables(condition), state)
            case If(_, Binary(_, old, new)) if self.role(stmt) == REGISTER_WRITE:
                if not _moved(new)[0] & state.in_flight.keys():  # as when the next `wgmma` takes it over
                    self.early_writes[id(stmt)] |= _moved(old)[0] & state.in_flight.keys()
                if (self.origins(_moved(old)[0]) - self.origins(_moved(new)[0])) & state.in_use.keys():
                    self.refusals[id(stmt)] = _REFILLED
            case If(_, condition):
                self._hand_over(stmt, variables(condition), state)
            case Operate(_, Commit(Queue.MATRIX)):
                for ages in (state.in_flight, state.in_use):
                    ages.update({key: min(age + 1, _OLDEST) for key, age in ages.items()})
            case Operate(_, Drain(Queue.MATRIX, pending)):
                state.in_flight, state.in_use = (
                    {key: age for key, age in ages.items() if age <= pending}
                    for ages in (state.in_flight, state.in_use)
                )
            case Meet(site) if self._roles[site] == MATRIX_FENCE:
                state.touched, state.issued, state.is_fenced = set(), set(), True
            case _:
                self._compute(stmt, state)
        return state

    def _hand_over(self, mark: If, registers: set[int], state: _State) -> None:
        origins = self.origins(registers)
        self._needed |= origins if registers & state.in_flight.keys() else set()
        shapes = {self._shape(self.results[each]) for each in origins & state.issued} - {
            self._shape(mark.site)
        }
        if not state.is_fenced or origins & state.touched or shapes:
            self.refusals[id(mark)] = _UNFENCED
        if self.role(mark) == MULTIPLICAND:
            self.early_uses[id(mark)] |= registers & state.in_flight.keys()
            state.in_use |= dict.fromkeys(
                origins | self._reassigned.intersection(self._data.behind(registers)), 0
            )

    def _shape(self, site: int) -> str:
        return "".join(_SHAPE.findall(self._out.ptx_of(site)))

    def _compute(self, stmt: Stmt, state: _State) -> None:
        move, target = self._move(stmt), target_of(stmt)
        passed, used = _moved(move[1]) if move else (set(), set().union(*map(variables, expressions(stmt))))
        self._use(stmt, used, state)
        ages = (
            [0]
            if self.is_result(stmt)
            else [state.in_flight[each] for each in passed & state.in_flight.keys()]
        )
        if isinstance(stmt, Store) and move and move[0] in state.in_flight and not ages:
            self.early_writes[id(stmt)].add(move[0])
        if self.is_result(stmt) and self._roles[stmt.site] == ACCUMULATOR:
            state.issued.add(stmt.target)
            self._repeated |= {id(stmt): stmt.target} if stmt.target in state.in_flight else {}
        if target is not None:
            state.in_flight.pop(target, None)
        if ages and (holder := move[0] if move else target) is not None:
            state.in_flight[holder] = min(*ages, state.in_flight.get(holder, _OLDEST))
            self.holders.add(holder)
        if target in self._operands and target not in self.results:
            state.touched.add(target)
        if target in state.in_use:
            self.refusals[id(stmt)] = _REFILLED

    def _use(self, stmt: Stmt, registers: set[int], state: _State) -> None:
        if derived := {each for each in registers if each in self._derived}:
            self.early_uses[id(stmt)] |= derived & state.in_flight.keys()
            results = self.origins(derived) & self.results.keys()
            state.touched |= results
            self._needed |= results

    def _move(self, stmt: Stmt) -> tuple[int, Expr] | None:
        """Where it puts which value, if that is in the thread's own variables."""
        if isinstance(stmt, Load | Store) and self._out.buffers[stmt.access.buffer].space is Space.LOCAL:
            whole = -1 - stmt.access.buffer
            return (stmt.target, Var(whole)) if isinstance(stmt, Load) else (whole, stmt.value)
        return (stmt.target, stmt.value) if isinstance(stmt, Assign) else None

    def _makes(self, stmt: Stmt) -> int | None:
        move = self._move(stmt)
        is_made = move is None or any(isinstance(each, Float) for each in subexpressions(move[1]))
        return target_of(stmt) if is_made else None


class _Rewriter:
    """Where a use may come early, each result carries the number of its group. An early use then races with
    the instruction's write, on a cell that stands for the thread's accumulators.
    """

    def __init__(self, out: Emitter, analysis: _Analysis, roles: dict[int, str]) -> None:
        self._out, self._analysis = out, analysis
        loads = TENSOR_LOADED in roles.values()
        is_early = any(analysis.early_uses.values()) or any(analysis.early_writes.values())
        self._counts = is_early and not loads and min(analysis.holders) >= 0
        self._unfinished = _NOT_LOADED if loads else _UNFINISHED
        self._groups: dict[int, int] = defaultdict(out.register)
        self._committed, self._done = Var(out.register()), Var(out.register())
        self._place = min(roles, default=0)  # the site of the latest statement that has one

    def body(self, body: Body) -> Body:
        return tuple(new for stmt in body for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Iterator[Stmt]:
        analysis, self._place = self._analysis, site_of(stmt) or self._place
        early = analysis.early_uses.get(id(stmt))
        if reason := analysis.refusals.get(id(stmt), self._unfinished if early and not self._counts else ""):
            yield Unsupported(self._out.site_beside(self._place, reason))
        elif early:
            yield self._race_unless_done(early)
        elif lost := analysis.early_writes.get(id(stmt)):
            yield self._refusal_unless_done(lost)
        if not analysis.role(stmt):
            yield from self._count(stmt) if self._counts else ()
            yield map_bodies(stmt, self.body)

    def _count(self, stmt: Stmt) -> Iterator[Stmt]:
        committed, done, target = self._committed, self._done, target_of(stmt)
        following = Binary(Op.ADD, committed, Const(1))
        match stmt:
            case Operate(_, Commit(Queue.MATRIX)):
                yield Assign(committed.index, following)
            case Operate(_, Drain(Queue.MATRIX, pending)):
                yield Assign(done.index, Binary(Op.MAX, done, Binary(Op.SUB, committed, Const(pending))))
            case _ if target is not None and target in self._analysis.holders:
                group = self._group(stmt.value) if isinstance(stmt, Assign) else ZERO
                yield Assign(self._groups[target], following if self._analysis.is_result(stmt) else group)

    def _group(self, value: Expr) -> Expr:
        match value:
            case Var(index) if index in self._analysis.holders:
                return Var(self._groups[index])
            case Wrap(_, _, inner):
                return self._group(inner)
            case Select(condition, then, otherwise):
                return Select(condition, self._group(then), self._group(otherwise))
        return ZERO

    def _refusal_unless_done(self, registers: set[int]) -> Stmt:
        """No race, since the compiler may give the new value other registers."""
        refusal = Unsupported(self._out.site_beside(self._place, _OVERWRITTEN))
        return self._unless_done(registers, (refusal,)) if self._counts else refusal

    def _race_unless_done(self, registers: set[int]) -> Stmt:
        out, analysis = self._out, self._analysis
        origin = BufferOrigin("accumulators", Shape(1), indexed=True, alignment=1)
        cells = out.buffer("accumulators", Buffer(Space.SHARED, MAX_BLOCK_THREADS), origin)
        issued = max(analysis.results[each] for each in analysis.origins(registers) & analysis.results.keys())
        write = Store(
            out.site_beside(issued, "matrix multiplication"), Access(cells, RANK, 1, queue=Queue.MATRIX), ZERO
        )
        read = Load(out.site_beside(self._place, "read"), out.register(), Access(cells, RANK, 1))
        return self._unless_done(registers, (write, read))

    def _unless_done(self, registers: set[int], body: Body) -> Stmt:
        latest = reduce(
            lambda a, b: Binary(Op.MAX, a, b), (self._group(Var(each)) for each in sorted(registers))
        )
        return If(self._out.site_beside(self._place, "branch"), Binary(Op.LT, self._done, latest), body)
