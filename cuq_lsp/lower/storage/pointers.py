"""Pointer arithmetic, comparison and projection. A pointer never leaves the base that it came from."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from cuq_lsp.kernel.allocations import ALLOCATION_STRIDE
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.program import Scalar, Space
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.lower.errors import Spill, Unmodelled
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.storage.extents import FIRST_ROW
from cuq_lsp.lower.values.arithmetic import (
    binary,
    both,
    compare,
    either,
    negate,
    retype,
    select,
    within,
    wrap,
)
from cuq_lsp.lower.values.merging import LARGEST_ALIGNMENT, as_pointer
from cuq_lsp.lower.values.model import (
    FALSE,
    ISIZE,
    USIZE,
    WIDE,
    ZERO,
    Base,
    Element,
    Function,
    InBuffer,
    Int,
    Nowhere,
    Opaque,
    Pointer,
    Private,
    Record,
    Slot,
    Target,
    Value,
    any_of,
)
from cuq_lsp.mir.types import (
    UNKNOWN,
    ArrayType,
    BoundType,
    FunctionType,
    PointerType,
    SliceType,
    Type,
)

_ADDRESS_BITS = 62
_WINDOW_BITS = 32  # of an address within shared or local memory
_BLOCK_BITS = 24  # of an address within one block's shared memory
_UNSIZED = 1 << 62


@dataclass(frozen=True)
class Argument:
    """A buffer whose address the caller chose. It may be that of any other global buffer's start or end."""

    alignment: int = 1
    may_be_null: bool = False
    address: Callable[[], Int] | None = None  # if the kernel is also given it as a number


def require_pointer(value: Value) -> Pointer:
    if pointer := as_pointer(value):
        return pointer
    raise Unmodelled(f"an access through {value.what if isinstance(value, Opaque) else 'an unknown pointer'}")


