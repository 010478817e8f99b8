"""Runs destructors. MIR keeps `drop` as a terminator and does not print the code that it stands for."""

from collections.abc import Mapping
from functools import partial

from cuq_lsp.kernel.expr import Op
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.joins import join_outcomes
from cuq_lsp.lower.interpreter.machine import Frame, Machine, Outcome
from cuq_lsp.lower.interpreter.records import tag_of
from cuq_lsp.lower.output.graph import Point
from cuq_lsp.lower.program.builtin_types import is_unresolved
from cuq_lsp.lower.program.items import Instance
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import compare
from cuq_lsp.lower.values.model import TAG, UNDEFINED, Int, Pointer, constant
from cuq_lsp.mir.types import (
    NEVER,
    UNIT,
    ArrayType,
    BoundType,
    ClosureType,
    Path,
    PointerType,
    Segment,
    Type,
    components,
    named,
)

_DROP = named("core::ops::Drop")
_NEVER_DROPS = ("ManuallyDrop", "MaybeUninit", "PhantomData", "NonNull")
_BORROWS = ("Ref", "RefMut", "BorrowRef", "BorrowRefMut")  # of a `RefCell`, which counts them
_MOST_ELEMENTS = 64

_Fields = Mapping[int, Type]


def needs_drop(machine: Machine, subject: Type, seen: frozenset[Type] = frozenset()) -> bool:
    """True also where it is not sure."""
    if (
        isinstance(subject, PointerType)
        or subject in seen
        or subject == NEVER
        or machine.types.scalar(subject)
    ):
        return False
    if isinstance(subject, BoundType) or is_unresolved(subject):
        return machine.program.items.has_destructors
    if isinstance(subject, Path) and subject.in_core and subject.name in (*_NEVER_DROPS, *_BORROWS):
        return subject.name in _BORROWS
    inner = components(subject)[:1] if isinstance(subject, ArrayType) else components(subject)
    if isinstance(subject, ClosureType) and (subject.path.in_core or subject.path.owner):
        inner = components(subject.path)
    elif isinstance(subject, ClosureType) or (isinstance(subject, Path) and not subject.in_core):
        if isinstance(subject, ClosureType) and not machine.program.items.has_destructors:
            return False
        variants = _variants(machine, subject)
        if variants is None or _destructor(machine, subject):
            return True
        inner = tuple(field for fields in variants.values() for field in fields.values())
    return any(needs_drop(machine, each, seen | {subject}) for each in inner)


def drop_in_place(machine: Machine, pointer: Pointer, subject: Type) -> None:
    if not needs_drop(machine, subject):
        return
    if machine.types.is_wrapper(subject):
        drop_in_place(machine, pointer, components(subject)[0])
    elif isinstance(subject, ArrayType) and machine.types.amount(subject.length) <= _MOST_ELEMENTS:
        for index in range(machine.types.amount(subject.length)):
            element = machine.pointers.advance(pointer, constant(index), subject.element)
            drop_in_place(machine, element, subject.element)
    elif (variants := _variants(machine, subject)) is None:
        raise Unmodelled(f"dropping `{subject}`")
    else:
        if destructor := _destructor(machine, subject):
            join_outcomes(machine, machine.enter(machine, destructor, [pointer]))
        if "" in variants:
            _drop_fields(machine, pointer, subject, "", variants[""])
        elif variants:
            _drop_variant(machine, pointer, subject, variants)


def _variants(machine: Machine, subject: Type) -> dict[str, _Fields] | None:
    """The fields that a value owns. A closure's own code shows its captures, since it uses them all."""
    if isinstance(subject, ClosureType):
        instance = machine.program.items.closure(subject, machine.frame.instance.crate)
        if instance is None:
            return None
        concrete = Frame(0, instance, None).concrete
        return {"": {index: concrete(each) for index, each in sorted(instance.body.captures().items())}}
    definition = machine.types.definition(subject)
    if definition is None or definition.kind == "union":
        return {} if definition else None
    return {name: dict(enumerate(each for _, each in fields)) for name, fields in definition.variants.items()}


def _destructor(machine: Machine, subject: Type) -> Instance | None:
    if not isinstance(subject, Path) or subject.in_core or not machine.program.items.has_destructors:
        return None
    method = Path((Segment("drop"),), subject, _DROP)
    signature: list[Type] = [UNIT, PointerType(subject, mutable=True, raw=False)]
    return machine.program.items.find(method, signature, machine.frame.instance.crate)


def _drop_fields(
    machine: Machine, pointer: Pointer, parent: Type, variant: str, fields: _Fields
) -> list[Outcome]:
    for index, subject in fields.items():
        if needs_drop(machine, subject):
            drop_in_place(machine, machine.pointers.field(pointer, parent, variant, index, subject), subject)
    return [(machine.out.point, UNDEFINED)]


def _drop_variant(machine: Machine, pointer: Pointer, enum: Type, variants: Mapping[str, _Fields]) -> None:
    value, tags = tag_of(machine, pointer, enum), machine.types.tags(enum)
    tag = value if isinstance(value, Int) else part(value, TAG)
    if not isinstance(tag, Int) or not tags:
        raise Unmodelled(f"dropping `{enum}`")
    outcomes: list[Outcome] = []
    rest: Point | None = machine.out.point
    for name, fields in variants.items():
        if rest and any(needs_drop(machine, subject) for subject in fields.values()):
            machine.out.point = rest
            taken, rest = machine.out.branch(compare(Op.EQ, tag, tags[name]))
            if taken:
                outcomes += machine.attempt(
                    taken, partial(_drop_fields, machine, pointer, enum, name, fields)
                )
    join_outcomes(machine, [*outcomes, (rest, UNDEFINED)] if rest else outcomes)
