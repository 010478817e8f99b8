"""Loads and stores of whole values in buffers, one access for each number that they hold."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import gcd

from cuq_lsp.kernel.allocations import ALLOCATION_STRIDE
from cuq_lsp.kernel.expr import Const, Expr, Op, Var
from cuq_lsp.kernel.origin import UNINITIALISED, BufferOrigin
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.kernel.stmt import Access, Because, Load, Store, Strong
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.program.layout import bytes_of
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.storage.pointers import Argument
from cuq_lsp.lower.storage.representation import Decoder, Encoder, aligned_words
from cuq_lsp.lower.storage.stored import POINTER_BYTES, StoredPointers, array_name, element_name
from cuq_lsp.lower.values.arithmetic import binary, compare, retype, within, wrap
from cuq_lsp.lower.values.model import (
    BOOL,
    TRUE,
    WIDE,
    ZERO,
    InBuffer,
    Int,
    Opaque,
    Pointer,
    Value,
    any_of,
    constant,
    is_encoded,
    is_undefined,
)
from cuq_lsp.mir.types import BoundType, FunctionType, PointerType, Type, named


@dataclass(frozen=True, slots=True)
class AccessMode:
    """How an access is made, and what to call it."""

    strong: Strong | None = None
    operation: str = ""
    ptx: str = ""
    alignment: int | None = None  # by default, that of the accessed type
    only_if: Int = TRUE  # otherwise an access to registers changes nothing, and its result is discarded


PLAIN = AccessMode()
_UNFOLLOWED = Opaque("a pointer that was read from memory")


class Memory:
    def __init__(self, out: Emitter, types: Types, pointers: StoredPointers) -> None:
        self._out = out
        self._types = types
        self._pointers = pointers
        self._words: dict[Expr, tuple[Expr, int, Int]] = {}  # each 64-bit load, with its buffer and offset
        self.on_stored_pointer: Callable[[int, Argument], None] = lambda buffer, argument: None
        self.number_of: Callable[[Pointer], Value] = lambda pointer: pointer  # an encoded address

    def load(self, buffer: int, offset: Int, subject: Type, mode: AccessMode = PLAIN) -> Value:
        """Padding is read too."""
        loaded: dict[tuple[int, int], Value] = {}
        mode = self._aligned_for(subject, mode)
        decoder = self.decoder(buffer, offset, mode, loaded)
        value, size, at = decoder.value(subject), self._types.size(subject), 0
        for start, length in sorted([*loaded, (size, 0)]):
            for gap, width in aligned_words(at, start):
                decoder.read_bits(gap, width)
            at = max(at, start + length)
        return value

    def decoder(
        self,
        buffer: int,
        offset: Int,
        mode: AccessMode = PLAIN,
        loaded: dict[tuple[int, int], Value] | None = None,
    ) -> Decoder:
        """Variants share their bytes, which are loaded once."""
        known = {} if loaded is None else loaded

        def read_bits(at: int, size: int) -> Value:
            if (at, size) not in known:
                access, target = self._piece(buffer, offset, at, size, mode), self._out.register()
                self._out.emit(Load(self._out.site(mode.operation or "read", mode.ptx), target, access))
                known[at, size] = bits = from_bits(target, Scalar(8 * size))
                if size == POINTER_BYTES:
                    self._words[bits.expr] = bits.expr, buffer, _after(offset, at)
            return known[at, size]

        def read_number(at: int, size: int) -> Value:
            if isinstance(offset.expr, Const):
                self._pointers.numbers.add((buffer, (offset.low + at) // 8 * 8))
            return read_bits(at, size)

        def read_pointer(at: int, pointer: PointerType | FunctionType) -> Value:
            words = [read_bits(at + word, 8) for word in range(0, self._types.size(pointer), 8)]
            return self._stored_pointer(buffer, _after(offset, at), pointer, *words)

        return Decoder(self._types, self._out, read_number, read_pointer)

    def store(self, buffer: int, offset: Int, subject: Type, value: Value, mode: AccessMode = PLAIN) -> None:
        mode = self._aligned_for(subject, mode)
        pieces = [*Encoder(self._types, self._out).pieces(subject, value)]
        if self._out.buffers[buffer].may_be_unwritten:
            pieces = [piece for piece in pieces if not is_undefined(piece.value)]
        for guard, together in itertools.groupby(pieces, lambda piece: piece.guard):
            with self._out.when(guard):
                for piece in together:
                    bits = self.bits(piece.value, Scalar(8 * piece.size))
                    access = self._piece(buffer, offset, piece.offset, piece.size, mode)
                    self._out.emit(
                        Store(self._out.site(mode.operation or "write", mode.ptx), access, bits.expr)
                    )

    def access(self, buffer: int, offset: Int, width: int, strong: Strong | None, alignment: int) -> Access:
        """Assumes first that it is in bounds, where the buffer's size is known."""
        size = self._out.buffers[buffer].size
        if size is not None:
            name = self._out.buffer_origins[buffer].name
            self._out.assume(within(offset, 0, size - width), Because.BOUNDS, f"index into `{name}`")
        elif self._out.buffer_origins[buffer].has_allocations:
            is_allocated = compare(Op.LE, constant(ALLOCATION_STRIDE // 2), offset)
            self._out.assume(is_allocated, Because.BOUNDS, "an access through a null pointer")
        return Access(buffer, offset.expr, width, strong, alignment)

    def _piece(self, buffer: int, start: Int, at: int, size: int, mode: AccessMode) -> Access:
        return self.access(buffer, _after(start, at), size, mode.strong, gcd(mode.alignment or 1, at))

    def _aligned_for(self, subject: Type, mode: AccessMode) -> AccessMode:
        return replace(mode, alignment=mode.alignment or self._types.alignment(subject))

    def bits(self, value: Value, kind: Scalar) -> Int:
        """What memory holds for a value."""
        unsigned = Scalar(kind.bits)
        value = self.number_of(value) if is_encoded(value) else value
        if isinstance(value, Int):
            return wrap(unsigned, value)
        what = value.what if isinstance(value, Opaque) else "an address"
        return self._out.havoc(unsigned, UNINITIALISED if is_undefined(value) else what)

    def as_stored_pointer(self, word: Int, pointer: PointerType) -> Pointer | None:
        """An address that was read from a table of numbers, as hosts pass device pointers."""
        loaded, buffer, offset = self._words.get(word.expr, (None, 0, ZERO))
        # Code that was thrown away may have left an equal register behind.
        if loaded is not word.expr or not self._is_table(buffer):
            return None
        found = self._pointer_of_array(self._out.buffer_origins[buffer], offset, pointer, word, None)
        return found if isinstance(found, Pointer) else None

    def _is_table(self, buffer: int) -> bool:
        is_trusted = self._out.buffer_origins[buffer].name not in self._pointers.distrusted
        return is_trusted and self._out.buffers[buffer].space is Space.GLOBAL

    def _stored_pointer(
        self,
        buffer: int,
        offset: Int,
        pointer: PointerType | FunctionType,
        word: Value,
        length: Value | None = None,
    ) -> Value:
        if isinstance(pointer, FunctionType) or isinstance(self._types.plain(pointer.target), BoundType):
            return Opaque(f"a `{pointer}` that was read from memory")
        table = self._out.buffer_origins[buffer]
        if not self._is_table(buffer):
            return _UNFOLLOWED
        if not isinstance(offset.expr, Const) or table.name in self._pointers.arrays:
            return self._pointer_of_array(table, offset, pointer, word, length)
        self._pointers.followed.add((buffer, offset.low))
        indexed = pointer.raw or length is not None
        name = element_name(self._out.buffer_origins[buffer], offset.low)
        origin = BufferOrigin(
            name, self._types.shape(pointer.target), indexed, self._out.buffer_origins[buffer].span
        )
        inner = self._out.buffer(("stored", buffer, offset.low), Buffer(Space.GLOBAL), origin)
        # The same word may also be read as a raw pointer, so even a reference's address may be 0.
        argument = Argument(1 if pointer.raw else self._types.alignment(pointer.target), may_be_null=True)
        if pointer.raw and (self._out.buffer_origins[buffer].name, offset.low) in self._pointers.also_numbers:
            argument = replace(argument, address=partial(self._load_address, buffer, offset))
        self.on_stored_pointer(inner, argument)
        if length is not None:  # as a slice argument's, so that comments and needs speak of the same number
            self._pointers.followed.add((buffer, offset.low + 8))
            length = self._out.param(f"{name}.len()", Scalar(64))
        return Pointer.to(InBuffer(inner, may_be_null=pointer.raw), ZERO).with_metadata(length)

    def _pointer_of_array(
        self, table: BufferOrigin, offset: Int, pointer: PointerType, word: Value, length: Value | None
    ) -> Value:
        self._pointers.arrays.add(table.name)
        shape = self._types.shape(pointer.target)
        name = array_name(table, offset.expr, shape)
        if name is None or not isinstance(word, Int):
            return _UNFOLLOWED
        origin = BufferOrigin(
            name, shape, pointer.raw or length is not None, table.span, has_allocations=True
        )
        inner = self._out.buffer(("array", name), Buffer(Space.GLOBAL), origin)
        self.on_stored_pointer(inner, Argument(may_be_null=True))
        start = binary(Op.MUL, retype(word, WIDE), ALLOCATION_STRIDE)
        return Pointer.to(InBuffer(inner, may_be_null=True), start).with_metadata(length)

    def _load_address(self, buffer: int, offset: Int) -> Int:
        word = self.load(buffer, offset, named("usize"))
        assert isinstance(word, Int)
        return word


def from_bits(register: int, kind: Scalar) -> Int:
    """The value of a register that a load has filled."""
    bits = any_of(Scalar(8 * bytes_of(kind)), Var(register))
    return compare(Op.NE, bits, 0) if kind == BOOL else wrap(kind, bits)


def _after(offset: Int, distance: int) -> Int:
    return binary(Op.ADD, offset, distance)