class Pointers:
    def __init__(self, out: Emitter, types: Types, constants: Container[Slot]) -> None:
        self._out = out
        self._types = types
        self._constants = constants
        self.alignments: dict[int, int] = {}  # what each buffer's address is sure to be a multiple of
        # Locals that a pointer of another type may lead to. MIR is well typed, so no other is checked.
        self.reinterpreted: set[Slot] = set()
        self.uses_addresses = False  # as numbers, or to order two pointers
        self._arguments: dict[int, Argument] = {}

    def note_argument(self, buffer: int, argument: Argument) -> None:
        self._arguments.setdefault(buffer, argument)
        self.alignments.setdefault(buffer, argument.alignment)

    def note_cast(self, value: Value, source: Type, target: Type) -> None:
        if not isinstance(value, Record) or self._same_pointee(source, target):
            return
        self.reinterpreted.update(base.slot for base in value.parts if isinstance(base, Private))
        for inner in () if isinstance(value, Pointer) else value.parts.values():
            self.note_cast(inner, UNKNOWN, UNKNOWN)

    def advance(self, pointer: Pointer, count: Int, item: Type) -> Pointer:
        """Moves by a number of items, as `offset` does."""
        if count.unwrapped and count.kind.bits == 64:  # addresses wrap at 64 bits too
            count = count.unwrapped if count.unwrapped.low >= ISIZE.lowest else wrap(ISIZE, count.unwrapped)
        count = retype(count, WIDE)

        def moved(target: Target) -> Target:
            target = self.view(target, item)
            step = self._step(target, item)
            last = self._out.small(binary(Op.ADD, target.indices[-1], binary(Op.MUL, count, step)))
            return target._replace(indices=(*target.indices[:-1], last))

        return pointer if count.known == 0 else _each(pointer, moved)

    def wrapped(self, pointer: Pointer, bits: int) -> Pointer:
        """After arithmetic on an address of this width, which may have gone all the way round."""

        def inside(target: Target) -> Target:
            if isinstance(target.base, Private):
                return target
            if isinstance(target.base, Nowhere):
                number = retype(wrap(Scalar(bits), target.indices[0]), WIDE)
                dangling = target.base.dangling and number.high <= LARGEST_ALIGNMENT
                return Target(target.guard, Nowhere(dangling), (number,))
            offset = retype(wrap(Scalar(bits, signed=True), target.indices[0]), WIDE)
            if stored := self._stored_value(target):
                offset = binary(Op.ADD, binary(Op.MUL, stored, ALLOCATION_STRIDE), offset)
            return target._replace(indices=(offset,))

        return _each(pointer, inside)

    def in_window(self, pointer: Pointer) -> Pointer:
        """The low half of an address in shared memory."""
        return _each(pointer.with_metadata(None), _in_window)

    def field(self, pointer: Pointer, parent: Type, variant: str, index: int, field_type: Type) -> Pointer:
        if self._types.is_wrapper(parent):
            return pointer
        self._types.resolver.note_field(parent, variant, index, field_type)

        def inside(target: Target) -> Target:
            guard, base, indices = self.view(target, parent)
            if not isinstance(base, Private):
                offset = binary(Op.ADD, indices[0], self._offset_of(parent, variant, index, field_type))
                return Target(guard, base, (offset,))
            if self._types.is_union(parent):
                raise Spill(base.slot)
            return self._private_field(
                Target(guard, base, indices), (variant, index) if variant else (index,), field_type
            )

        return _each(pointer, inside)

    def view(self, target: Target, subject: Type) -> Target:
        """The target as a pointer to this type. A local that is seen as another type goes to memory."""
        base = target.base
        if not isinstance(base, Private) or base.slot not in self.reinterpreted:
            return target
        unit, _ = self._types.flat(subject)
        if unit is base.unit or self._alike(unit, base.unit):
            return target
        kinds = self._types.scalar(unit), self._types.scalar(base.unit)
        if kinds[0] and kinds[1] and kinds[0].bits == kinds[1].bits:  # each access converts the bits
            return target
        definition = self._types.definition(base.unit)
        fields = definition.variants[""] if definition and definition.kind == "struct" else ()
        if len(fields) == 1 and (base.length is None or target.indices[-1].known == 0):
            return self.view(self._private_field(target, (0,), fields[0].type), subject)
        raise Spill(base.slot)

    def only_to(self, pointer: Pointer, subject: Type) -> Pointer:
        """A `dyn` whose vtable is known, without the locals of other types that it was merged with."""
        unit = self._types.flat(subject)[0] if len(pointer.targets) > 1 else None
        kept = [
            each
            for each in pointer.targets
            if unit is None
            or not isinstance(each.base, Private)
            or each.base.slot in self.reinterpreted
            or self._alike(each.base.unit, unit)
        ]
        if not kept:
            raise Unmodelled(f"a `dyn` that may point to a `{subject}`")
        return Pointer.of(kept)

    def distance(self, end: Pointer, start: Pointer, item: Type) -> Int:
        """In items. Both must point into the same object."""
        cases = []
        for left, right in self._common(end, start, item):
            apart = binary(Op.SUB, left.indices[-1], right.indices[-1])
            cases.append((left.guard, binary(Op.QUOT, apart, max(self._step(left, item), 1))))
        if cases:
            return _by_guard(cases)
        apart = wrap(ISIZE, binary(Op.SUB, self.address(end), self.address(start)))
        return binary(Op.QUOT, retype(apart, WIDE), max(self._types.size(item), 1))

    def compare(self, op: Op, left: Pointer, right: Pointer, item: Type | None) -> Int:
        if op is Op.NE:
            return negate(self.compare(Op.EQ, left, right, item))
        if any(self._is_mapping_of(a.base, b.base) for a, b in _possible_pairs(left, right)):
            raise Unmodelled("a comparison of an address from `mapa` with one that is not")
        test = self._same if op is Op.EQ else partial(self._ordered, op)
        cases = [both(both(a.guard, b.guard), test(a, b, item)) for a, b in _possible_pairs(left, right)]
        return reduce(either, cases, FALSE)

    def address(self, pointer: Pointer) -> Int:
        """The pointer as a number. The address of each buffer becomes an argument of the kernel."""
        return retype(_by_guard([(each.guard, self._address(each)) for each in pointer.targets]), USIZE)

    def is_shared(self, pointer: Pointer) -> bool:
        bases = (target.base for target in pointer.targets)
        return all(
            isinstance(base, InBuffer) and self._out.buffers[base.buffer].space is Space.SHARED
            for base in bases
        )

    def _is_mapping_of(self, one: Base, other: Base) -> bool:
        """Either way round."""
        buffers = {each.buffer for each in (one, other) if isinstance(each, InBuffer)}
        return any(self._out.mapped.get(each) in buffers for each in buffers)

    def _ordered(self, op: Op, left: Target, right: Target, item: Type | None) -> Int:
        self.uses_addresses |= isinstance(left.base, InBuffer)
        for a, b in self._common(Pointer.of([left]), Pointer.of([right]), item):
            return compare(op, a.indices[-1], b.indices[-1])
        return compare(op, self._address(left), self._address(right))

    def _same(self, left: Target, right: Target, item: Type | None) -> Int:
        if item is not None and _same_local(left, right):
            left, right = self.view(left, item), self.view(right, item)
        if left.base == right.base and not isinstance(left.base, Nowhere):
            return reduce(
                both, (compare(Op.EQ, a, b) for a, b in zip(left.indices, right.indices, strict=True))
            )
        if isinstance(left.base, Private) and _same_local(left, right):
            raise Spill(left.base.slot)
        if self._may_coincide(left, right.base) or self._may_coincide(right, left.base):
            return compare(Op.EQ, self._address(left), self._address(right))
        if (space := self._space(left.base)) is None or space is not self._space(right.base):
            return FALSE
        # One object may start where another ends.
        outside = either(negate(self._is_inside(left)), negate(self._is_inside(right)))
        if self._out.point.ranges.narrow(outside).known == 0:
            return FALSE
        return both(outside, compare(Op.EQ, self._address(left), self._address(right)))

    def _space(self, base: Base) -> Space | None:
        if isinstance(base, InBuffer):
            return self._out.buffers[base.buffer].space
        return Space.LOCAL if isinstance(base, Private) else None

    def _is_inside(self, target: Target) -> Int:
        base, index = target.base, target.indices[-1]
        if isinstance(base, InBuffer):
            return within(index, 0, (self._out.buffers[base.buffer].size or _UNSIZED) - 1)
        assert isinstance(base, Private)
        return within(index, 0, (base.length or 1) - 1)

    def _may_coincide(self, target: Target, other: Base) -> bool:
        one, is_argument = target.base, isinstance(other, InBuffer) and other.buffer in self._arguments
        if isinstance(one, Nowhere):
            return (
                not one.dangling
                or isinstance(other, Nowhere)
                or (isinstance(other, InBuffer) and other.may_be_null)
                or (is_argument and target.indices[0].known != 0)  # as an empty slice is passed
            )
        if isinstance(one, Private):  # the compiler may merge constants, and a caller may pass a static
            is_constant = isinstance(other, Private) and other.slot in self._constants
            is_lasting = one.slot in self._constants and (is_constant or is_argument)
            return is_lasting or (isinstance(other, Private) and self._is_empty(one))
        if isinstance(one, Function):  # the compiler may merge equal functions, or copy one
            return isinstance(other, Function)
        if isinstance(other, InBuffer) and other.buffer == one.buffer:
            return True
        return is_argument and self._out.buffers[one.buffer].space is Space.GLOBAL

    def _is_empty(self, base: Private) -> bool:
        return base.length == 0 or self._types.size(base.unit) == 0

    def _same_pointee(self, source: Type, target: Type) -> bool:
        plain = self._types.plain(source), self._types.plain(target)
        units = [self._unit(each.target) for each in plain if isinstance(each, PointerType)]
        return len(units) == 2 and units[0] == units[1]

    def _unit(self, subject: Type) -> Type:
        subject = self._types.plain(subject)
        return self._unit(subject.element) if isinstance(subject, ArrayType | SliceType) else subject

    def _common(self, left: Pointer, right: Pointer, item: Type | None) -> list[tuple[Target, Target]]:
        pairs = [(a, b) for a in left.targets for b in right.targets]
        if item is not None:
            pairs = [
                (self.view(a, item), self.view(b, item)) if _same_local(a, b) else (a, b) for a, b in pairs
            ]
        for a, b in pairs:
            if (
                isinstance(a.base, Private)
                and _same_local(a, b)
                and (a.base != b.base or _outer(a) != _outer(b))
            ):
                raise Spill(a.base.slot)  # only memory shows how far apart they are
        return [(a, b) for a, b in pairs if a.base == b.base and not isinstance(a.base, Nowhere)]

    def _address(self, target: Target) -> Int:
        base = target.base
        if isinstance(base, Nowhere):
            return wrap(USIZE, target.indices[0])
        if not isinstance(base, InBuffer):
            return self._out.havoc(USIZE, "the address of a local variable or a function")
        self.uses_addresses = True
        if stored := self._stored_value(target):
            return binary(Op.SUB, target.indices[0], binary(Op.MUL, stored, ALLOCATION_STRIDE - 1))
        argument = self._arguments.get(base.buffer)
        start = argument.address() if argument and argument.address else self._start(base.buffer)
        if not any(isinstance(each, Var) for each in subexpressions(start.expr)):
            origins = self._out.buffer_origins
            origins[base.buffer] = replace(origins[base.buffer], address=start.expr)
        space = self._out.buffers[base.buffer].space
        if space is not Space.GLOBAL and not base.in_window:
            windows = self._out.param(
                f"{space.value} memory / 2^32", Scalar(_ADDRESS_BITS - _WINDOW_BITS - 1)
            )
            start = binary(
                Op.ADD, binary(Op.SHL, binary(Op.ADD, retype(windows, WIDE), 1), _WINDOW_BITS), start
            )
        address = binary(Op.ADD, retype(start, WIDE), target.indices[0])
        if encoding := base.encoding:
            kept = address if encoding.mask < 0 else binary(Op.AND, address, encoding.mask)
            return binary(Op.ADD, binary(Op.SHR, kept, encoding.shift), encoding.fields)
        return address

    def _stored_value(self, target: Target) -> Int | None:
        """For a target among allocations, the pointer in memory that it came from."""
        if not (
            isinstance(target.base, InBuffer) and self._out.buffer_origins[target.base.buffer].has_allocations
        ):
            return None
        if word := _multiple_of_stride(target.indices[0].expr):
            return retype(any_of(USIZE, word), WIDE)
        return binary(Op.DIV, binary(Op.ADD, target.indices[0], ALLOCATION_STRIDE // 2), ALLOCATION_STRIDE)

    def _start(self, buffer: int) -> Int:
        """Of a buffer that is not global, within its window."""
        if (own := self._out.mapped.get(buffer)) is not None:  # an array has the same place in each block
            above = self._out.param("the cluster's window", Scalar(_WINDOW_BITS - _BLOCK_BITS))
            return binary(Op.ADD, self._start(own), binary(Op.SHL, retype(above, WIDE), _BLOCK_BITS))
        origin, argument = self._out.buffer_origins[buffer], self._arguments.get(buffer)
        is_global = self._out.buffers[buffer].space is Space.GLOBAL
        align = origin.alignment or self.alignments.get(buffer) or 1
        earlier = sum(each.name == origin.name for each in self._out.buffer_origins[:buffer])
        name = f"{origin.name}{f' #{earlier + 1}' * bool(earlier)} as usize{f' / {align}' * (align > 1)}"
        units = self._out.param(
            name, Scalar((_ADDRESS_BITS if is_global else _WINDOW_BITS) - align.bit_length() + 1)
        )
        may_be_zero = not is_global or bool(argument and argument.may_be_null)
        return binary(Op.MUL, binary(Op.ADD, retype(units, WIDE), int(not may_be_zero)), align)

    def _step(self, target: Target, item: Type) -> int:
        if isinstance(target.base, Private):
            count = self._types.flat(item)[1]
            return 0 if self._is_empty(target.base) else 1 if count is None else count
        return self._types.size(item)

    def _offset_of(self, parent: Type, variant: str, index: int, field_type: Type) -> int:
        members = self._types.layout(parent).variants.get(variant, ())
        if index >= len(members):
            raise Unmodelled(f"the memory layout of `{parent}`")
        if index == len(members) - 1 and isinstance(self._types.plain(field_type), BoundType):
            raise Unmodelled(f"the `dyn` field of `{parent}`, whose place depends on its type")
        return members[index].offset

    def _private_field(self, target: Target, keys: tuple[int | str, ...], field_type: Type) -> Target:
        guard, base, indices = target
        assert isinstance(base, Private)
        unit, length = self._types.flat(field_type)
        if isinstance(self._types.plain(field_type), SliceType):  # the tail of an unsized struct
            length = _UNSIZED
        if base.length is None:
            return Target(
                guard, Private(base.slot, (*base.steps, *keys), unit, length), (*indices[:-1], ZERO)
            )
        steps = (*base.steps, Element(base.length), *keys)
        return Target(guard, Private(base.slot, steps, unit, length), (*indices, ZERO))

    def _alike(self, left: Type, right: Type) -> bool:
        """Whether values of the two are held in registers in the same way."""
        left, right = self._types.plain(left), self._types.plain(right)
        if left == right or (type(left) is type(right) and isinstance(left, PointerType | FunctionType)):
            return True
        return self._types.resolver.resolve(left) == self._types.resolver.resolve(right)


def _each(pointer: Pointer, change: Callable[[Target], Target]) -> Pointer:
    targets = [change(target) for target in pointer.targets]
    if len(targets) > 1 and len({target.base for target in targets}) < len(targets):
        raise Unmodelled("a pointer to one of several parts of a local variable")
    return Pointer.of(targets, pointer.metadata).noted(None if pointer.note is FIRST_ROW else pointer.note)


def _multiple_of_stride(offset: Expr) -> Expr | None:
    """Spares the prover a division, where the offset still shows the pointer that it started from."""
    match offset:
        case Binary(Op.MUL, word, Const(stride)) if stride == ALLOCATION_STRIDE:
            return word
        case Binary(Op.ADD, start, _):
            return _multiple_of_stride(start)
    return None


def _in_window(target: Target) -> Target:
    assert isinstance(target.base, InBuffer)
    return target._replace(base=replace(target.base, in_window=True))


def _possible_pairs(left: Pointer, right: Pointer) -> list[tuple[Target, Target]]:
    """Pointers that one choice made, such as the ends of a slice, have the same guards."""
    if [each.guard.expr for each in left.targets] == [each.guard.expr for each in right.targets]:
        return [*zip(left.targets, right.targets, strict=True)]
    return [(a, b) for a in left.targets for b in right.targets]


def _by_guard(cases: Sequence[tuple[Int, Int]]) -> Int:
    result = cases[-1][1]
    for guard, value in cases[-2::-1]:
        result = select(guard, value, result)
    return result


def _same_local(left: Target, right: Target) -> bool:
    return (
        isinstance(left.base, Private)
        and isinstance(right.base, Private)
        and left.base.slot == right.base.slot
    )


def _outer(target: Target) -> list[Expr]:
    return [each.expr for each in target.indices[:-1]]
