"""A kernel's arguments: each number becomes a `Param`, and each pointer a buffer of its own."""

from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import BufferOrigin
from cuq_lsp.kernel.program import Buffer, Scalar, Space
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.program.builtin_types import Definition, Fields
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
    Unread,
    Value,
    constant,
    enum_value,
    record,
)
from cuq_lsp.mir.types import ArrayType, BoundType, Path, PointerType, SliceType, Type
from cuq_lsp.rust import Dialect

_MOST_ELEMENTS = 256


def kernel_argument(machine: Machine, name: str, subject: Type, span: Span | None) -> Value:
    out = machine.out
    first = len(out.buffers)
    value = parameter(machine, name, subject)
    # Only stock rustc tells LLVM that nobody else changes what a reference parameter points to.
    exclusive = (
        machine.program.compiled.backend.dialect is Dialect.STOCK
        and isinstance(subject, PointerType)
        and not subject.raw
        and not machine.types.may_have_cell(subject.target)
    )
    for index in range(first, len(out.buffers)):
        out.buffer_origins[index] = replace(out.buffer_origins[index], span=span, assumed_exclusive=exclusive)
    return value


def parameter(machine: Machine, name: str, subject: Type) -> Value:
    """Asking again for the same name gives the same arguments and buffers."""
    types = machine.types
    if kind := types.scalar(subject):
        return machine.out.param(name, kind)
    plain = types.plain(subject)
    if isinstance(plain, PointerType):
        return _pointer(machine, name, plain, may_be_null=plain.raw and plain == subject)
    try:
        unit, count = types.flat(plain)
    except Unmodelled:
        return Unread(name)
    if count is not None:
        if count > _MOST_ELEMENTS:
            return Opaque(f"an element of `{name}`, an argument with more than {_MOST_ELEMENTS}")
        return record(*(parameter(machine, f"{name}[{k}]", unit) for k in range(count)))
    definition = types.definition(plain)
    if definition is None:
        return Unread(name)
    if definition.kind == "union":
        return Opaque(f"the union `{name}`")
    if definition.kind == "enum":
        return _enum(machine, name, plain, definition)
    return _fields(machine, name, definition.variants[""], definition)


def _pointer(machine: Machine, name: str, pointer: PointerType, may_be_null: bool) -> Value:
    target = machine.types.plain(pointer.target)
    if isinstance(target, BoundType):
        return Opaque(f"the argument `{name}`, whose type is not known")
    is_slice = isinstance(target, SliceType)
    indexed = pointer.raw or is_slice
    try:
        size = machine.layouts.size(target)
    except Unmodelled:
        size = 0
    is_array = isinstance(target, ArrayType) and not indexed
    origin = BufferOrigin(name, machine.layouts.shape(target), indexed)
    buffer = machine.out.buffer(
        ("argument", name), Buffer(Space.GLOBAL, size if is_array and size else None), origin
    )
    length = None
    if is_slice:
        length = clip(
            machine.out.param(f"{name}.len()", USIZE), 0, ISIZE.highest // size if size else USIZE.highest
        )
    return Pointer.to(InBuffer(buffer, may_be_null), ZERO).with_metadata(length)


def _fields(machine: Machine, name: str, fields: Fields, definition: Definition) -> Record:
    """A library's pointer and length, such as `DisjointSlice`, are named as a slice's are."""
    foreign = bool(definition.file) and not machine.program.compiled.is_editable(definition.file)
    renamed = {"ptr": name, "len": f"{name}.len()"} if foreign else {}
    values = []
    for field, subject in fields:
        plain = machine.types.plain(subject)
        if foreign and field == "ptr" and isinstance(plain, PointerType):
            values.append(_pointer(machine, name, plain, may_be_null=False))
        else:
            values.append(parameter(machine, renamed.get(field, f"{name}.{field}"), subject))
    return record(*values)


def _enum(machine: Machine, name: str, enum: Type, definition: Definition) -> Value:
    tags = machine.types.tags(enum)
    if not tags or not isinstance(enum, Path):
        return Opaque(f"a variant of `{enum}`")
    variants = {
        variant: _fields(machine, f"{name}.{variant}", fields, definition)
        for variant, fields in definition.variants.items()
    }
    return enum_value(_tag(machine, name, sorted(tags.values())), variants)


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
