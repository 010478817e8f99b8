"""Compiles a kernel to a Python generator function, one generator for each thread.

A thread yields where it has to wait for the machine: at a meeting, and before an operation whose
place in the schedule matters. Everything else is a direct call.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache, lru_cache, partial
from types import CodeType
from typing import Any, assert_never

from cuq_lsp.kernel import evaluate
from cuq_lsp.kernel.dataflow import BufferValue, inputs
from cuq_lsp.kernel.expr import (
    Binary,
    Const,
    Count,
    Expr,
    Float,
    FloatOp,
    Geometry,
    Op,
    Param,
    Select,
    Special,
    Var,
    Wrap,
)
from cuq_lsp.kernel.floats import apply_float
from cuq_lsp.kernel.stmt import (
    Assert,
    Assign,
    Assume,
    Block,
    Body,
    Choice,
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
from cuq_lsp.kernel.walk import operands, target_of
from cuq_lsp.search.machine import poison
from cuq_lsp.search.machine.loops import loop_controls
from cuq_lsp.search.machine.points import Halt, Point, Stop
from cuq_lsp.search.machine.runner import Arrival, PendingOperation, Waiting
from cuq_lsp.search.machine.static_facts import StaticFacts

TOO_DEEP = "its loops and branches nest too deeply"
ITERATIONS_PER_COUNT = 16
_DEEPEST_EXPRESSION = 40  # Python's parser gives up at some 200 parentheses
_WIDEST_SHIFT = 4096
_INFIX = {Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ, Op.NE, Op.LT, Op.LE}
_INFIX_BY_POSITIVE = {Op.DIV: "//", Op.MOD: "%", Op.SHL: "<<", Op.SHR: ">>"}
_CONNECTIVES = {Op.BOTH: "&", Op.EITHER: "|"}
_TRUTH_VALUED = {Op.EQ, Op.NE, Op.LT, Op.LE, Op.BOTH, Op.EITHER}
_PREFIXES = {
    Geometry.THREAD_IDX: "thread",
    Geometry.BLOCK_IDX: "block",
    Geometry.BLOCK_DIM: "threads",
    Geometry.GRID_DIM: "blocks",
}
_HEADER = """def bind(machine, memory, launch):
 load, store, locate = memory.load, memory.store, memory.locate
 load_uncontested = memory.load_uncontested
 peek, commit, hold, fence = memory.peek, memory.commit, memory.hold, memory.fence
 count_iterations, skip_if_spinning = machine.count_iterations, machine.skip_if_spinning
 unknown = machine.unknown
 threads0, threads1, threads2 = launch.block
 blocks0, blocks1, blocks2 = launch.grid
 [{arguments}] = launch.arguments
 def thread(t, thread0, thread1, thread2, block0, block1, block2):
  if False: yield
  leaving = None
  iterations = {registers}0
