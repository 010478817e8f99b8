"""Collects a kernel's statements, registers, sites, arguments and buffers."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel import expr as kernel
from cuq_lsp.kernel.expr import Expr, Op, Param, Var
from cuq_lsp.kernel.origin import (
    REGISTER_READ,
    REGISTER_WRITE,
    Attribute,
    Borrow,
    BufferOrigin,
    OrderingUse,
    Origin,
)
from cuq_lsp.kernel.program import Box, Buffer, Initially, Scalar
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Block, Exit, Havoc, If, Loop, Stmt, Unsupported
from cuq_lsp.kernel.walk import variables
from cuq_lsp.lower.errors import Stopped, Unmodelled
from cuq_lsp.lower.output.graph import Branch, Node, OpenPath, Stop
from cuq_lsp.lower.values import arithmetic
from cuq_lsp.lower.values.merging import hull, merge
from cuq_lsp.lower.values.model import TRUE, USIZE, Int, Record, Value, any_of
from cuq_lsp.lower.values.path_ranges import PathRanges

FIRST_LASTING = 1 << 22  # registers near and above it are never given out or taken back
_LARGEST_EXPRESSION = 14
_FILL_LABEL = 1 << 20  # apart from the labels that `structure` gives out


class Position(Protocol):
    def spans(self) -> tuple[Span, ...]:
        """The operation, then each call that leads to it."""

    def borrows(self) -> dict[Borrow, bool]:
        """Those of the calls in progress, and whether the operation may go through each."""


@dataclass(frozen=True, slots=True)
class _Site:
    """Most sites are dropped again, so spans are looked up only at the end."""

    position: Position
    operation: str
    ptx: str
    orderings: tuple[OrderingUse, ...]
    caveat: str
    attributes: Attribute
    always_fails: bool = False


class Emitter:
    def __init__(self, position: Position) -> None:
        self.entry = Node()
        self.point = OpenPath(self.entry, {}, PathRanges())
        self.position = position
        self.params: list[Scalar] = []
        self.param_names: list[str] = []
        self.buffers: list[Buffer] = []
        self.buffer_origins: list[BufferOrigin] = []
        self.mapped: dict[int, int] = {}  # for each buffer of the addresses that `mapa` gives, the shared one
        self.boxes: dict[str, Box] = {}  # by the name of a tensor map
        self.unstated_boxes: dict[str, int] = {}  # likewise, the shared buffer that it fills
        self.tensors: dict[int, int] = {}  # for each buffer that stands for a tensor, that of its map
        self.starts_arbitrary: dict[int, str] = {}  # registers of 64 bits, with what each stands for
        self.starts_at_zero: set[int] = set()
        self.initially: list[Initially] = []
        self.unfollowed: list[Expr] = []  # the operands of results that are not modelled
        self.unspecified_bytes = ""
        self.doubt = ""
        # From the first asynchronous result on. A loop that carries one is lowered again, with marks.
        self.marks_registers = False
        self._buffer_keys: dict[Hashable, int] = {}
        self._sites: list[_Site] = []
        self._registers = 0

    def emit(self, stmt: Stmt) -> None:
        self.point.node.code.append(stmt)

    def register(self) -> int:
        self._registers += 1
        return self._registers

    def site(
        self,
        operation: str = "",
        ptx: str = "",
        orderings: Sequence[OrderingUse] = (),
        caveat: str = "",
        attributes: Attribute = Attribute.NONE,
    ) -> int:
        self._sites.append(_Site(self.position, operation, ptx, tuple(orderings), caveat, attributes))
        return len(self._sites)

    def site_beside(self, site: int, operation: str) -> int:
        """A new one at the same place in the source."""
        self._sites.append(_Site(self._sites[site - 1].position, operation, "", (), "", Attribute.NONE))
        return len(self._sites)

    def operation_of(self, site: int) -> str:
        return self._sites[site - 1].operation

    def ptx_of(self, site: int) -> str:
        return self._sites[site - 1].ptx

    def origin(self, site: int) -> Origin:
        found = self._sites[site - 1]
        borrows = found.position.borrows()
        through = tuple(filter(borrows.get, borrows))
        described = found.operation, found.ptx, found.orderings, found.caveat, found.attributes
        return Origin(found.position.spans(), *described, tuple(borrows), through, found.always_fails)

    def mark(self) -> tuple[int, int]:
        return self._registers, len(self._sites)

    def rewind(self, mark: tuple[int, int]) -> None:
        """Takes back the registers and sites of code that is being thrown away."""
        self._registers = mark[0]
        del self._sites[mark[1] :]

    def param(self, name: str, kind: Scalar) -> Int:
        """The argument of this name, added if it is new."""
        if name not in self.param_names:
            self.param_names.append(name)
            self.params.append(kind)
        return any_of(kind, Param(self.param_names.index(name)))

    def buffer(self, key: Hashable, buffer: Buffer, origin: BufferOrigin) -> int:
        """The buffer with this key, added if it is new."""
        if key not in self._buffer_keys:
            self._buffer_keys[key] = len(self.buffers)
            self.buffers.append(buffer)
            self.buffer_origins.append(origin)
        return self._buffer_keys[key]

    def small(self, value: Int) -> Int:
        """Moves a large expression to a register, so that using it many times stays cheap."""
        if value.size <= _LARGEST_EXPRESSION:
            return value
        target = self.register()
        self.emit(Assign(target, value.expr))
        return Int(Var(target), value.kind, value.low, value.high, 1, value.unwrapped)

    def computed(self, expr: Expr, kind: Scalar) -> Int:
        """A register that holds an expression whose value fits the type."""
        target = self.register()
        self.emit(Assign(target, expr))
        return any_of(kind, Var(target))

    def havoc(self, kind: Scalar, what: str, *operands: Int) -> Int:
        self.mark_read(*operands)
        self.unfollowed += (each.expr for each in operands)
        target = self.register()
        self.emit(Havoc(self.site(what), target, kind.bits))
        return arithmetic.wrap(kind, any_of(Scalar(kind.bits), Var(target)))

    def mark_read(self, *operands: Int) -> None:
        """Tells `lower/accumulators.py` when the source computes, which an expression does not."""
        for operand in operands if self.marks_registers else ():
            if variables(operand.expr):
                self.emit(If(self.site(REGISTER_READ), operand.expr, ()))

    def mark_write(self, old: Value | None, new: Value | None, guard: Int = TRUE) -> None:
        """Tells it that a local gets a new value, which leaves no statement."""
        if not self.marks_registers or old is new:
            return
        if isinstance(old, Record) and isinstance(new, Record):
            for key, part in old.parts.items():
                self.mark_write(part, new.parts.get(key), guard)
        elif isinstance(old, Int) and isinstance(new, Int) and variables(old.expr):
            with self.when(guard):
                self.emit(If(self.site(REGISTER_WRITE), kernel.Binary(Op.EQ, old.expr, new.expr), ()))

    def choose(self, condition: Int, then: Value, otherwise: Value) -> Value:
        if condition.known is not None:
            return then if condition.known else otherwise

        def pick(pair: Sequence[Int | None]) -> Int:
            if agreed := hull(pair):
                return agreed
            assert pair[0] and pair[1]
            return self.small(arithmetic.select(condition, pair[0], pair[1]))

        return merge([then, otherwise], pick)

    def assume(self, condition: Int, because: Because, operation: str) -> None:
        condition = self.point.ranges.narrow(condition)
        if condition.known == 0:
            self.stop(because, operation)
        if condition.known is None:
            self.emit(Assume(self.site(operation), condition.expr, because))
            self.point.ranges.learn(condition)

    def stop(self, because: Because, operation: str, orderings: Sequence[OrderingUse] = ()) -> NoReturn:
        self.point.node.end = Stop(self.site(operation, orderings=orderings), because)
        self._sites[-1] = replace(self._sites[-1], always_fails=True)
        raise Stopped

    def branch(self, condition: Int) -> tuple[OpenPath | None, OpenPath | None]:
        """Ends the current point, and gives one for each outcome that is possible."""
        condition = self.point.ranges.narrow(condition)
        if condition.known is not None:
            return (self.point, None) if condition.known else (None, self.point)
        negated = arithmetic.negate(condition)
        then, otherwise = self.point.fork(), self.point.fork()
        then.ranges.learn(condition)
        otherwise.ranges.learn(negated)
        self.point.node.end = Branch(
            self.site("branch"), condition.expr, negated.expr, then.node, otherwise.node
        )
        return then, otherwise

    @contextmanager
    def when(self, condition: Int) -> Iterator[None]:
        """What is emitted within runs only if the condition holds. It must not change any local."""
        if condition.known == 1:
            yield
            return
        with self._nested() as code:
            yield
        self.emit(If(self.site("branch"), condition.expr, tuple(code)))

    def repeat(self, times: Int, body: Callable[[Int], None]) -> None:
        """Emits a loop that counts from 0. Its body must not change any local."""
        counter = self.register()
        index = Int(Var(counter), USIZE, 0, max(times.high, 1))
        with self._nested() as code:
            finished = kernel.Binary(Op.LE, times.expr, index.expr)
            self.emit(If(self.site("branch"), finished, (Exit(_FILL_LABEL),)))
            body(index)
            self.emit(Assign(counter, arithmetic.binary(Op.ADD, index, 1).expr))
        self.emit(Assign(counter, kernel.ZERO))
        self.emit(Block(_FILL_LABEL, (Loop(self.site("loop"), tuple(code)),)))

    @contextmanager
    def _nested(self) -> Iterator[list[Stmt]]:
        outer = self.point
        inner = self.point = OpenPath(Node(), outer.slots, outer.ranges.copy(), outer.matched)
        try:
            yield inner.node.code
        except Stopped:
            assert isinstance(inner.node.end, Stop)
            self.emit(Assume(inner.node.end.site, kernel.ZERO, inner.node.end.because))
        except Unmodelled as problem:
            self.emit(Unsupported(self.site(str(problem))))
        finally:
            self.point = outer
