"""A kernel's arguments: each number becomes a `Param`, and each pointer a buffer of its own."""

from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import BufferOrigin
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.borrows import noalias_buffers
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.program.layout import Layout
from cuq_lsp.lower.storage.pointers import Argument
from cuq_lsp.lower.values.arithmetic import clip, compare, retype, select
from cuq_lsp.lower.values.model import (
    ISIZE,
    USIZE,
    WIDE,
    ZERO,
    InBuffer,
    Int,
    Opaque,
    Pointer,
    Record,
    Value,
    constant,
    enum_value,
    record,
)
from cuq_lsp.mir.types import ArrayType, BoundType, Path, PointerType, SliceType, Type
from cuq_lsp.rust import Dialect

_MOST_ELEMENTS = 256
_MOST_AS_POINTER = 8  # bytes; a kernel gets a larger struct, tuple or enum as plain words


def kernel_argument(machine: Machine, name: str, subject: Type, span: Span | None) -> Value:
    out = machine.out
    first = len(out.buffers)
    value = parameter(machine, name, subject)
    # Only stock rustc tells LLVM that nobody else changes what a reference parameter points to.
    is_stock = machine.program.compiled.backend.dialect is Dialect.STOCK
    exclusive = {*noalias_buffers(machine.types, subject, value, _MOST_AS_POINTER)} if is_stock else ()
    for index in range(first, len(out.buffers)):
        out.buffer_origins[index] = replace(
            out.buffer_origins[index], span=span, assumed_exclusive=index in exclusive
        )
    return value


def parameter(machine: Machine, name: str, subject: Type) -> Value:
    """Asking again for the same name gives the same arguments and buffers."""
    types = machine.types
    if kind := types.scalar(subject):
        return machine.out.param(name, kind)
    plain = types.plain(subject)
    if isinstance(plain, PointerType):
        return _pointer(
            machine, name, plain, may_be_null=plain.raw and plain == subject, is_aligned=not plain.raw
        )
    try:
        unit, count = types.flat(plain)
    except Unmodelled:
        return Opaque(f"the argument `{name}`, whose type is not known")
    if count is not None:
        if count > _MOST_ELEMENTS:
            return Opaque(f"an element of `{name}`, an argument with more than {_MOST_ELEMENTS}")
        return record(*(parameter(machine, f"{name}[{k}]", unit) for k in range(count)))
    definition = types.definition(plain)
    if definition is None or definition.kind == "union":
        return Opaque(f"the {'union' if definition else 'argument'} `{name}`")
    if definition.kind == "enum":
        return _enum(machine, name, plain, definition)
    return _fields(machine, name, plain, definition, "")


def _pointer(machine: Machine, name: str, pointer: PointerType, may_be_null: bool, is_aligned: bool) -> Value:
    target = machine.types.plain(pointer.target)
    if isinstance(target, BoundType):
        return Opaque(f"the argument `{name}`, whose type is not known")
    is_slice = isinstance(target, SliceType)
    indexed = pointer.raw or is_slice
    try:
        size = machine.types.size(target)
    except Unmodelled:
        size = 0
    is_array = isinstance(target, ArrayType) and not indexed
    origin = BufferOrigin(name, machine.types.shape(target), indexed)
    buffer = machine.out.buffer(
        ("argument", name), Buffer(Space.GLOBAL, size if is_array and size else None), origin
    )
    machine.pointers.note_argument(
        buffer, Argument(machine.types.alignment(target) if is_aligned else 1, may_be_null)
    )
    length = None
    if is_slice or machine.types.is_unsized(target):
        length = clip(
            machine.out.param(f"{name}.len()", USIZE),
            0,
            ISIZE.highest // size if size and is_slice else USIZE.highest,
        )
    return Pointer.to(InBuffer(buffer, may_be_null), ZERO).with_metadata(length)


def _fields(machine: Machine, name: str, subject: Type, layout: Layout, variant: str) -> Record:
    """A library's pointer and length, such as `DisjointSlice`, are named as a slice's are."""
    library = (
        machine.program.compiled.crates.get(subject.segments[0].name) if isinstance(subject, Path) else None
    )
    foreign = library is not None and not library.is_editable
    renamed = {"ptr": name, "len": f"{name}.len()"} if foreign else {}
    values = []
    for member in layout.variants[variant]:
        plain = machine.types.plain(member.type)
        if foreign and member.name == "ptr" and isinstance(plain, PointerType):
            values.append(_pointer(machine, name, plain, may_be_null=False, is_aligned=True))
        else:
            values.append(parameter(machine, renamed.get(member.name, f"{name}.{member.name}"), member.type))
    return record(*values)


def _enum(machine: Machine, name: str, enum: Type, layout: Layout) -> Value:
    possible = [each for each in layout.variants if each in layout.possible_variants]
    if not (possible and layout.discriminants):
        return Opaque(f"a variant of `{enum}`")
    variants = {each: _fields(machine, f"{name}.{each}", enum, layout, each) for each in possible}
    return enum_value(_tag(machine, name, sorted(layout.discriminants[each] for each in possible)), variants)


def _tag(machine: Machine, name: str, tags: list[int]) -> Int:
    """The argument is the discriminant. A number that is no discriminant stands for the last."""
    bits = max(1, *(tag.bit_length() for tag in tags)) + (tags[0] < 0)
    given = retype(machine.out.param(name, Scalar(bits, tags[0] < 0)), WIDE)
    if given.high - given.low + 1 == len(tags):
        return given
    result = constant(tags[-1])
    for tag in tags[-2::-1]:
        result = select(compare(Op.EQ, given, tag), constant(tag), result)
    return result