"""


class Detail(Enum):
    SKELETON = "skeleton"  # computes only what `StaticFacts.needed` lists
    EXACT = "exact"
    STEPWISE = "stepwise"  # exact, and yields before every access and fence


class TooDeep(Exception):
    """Python will not compile statements that nest this deeply."""


def compile_kernel(facts: StaticFacts, detail: Detail, finds_cycles: bool = False) -> Callable[..., Any]:
    """Gives `bind(machine, memory, launch)`, which gives the generator function."""
    writer = _Writer(facts, detail, finds_cycles)
    try:
        writer.body(facts.kernel.body)
        exec(_bytecode(writer.source()), writer.names)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise TooDeep from error
    bind: Callable[..., Any] = writer.names["bind"]
    return bind


@lru_cache(maxsize=16)
def _bytecode(source: str) -> CodeType:
    """Kernels that differ only in their orderings have the same source."""
    return compile(source, "<kernel>", "exec")


@cache
def _float_function(op: FloatOp, bits: int) -> Callable[..., int]:
    """The data of a search has few values."""
    return lru_cache(maxsize=256)(partial(apply_float, op, bits))


def _shift(op: Op, value: int, distance: int) -> int:
    if abs(distance) > _WIDEST_SHIFT:
        raise Halt(Stop.OUT_OF_RANGE)
    return evaluate.OPERATORS[op](value, distance)


class _Writer:
    """Python has no labelled break: an `Exit` puts its label in `leaving`, which what follows tests."""

    def __init__(self, facts: StaticFacts, detail: Detail, finds_cycles: bool) -> None:
        self.finds_cycles = finds_cycles
        self.facts = facts
        self.detail = detail
        self.names: dict[str, Any] = {
            **{used.__name__: used for used in (Arrival, Halt, PendingOperation, Stop, Waiting)},
            **{used.__name__: used for used in (poison.select, poison.shadow)},
        }
        self._lines: list[str] = []
        self._depth = 2
        self._registers: set[int] = set()
        self._labels: set[int] = set()  # of the blocks around this statement
        self._labels_in_loop: set[int] = set()  # those within the innermost loop
        self._escapes: set[int] = set()  # labels that break out of that loop

    def source(self) -> str:
        header = _HEADER.format(
            arguments=", ".join(f"argument{index}" for index in range(len(self.facts.kernel.params))),
            registers="".join(f"r{index} = " for index in sorted(self._registers)),
        )
        return header + "\n".join([*self._lines, " return thread"])

    def body(self, body: Body) -> set[int]:
        """Gives the labels that `leaving` may hold afterwards."""
        leaving: set[int] = set()
        remaining = iter(filter(self._is_kept, body))
        for stmt in remaining:
            if not leaving:
                leaving = self._statement(stmt)
                continue
            with self._suite("if leaving is None:"):
                more = self._statement(stmt)
                while not more and (following := next(remaining, None)) is not None:
                    more = self._statement(following)
            leaving |= more
        return leaving

    def _is_kept(self, stmt: Stmt) -> bool:
        return self.detail is not Detail.SKELETON or isinstance(stmt, Block) or self.facts.needed.has(stmt)

    def _statement(self, stmt: Stmt) -> set[int]:
        match stmt:
            case If():
                return self._branch(stmt)
            case Loop():
                return self._loop(stmt)
            case Block():
                return self._block(stmt)
            case Exit(label) if label in self._labels:
                self._line(f"leaving = {label}")
                return self._leave({label})
            case Exit() | Return():
                self._line("return")
            case Assign(target, value):
                self._line(f"r{target} = {self._expression(value)}")
            case Choice(_, target):
                self._line(f"r{target} = 0")
            case Havoc(site, target):
                self._line(
                    f"r{target} = " + (f"unknown(0, {site})" if self.facts.steering.has(stmt) else "0")
                )
            case Assert(site, _, because, value):
                operands = f"t, Stop.{because.name}, {site}, {self._expression(value)}"
                self._line(f"t.sites |= {self.facts.site_bits[site]}")
                self._line(f"if not {self._condition(stmt)}: machine.fail({operands})")
            case Assume(site, _, because):
                self._line(f"if not {self._condition(stmt)}: raise Halt(Stop.{because.name}, {site})")
            case Operate():
                self._operate(stmt)
            case Unsupported(site):
                self._line(f"raise Halt(Stop.UNSUPPORTED, {site})")
            case Meet():
                self._meet(stmt)
            case Fence():
                self._fence(stmt)
            case Load() | Store() | Update():
                self._access(stmt)
            case _:
                assert_never(stmt)
        return set()

    def _branch(self, stmt: If) -> set[int]:
        with self._suite(f"if {self._condition(stmt)}:"):
            leaving = self.body(stmt.then)
        if stmt.otherwise:
            with self._suite("else:"):
                leaving |= self.body(stmt.otherwise)
        return leaving

    def _condition(self, stmt: If | Assume) -> str:
        """Poison may decide a branch that has no bearing on any race."""
        text = self._controlling(stmt.condition, stmt.site)
        harmless = self._is_uncertain(stmt.condition) and not self.facts.steering.has(stmt)
        return f"shadow({text})" if harmless else text

    def _controlling(self, expr: Expr, site: int) -> str:
        """A condition, an address, a mask or a lane."""
        text = self._expression(expr)
        is_reported = self.facts.reports_uses and self._is_uncertain(expr)
        return f"machine.use(t, {site}, {text})" if is_reported else text

    def _block(self, stmt: Block) -> set[int]:
        outer = self._labels, self._labels_in_loop
        self._labels, self._labels_in_loop = (labels | {stmt.label} for labels in outer)
        leaving = self.body(stmt.body)
        self._labels, self._labels_in_loop = outer
        if stmt.label in leaving:
            self._line(f"if leaving == {stmt.label}: leaving = None")
        return leaving - {stmt.label}

    def _loop(self, stmt: Loop) -> set[int]:
        outer = self._labels_in_loop, self._escapes
        self._labels_in_loop, self._escapes = set(), set()
        carried = None if self.finds_cycles else self.facts.carried.get(id(stmt))
        mark = f"mark{len(self._lines)}"
        control = loop_controls(self.facts).get(id(stmt)) if self.finds_cycles else None
        if carried is not None or control:
            self._line(f"{mark} = None")
        with self._suite("while True:"):
            self._line("iterations += 1")
            self._line(
                f"if not iterations % {ITERATIONS_PER_COUNT}: count_iterations(iterations, {stmt.site})"
            )
            if carried is not None:
                self._line(f"{mark} = skip_if_spinning(t, {mark}, {self._values(carried)}, {stmt.site})")
            if control:
                operands = f"{self._values(control.carried)}, {self._name(control)}"
                self._line(f"{mark} = machine.cycles.lap(t, {mark}, {operands})")
            self.body(stmt.body)
        escapes = self._escapes
        self._labels_in_loop, self._escapes = outer
        return self._leave(escapes)

    def _values(self, registers: Iterable[int]) -> str:
        return "(" + "".join(f"shadow({self._expression(Var(index))}), " for index in registers) + ")"

    def _leave(self, labels: set[int]) -> set[int]:
        """Breaks out of the innermost loop for those labels that lie beyond it."""
        beyond = labels - self._labels_in_loop
        if beyond:
            self._line(f"if leaving in {tuple(sorted(beyond))}: break")
            self._escapes |= beyond
        return labels - beyond

    def _meet(self, stmt: Meet) -> None:
        mask = "None" if stmt.mask is None else self._controlling(stmt.mask, stmt.site)
        offer, lane = (self._value(expr, stmt.target) for expr in (stmt.offer, stmt.lane))
        lane = self._controlling(stmt.lane, stmt.site) if self.facts.reports_uses else lane
        self._line(f"yield Arrival({self._point(stmt)}, {mask}, {offer}, {lane})")
        if stmt.target is not None:
            self._line(f"r{stmt.target} = t.received")

    def _fence(self, stmt: Fence) -> None:
        point = self._point(stmt)
        if self.detail is Detail.STEPWISE or self.facts.is_scheduled(stmt):
            self._line(f"yield PendingOperation({point})")
        self._line(f"fence(t, {point})")

    def _operate(self, stmt: Operate) -> None:
        point = self._point(stmt)
        values = "".join(f"{self._controlling(each, stmt.site)}, " for each in stmt.operands)
        if self.detail is Detail.STEPWISE:
            self._line(f"yield PendingOperation({point})")
        self._line(f"operands = ({values})")
        self._line(f"while not machine.operations.operate(t, {point}, operands): yield Waiting()")

    def _access(self, stmt: MemoryStmt) -> None:
        point, access = self._point(stmt), stmt.access
        is_strong = access.strong and not access.queue and self.facts.uses[access.buffer].contested
        if self.detail is Detail.STEPWISE and not is_strong:
            self._line(f"yield PendingOperation({point})")
        self._line(f"offset = {self._controlling(access.offset, stmt.site)}")
        if is_strong:
            self._strong_access(stmt, f"locate(t, {point}, offset)")
        elif access.queue:
            self._line(f"own = machine.operations.issue(t, {point})")
            self._plain_access(stmt, point)
            self._line("t.segment, t.view = own")
        else:
            self._plain_access(stmt, point)
        if self.facts.is_watched(stmt):
            self._line(f"machine.operations.accessed(t, {point}, offset)")

    def _plain_access(self, stmt: MemoryStmt, point: str) -> None:
        if isinstance(stmt, Update) and stmt.access.queue:
            self._line(f"r{stmt.target} = peek(t, locate(t, {point}, offset))")
            self._line(f"store(t, {point}, offset, {self._written(stmt)})")
            return
        if not isinstance(stmt, Store):
            call = "load" if self.facts.uses[stmt.access.buffer].contested else "load_uncontested"
            self._line(f"r{stmt.target} = {call}(t, {point}, offset)")
        if not isinstance(stmt, Load):
            self._line(f"store(t, {point}, offset, {self._written(stmt)})")

    def _strong_access(self, stmt: MemoryStmt, operation: str) -> None:
        scheduled = self.facts.is_scheduled(stmt)
        self._line(f"operation = {operation}")
        if scheduled or self.detail is Detail.STEPWISE:
            self._line("yield operation")
        if not isinstance(stmt, Store):
            self._line(f"r{stmt.target} = peek(t, operation)")
        written = "0" if isinstance(stmt, Load) else self._written(stmt)
        self._line(f"{'hold' if scheduled else 'commit'}(t, operation, {written})")

    def _written(self, stmt: Store | Update) -> str:
        return self._value(Wrap(8 * stmt.access.width, False, stmt.value), BufferValue(stmt.access.buffer))

    def _value(self, expr: Expr, destination: int | BufferValue | None) -> str:
        needed = self.detail is not Detail.SKELETON or destination in self.facts.needed.values
        return self._expression(expr) if needed else "0"

    def _point(self, stmt: MemoryStmt | Fence | Meet | Operate) -> str:
        steers = target_of(stmt) in self.facts.steering.values
        return self._name(Point.of(stmt, self.facts.site_bits[stmt.site], steers))

    def _expression(self, expr: Expr, depth: int = 0) -> str:
        if depth > _DEEPEST_EXPRESSION:
            text, name = self._expression(expr), f"part{len(self._lines)}"
            self._line(f"{name} = {text}")
            return name
        parts = [self._expression(operand, depth + 1) for operand in operands(expr)]
        match expr:
            case Const(value):
                return f"({value:d})"
            case Var(index):
                self._registers.add(index)
                return f"r{index}"
            case Param(index):
                return f"argument{index}"
            case Special(geometry, axis):
                return f"{_PREFIXES[geometry]}{axis}"
            case Binary():
                return self._binary(expr, *parts)
            case Wrap(bits, signed):
                mask, half = (1 << bits) - 1, 1 << bits - 1
                return f"(({parts[0]} + {half} & {mask}) - {half})" if signed else f"({parts[0]} & {mask})"
            case Select(condition) if self._is_uncertain(condition):
                return f"select({', '.join(parts)})"
            case Select():
                return f"({parts[1]} if {parts[0]} else {parts[2]})"
            case Count(what):
                return self._call(partial(evaluate.count, what), parts)
            case Float(op, bits):
                return self._call(_float_function(op, bits), parts, self._is_uncertain(expr))
            case _:
                assert_never(expr)

    def _binary(self, expr: Binary, left: str, right: str) -> str:
        op = expr.op
        if op in _INFIX:
            return f"({left} {op.value} {right})"
        if op in _INFIX_BY_POSITIVE and isinstance(expr.right, Const) and expr.right.value > 0:
            return f"({left} {_INFIX_BY_POSITIVE[op]} {right})"
        if op in _CONNECTIVES:
            return f"({_truth(expr.left, left)} {_CONNECTIVES[op]} {_truth(expr.right, right)})"
        function = partial(_shift, op) if op in (Op.SHL, Op.SHR) else evaluate.OPERATORS[op]
        return self._call(function, [left, right], self._is_uncertain(expr))

    def _call(self, function: Callable[..., int], arguments: list[str], uncertain: bool = True) -> str:
        return f"{self._name(poison.lifted(function) if uncertain else function)}({', '.join(arguments)})"

    def _is_uncertain(self, expr: Expr) -> bool:
        return not self.facts.uncertain.isdisjoint(inputs(expr))

    def _name(self, value: object) -> str:
        name = f"constant{len(self.names)}"
        self.names[name] = value
        return name

    def _line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)

    @contextmanager
    def _suite(self, opening: str) -> Iterator[None]:
        self._line(opening)
        self._depth += 1
        self._line("pass")
        yield
        self._depth -= 1


def _truth(expr: Expr, text: str) -> str:
    return text if isinstance(expr, Binary) and expr.op in _TRUTH_VALUED else f"({text} != 0)"
