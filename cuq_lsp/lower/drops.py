"""Runs destructors. MIR keeps `drop` as a terminator and does not print the code that it stands for."""

from functools import partial

from cuq_lsp.kernel.expr import Op
from cuq_lsp.lower.arithmetic import compare
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.items import Instance
from cuq_lsp.lower.joins import join_outcomes
from cuq_lsp.lower.machine import Machine, Outcome
from cuq_lsp.lower.private import part
from cuq_lsp.lower.records import tag_of
from cuq_lsp.lower.types import Fields, is_unresolved
from cuq_lsp.lower.values import TAG, UNDEFINED, Int, Pointer, constant
from cuq_lsp.mir.types import (
    NEVER,
    UNIT,
    Amount,
    ArrayType,
    ClosureType,
    FunctionType,
    Path,
    PointerType,
    Segment,
    Type,
    components,
    named,
)

_DROP = named("core::ops::Drop")
_NEVER_DROPS = ("ManuallyDrop", "MaybeUninit", "PhantomData", "NonNull")
_CHANGES_STATE = ("Ref", "RefMut", "BorrowRef", "BorrowRefMut", "Guard", "DropGuard")
_MOST_ELEMENTS = 64


def needs_drop(machine: Machine, subject: Type, seen: frozenset[Type] = frozenset()) -> bool:
    """True also where it is not sure."""
    if isinstance(subject, PointerType | FunctionType | Amount) or subject == NEVER or subject in seen:
        return False
    if machine.types.scalar(subject):
        return False
    if isinstance(subject, ClosureType) or is_unresolved(subject):
        return machine.program.items.has_destructors
    if isinstance(subject, Path) and subject.in_core and subject.name in (*_NEVER_DROPS, *_CHANGES_STATE):
        return subject.name in _CHANGES_STATE
    inner = components(subject)[:1] if isinstance(subject, ArrayType) else components(subject)
    if isinstance(subject, Path) and not subject.in_core:
        definition = machine.types.definition(subject)
        if definition is None or _destructor(machine, subject):
            return True
        inner = tuple(field for fields in definition.variants.values() for _, field in fields)
    elif not inner and not isinstance(subject, Path) and subject != UNIT:
        return machine.program.items.has_destructors
    return any(needs_drop(machine, each, seen | {subject}) for each in inner)


def drop_in_place(machine: Machine, pointer: Pointer, subject: Type) -> None:
    if not needs_drop(machine, subject):
        return
    if machine.types.is_wrapper(subject):
        return drop_in_place(machine, pointer, components(subject)[0])
    if isinstance(subject, ArrayType) and machine.types.amount(subject.length) <= _MOST_ELEMENTS:
        for index in range(machine.types.amount(subject.length)):
            drop_in_place(
                machine, machine.pointers.advance(pointer, constant(index), subject.element), subject.element
            )
        return
    definition = machine.types.definition(subject)
    if definition is None:
        if _holds_only_references(machine, pointer, subject):
            return
        raise Unmodelled(f"dropping `{subject}`")
    if destructor := _destructor(machine, subject):
        join_outcomes(machine, machine.enter(machine, destructor, [pointer]))
    if definition.kind == "struct":
        _drop_fields(machine, pointer, subject, "", definition.variants[""])
    elif definition.kind == "enum":
        _drop_variant(machine, pointer, subject, dict(definition.variants))


def _holds_only_references(machine: Machine, pointer: Pointer, subject: Type) -> bool:
    """A closure's captures have no printed types, but no destructor is owed if its code drops nothing."""
    if isinstance(subject, ClosureType):
        return not machine.program.items.may_own_destructor(subject)
    if isinstance(subject, Path) and subject.in_core and subject.name not in _CHANGES_STATE:
        return all(
            not needs_drop(machine, each) or _holds_only_references(machine, pointer, each)
            for each in components(subject)
        )
    return False


def _destructor(machine: Machine, subject: Type) -> Instance | None:
    if not isinstance(subject, Path) or subject.in_core:
        return None
    method = Path((Segment("drop"),), subject, _DROP)
    return machine.program.items.find(
        method, [UNIT, PointerType(subject, True, False)], machine.frame.instance.crate
    )


def _drop_fields(
    machine: Machine, pointer: Pointer, parent: Type, variant: str, fields: Fields
) -> list[Outcome]:
    for index, (_, subject) in enumerate(fields):
        if needs_drop(machine, subject):
            drop_in_place(machine, machine.pointers.field(pointer, parent, variant, index, subject), subject)
    return [(machine.out.point, UNDEFINED)]


def _drop_variant(machine: Machine, pointer: Pointer, enum: Type, variants: dict[str, Fields]) -> None:
    value, tags = tag_of(machine, pointer, enum), machine.types.tags(enum)
    tag = value if isinstance(value, Int) else part(value, TAG)
    if not isinstance(tag, Int) or not tags:
        raise Unmodelled(f"dropping `{enum}`")
    outcomes: list[Outcome] = []
    rest = machine.out.point
    for name, fields in variants.items():
        if any(needs_drop(machine, subject) for _, subject in fields):
            machine.out.point = rest
            taken, other = machine.out.branch(compare(Op.EQ, tag, tags[name]))
            if taken:
                outcomes += machine.attempt(
                    taken, partial(_drop_fields, machine, pointer, enum, name, fields)
                )
            if other is None:
                break
            rest = other
    else:
        outcomes.append((rest, UNDEFINED))
    join_outcomes(machine, outcomes)
