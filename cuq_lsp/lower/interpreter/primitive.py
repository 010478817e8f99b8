"""What the entries of a dialect's table see of a call, and what they can emit.

A table maps a path to a handler. The key is the crate's name and the path's last segments, each of
which may be a glob, since printed paths follow re-exports. `<Type as Trait>::method` has the keys
`crate::Type::method` and `crate::Trait::method`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import INDEX_GEOMETRIES, Expr, Geometry, Op, Special, Var
from cuq_lsp.kernel.expr import ZERO as NOTHING
from cuq_lsp.kernel.origin import BufferOrigin, OrderingUse
from cuq_lsp.kernel.program import MAX_BLOCK, MAX_THREADS, Buffer, Initially, Scalar, Space
from cuq_lsp.kernel.stmt import Because, Collective, Fence, Meet, Strong
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter import casts
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.ptx.arithmetic import depending_on
from cuq_lsp.lower.storage.pointers import require_pointer
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import clip, compare, wrap
from cuq_lsp.lower.values.model import (
    BOOL,
    TAG,
    USIZE,
    WIDE,
    ZERO,
    InBuffer,
    Int,
    Opaque,
    Pointer,
    Record,
    Value,
    any_of,
)
from cuq_lsp.mir.types import Path, Type, named


@dataclass(frozen=True)
class Call:
    machine: Machine
    path: Path
    args: Sequence[Value]
    arg_types: Sequence[Type]
    result: Type
    symbol: str = ""  # of the callee in the IR, if it has one

    @property
    def out(self) -> Emitter:
        return self.machine.out

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def generics(self) -> tuple[Type, ...]:
        """Those of the type that the function belongs to, then its own."""
        owner = self.path.owner.arguments if isinstance(self.path.owner, Path) else ()
        return (*owner, *(argument for segment in self.path.segments for argument in segment.arguments))

    @property
    def result_kind(self) -> Scalar:
        kind = self.machine.types.scalar(self.result)
        if kind is None:
            raise Unmodelled(f"`{self.name}` on `{self.result}`")
        return kind

    def amount(self, index: int) -> int:
        """A const generic argument."""
        return self.machine.types.amount(self.generics[index])

    def number(self, index: int) -> Int:
        """MIR does not show a const parameter's type, which for an intrinsic is its type argument."""
        is_intrinsic = self.path.plain.startswith("core::intrinsics::")
        shown = self.arg_types[index], *(self.generics[:1] if is_intrinsic and index == 0 else ())
        kind = next(filter(None, map(self.machine.types.scalar, shown)), USIZE)
        number = casts.as_number(self.machine, self.args[index], kind)
        self.out.mark_read(number)
        return self.out.point.ranges.narrow(number)

    def bits(self, index: int) -> Expr:
        """An argument as unsigned bits."""
        number = self.number(index)
        return wrap(Scalar(number.kind.bits), number).expr

    def pointer(self, index: int) -> Pointer:
        return require_pointer(self.args[index])

    def text(self, index: int) -> str:
        """An argument that is a string or byte string literal."""
        pointer, storage = self.pointer(index), self.machine.storage
        whole = storage.constants.get(getattr(pointer.targets[0].base, "slot", (0, 0)))
        parts = list(whole.parts.values()) if isinstance(whole, Record) else [Opaque("")]
        if len(pointer.targets) > 1 or not all(isinstance(each, Int) for each in parts):
            raise Unmodelled(f"`{self.name}` with a text that is not a literal")
        return bytes(each.low for each in parts if isinstance(each, Int)).decode("utf-8", "replace")

    def ordering(self, index: int) -> OrderingUse | None:
        """An argument of an enum like `Ordering`; None unless it is constant."""
        value = self.args[index]
        tag, tags = part(value, TAG), self.machine.types.tags(self.arg_types[index]) or {}
        names = [name for name, number in tags.items() if isinstance(tag, Int) and tag.known == number]
        if not tags and isinstance(value, Record):
            names = [key for key in value.parts if isinstance(key, str) and key != TAG]
        if len(names) != 1 or not isinstance(value, Record):
            return None
        return OrderingUse(names[0], value.note if isinstance(value.note, Span) else None)

    def inside(self, pattern: str) -> bool:
        """Whether this call is reached through one whose printed path matches a glob."""
        return any(fnmatchcase(call.callee, pattern) for call in self.machine.position.calls())

    def promise(self, condition: Expr) -> None:
        """Records something that an attribute of the kernel states about its launch."""
        self.machine.contracts.setdefault(condition, self.machine.position.spans()[-1])

    def returning(self, expr: Expr, low: int | None = None, high: int | None = None) -> Int:
        """The result from an expression, which is wrapped to its type unless a range says that it fits."""
        value = any_of(WIDE, expr)
        value = value if low is None or high is None else clip(value, low, high)
        return compare(Op.NE, value, 0) if self.result_kind == BOOL else wrap(self.result_kind, value)

    def havoc(self) -> Value:
        """The result of a pure computation that is not modelled."""
        if (kind := self.machine.types.scalar(self.result)) is None:
            return Opaque(f"the result of `{self.name}`")
        return self.arbitrary(kind, [each for each in self.args if isinstance(each, Int)])

    def arbitrary(self, kind: Scalar, numbers: Sequence[Int]) -> Int:
        """A number that this call computes from those."""
        what = f"`{self.name}`"
        result = self.out.havoc(kind, what, *numbers)
        if not self.machine.retry.shows_unwritten:
            return result
        operands = [each.expr for each in numbers]
        return any_of(kind, depending_on(operands, result.expr, self.out.havoc(kind, what).expr))

    def fence(self, strong: Strong, ptx: str) -> None:
        self.out.emit(Fence(self.out.site(self.name, ptx), strong))

    def meet(
        self,
        operation: str,
        ptx: str,
        mask: Expr | None = None,
        collective: Collective = Collective.SYNC,
        offer: Expr = NOTHING,
        lane: Expr = NOTHING,
    ) -> Expr:
        """Emits a meeting of the block or, given a mask, of a warp. Gives what this thread receives."""
        target = None if collective is Collective.SYNC else self.out.register()
        self.out.emit(Meet(self.out.site(operation, ptx), mask, collective, target, offer, lane))
        return NOTHING if target is None else Var(target)

    def dynamic_shared(self, item: Type) -> Pointer:
        """The start of the shared memory whose size the launch gives."""
        return Pointer.to(InBuffer(dynamic_shared(self.machine, "shared", item)), ZERO)

    def runtime_buffer(self, name: str, words: int) -> Pointer:
        """Global memory that the driver provides, in 32-bit words that start at 0."""
        known = len(self.out.buffers)
        origin = BufferOrigin(name, self.machine.types.shape(named("u32")), indexed=True)
        buffer = self.out.buffer(("runtime", name), Buffer(Space.GLOBAL, 4 * words), origin)
        if buffer == known:
            self.out.initially.append(Initially(buffer, None, 4, 0))
        return Pointer.to(InBuffer(buffer), ZERO)


Handler = Callable[[Call], Value | None]
Table = Mapping[str, Handler]


def dynamic_shared(machine: Machine, name: str, item: Type) -> int:
    origin = BufferOrigin(name, machine.types.shape(item), indexed=True)
    return machine.out.buffer("dynamic", Buffer(Space.SHARED), origin)


def special(geometry: Geometry, axis: int) -> Handler:
    """Reads a thread or block index, or a size."""
    is_index = geometry in INDEX_GEOMETRIES
    most = MAX_BLOCK[axis] if geometry in (Geometry.THREAD_IDX, Geometry.BLOCK_DIM) else MAX_THREADS
    return lambda call: call.returning(Special(geometry, axis), 1 - is_index, most - is_index)


def block_barrier(call: Call) -> None:
    call.meet("block barrier", "bar.sync 0")


def unsupported(construct: str) -> Handler:
    def handler(call: Call) -> None:
        raise Unmodelled(f"{construct} (`{call.name}`)")

    return handler


def trap(call: Call) -> None:
    call.out.stop(Because.PANIC, "trap")


def nothing(_call: Call) -> None:
    """Neither touches memory nor synchronises, and returns nothing."""


def identity(call: Call) -> Value:
    return call.args[0]


def pure(call: Call) -> Value:
    return call.havoc()


def mathematics(call: Call) -> Value:
    """Those of libdevice's functions that take a pointer write a second result through it."""
    if not all(map(call.machine.types.scalar, call.arg_types)):
        raise Unmodelled(f"the call of `{call.name}`")
    return call.havoc()
