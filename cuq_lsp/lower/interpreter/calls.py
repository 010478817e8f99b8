"""Decides what a call means: a primitive, a printed body, a closure, a pure function or nothing known."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from cuq_lsp.kernel.stmt import Because
from cuq_lsp.lower.dialects.oxide import is_stub
from cuq_lsp.lower.dialects.tables import linked_primitive, primitive_for
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.atomics import check_orderings
from cuq_lsp.lower.interpreter.machine import Machine, Outcome
from cuq_lsp.lower.interpreter.primitive import Call, Handler, pure
from cuq_lsp.lower.interpreter.records import construct, is_variant
from cuq_lsp.lower.output.graph import Point
from cuq_lsp.lower.program.builtin_types import SCALARS, UNKNOWN, is_unresolved
from cuq_lsp.lower.storage.pointers import require_pointer
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.model import (
    TRUE,
    UNDEFINED,
    Concrete,
    Function,
    Int,
    Opaque,
    Pointer,
    Private,
    Record,
    Target,
    Value,
)
from cuq_lsp.mir.types import (
    NEVER,
    BoundType,
    ClosureType,
    FunctionType,
    Path,
    PointerType,
    TupleType,
    Type,
    named,
    substitute,
)

_CALL_METHODS = ("call", "call_mut", "call_once")
_CHECKS_ORDERINGS = {
    "atomic_load": "load",
    "atomic_store": "store",
    "atomic_compare_exchange": "compare_exchange",
    "atomic_compare_exchange_weak": "compare_exchange",
    "fence": "fence",
    "compiler_fence": "fence",
}
_NUMERIC_MODULES = ("f16", "f32", "f64", "f128", "num", "sys", "cmp", "char")


def call_value(
    machine: Machine, callee: Value, arguments: Sequence[Value], signature: Sequence[Type]
) -> list[Outcome]:
    """The signature has the result's type, then those of the arguments."""
    if isinstance(callee, Pointer):
        return _call_pointer(machine, callee, arguments, signature)
    if not isinstance(callee, Function):
        raise Unmodelled(
            f"a call through {callee.what if isinstance(callee, Opaque) else 'a function pointer'}"
        )
    if isinstance(callee.item, ClosureType):
        return _call_closure(machine, callee.item, UNDEFINED, None, arguments, signature)
    assert isinstance(callee.item, Path)
    return call_path(machine, callee.item, arguments, signature)


def _call_pointer(
    machine: Machine, pointer: Pointer, arguments: Sequence[Value], signature: Sequence[Type]
) -> list[Outcome]:
    def call(target: Target) -> list[Outcome]:
        callee = (
            target.base
            if isinstance(target.base, Function)
            else Opaque("a pointer that is not to a function")
        )
        return call_value(machine, callee, arguments, signature)

    return _for_each_target(machine, pointer, call)


def _for_each_target(
    machine: Machine, pointer: Pointer, call: Callable[[Target], list[Outcome]]
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    targets = machine.storage.cases(pointer)
    rest: Point | None = machine.out.point
    for target in targets:
        if rest:
            machine.out.point = rest
            taken, rest = machine.out.branch(TRUE if target is targets[-1] else target.guard)
            outcomes += machine.attempt(taken, partial(call, target)) if taken else []
    return outcomes


def call_path(
    machine: Machine, path: Path, arguments: Sequence[Value], signature: Sequence[Type]
) -> list[Outcome]:
    declared = signature
    signature = [signature[0], *map(_known_type, signature[1:], arguments)]
    path = _with_known_owner(path, signature, declared)
    call = Call(machine, path, arguments, signature[1:], signature[0])
    within = machine.frame.instance.crate
    if handler := primitive_for(path, within):
        return _primitive(call, handler)
    if (
        path.owner
        and path.trait
        and path.trait.in_core
        and path.name in _CALL_METHODS
        and not _is_struct(path.owner)
    ):
        return _call_callable(call)
    if call.result == NEVER and path.in_core:
        _panic(machine)
    if isinstance(path.owner, BoundType) and path.owner.dynamic:
        return _call_dynamic(call, signature)
    if is_variant(machine, path) or (machine.types.is_wrapper(path) and len(arguments) == 1):
        return [(machine.out.point, construct(machine, path, arguments))]
    if not _is_libm(call) and (instance := machine.program.items.find(path, signature, within)):
        if is_stub(instance):
            raise Unmodelled(f"cuda-oxide's `{path.name}`")
        return machine.enter(machine, instance, arguments)
    handler = linked_primitive(machine.program.compiled.index.link_name(path.plain) or path.name)
    if handler or _is_pure(call):
        return _primitive(call, handler or pure)
    raise Unmodelled(f"the call of `{_short(path)}`")


def _primitive(call: Call, handler: Handler) -> list[Outcome]:
    value = handler(call)
    return [(call.out.point, value or UNDEFINED)]


def _known_type(subject: Type, value: Value) -> Type:
    """Associated types are not worked out, but a value often shows what one stands for."""
    if isinstance(subject, PointerType) and is_unresolved(subject.target) and isinstance(value, Pointer):
        base = value.targets[0].base
        if isinstance(base, Private) and base.length is None:
            return replace(subject, target=base.unit)
    if is_unresolved(subject) and isinstance(value, Int):
        return next((named(name) for name, kind in SCALARS.items() if kind == value.kind), subject)
    return subject


def _with_known_owner(path: Path, signature: Sequence[Type], declared: Sequence[Type]) -> Path:
    for before, after in zip(declared, signature, strict=True):
        if isinstance(before, PointerType) and isinstance(after, PointerType):
            before, after = before.target, after.target
        if before == path.owner and before != after:
            return replace(path, owner=after)
    return path


def _panic(machine: Machine) -> None:
    calls = machine.position.calls()
    callee = next((each.callee for each in calls if "::sync::atomic::" in each.callee), "")
    operation = _CHECKS_ORDERINGS.get(callee.partition("::<")[0].rpartition("::")[2])
    uses = machine.out.point.orderings
    count = 2 if operation == "compare_exchange" else 1
    if operation and len(uses) >= count and all(use.name for use in uses[-count:]):
        check_orderings(machine, operation, uses[-count:])
    machine.out.stop(Because.PANIC, "panic")


def _is_struct(callee: Type) -> bool:
    """`core` implements the `Fn` traits for some structs of its own."""
    while isinstance(callee, PointerType):
        callee = callee.target
    return isinstance(callee, Path) and callee.in_core and not is_unresolved(callee)


def _call_callable(call: Call) -> list[Outcome]:
    """`Fn::call` and its kin, whose arguments come as one tuple."""
    machine, packed = call.machine, call.arg_types[1]
    if not isinstance(packed, TupleType):
        assert call.path.trait
        packed = call.path.trait.arguments[0]
    types = packed.elements if isinstance(packed, TupleType) else ()
    arguments = [part(call.args[1], index) for index in range(len(types))]
    assert call.path.owner
    subject = call.path.owner if call.name == "call_once" else PointerType(call.path.owner, False, False)
    return call_callable(machine, call.args[0], subject, arguments, [call.result, *types])


def call_callable(
    machine: Machine, callee: Value, subject: Type, arguments: Sequence[Value], signature: Sequence[Type]
) -> list[Outcome]:
    """Calls a closure or function of type `subject`, or one behind any number of references."""

    def call_one(pointer: Type, target: Target) -> list[Outcome]:
        return call_callable(machine, Pointer.to(target.base, *target.indices), pointer, arguments, signature)

    place = None
    while isinstance(subject, PointerType):
        place = require_pointer(callee)
        if len(place.targets) > 1 and isinstance(place.metadata, Opaque):  # a `dyn Fn` of several types
            return _for_each_target(machine, place, partial(call_one, subject))
        subject = subject.target
        subject = place.metadata.type if isinstance(place.metadata, Concrete) else subject
        if isinstance(subject, BoundType) or subject == UNKNOWN:
            subject = getattr(place.targets[0].base, "unit", subject)
        callee = machine.storage.read(place, subject)
    if (
        isinstance(callee, Record)
        and isinstance(callee.note, ClosureType)
        and not isinstance(subject, ClosureType)
    ):
        subject = callee.note
    if isinstance(subject, ClosureType):
        return _call_closure(machine, subject, callee, place, arguments, signature)
    if isinstance(subject, FunctionType) and subject.item:
        callee = Function(subject.item)
    return call_value(machine, callee, arguments, signature)


def _call_closure(
    machine: Machine,
    closure: ClosureType,
    captures: Value,
    place: Pointer | None,
    arguments: Sequence[Value],
    signature: Sequence[Type],
) -> list[Outcome]:
    within = machine.frame.instance.crate
    instance = machine.program.items.closure(closure, within, [signature[0], UNKNOWN, *signature[1:]])
    if instance is None:
        raise Unmodelled(f"the call of `{closure.path}`")
    if isinstance(instance.body.local_type(1), PointerType):
        captures = place.with_metadata(None) if place else machine.temporary(captures, closure)
    return machine.enter(machine, instance, [captures, *arguments])


def _call_dynamic(call: Call, signature: Sequence[Type]) -> list[Outcome]:
    receiver = call.args[0] if call.args else None
    if not (isinstance(receiver, Pointer) and isinstance(receiver.metadata, Concrete) and call.path.owner):
        raise Unmodelled(f"the call of `{call.name}` through `{call.path.owner}`")
    actual = {call.path.owner: receiver.metadata.type}
    arguments = [receiver.with_metadata(None), *call.args[1:]]
    signature = [signature[0], substitute(signature[1], actual), *signature[2:]]
    return call_path(call.machine, replace(call.path, owner=receiver.metadata.type), arguments, signature)


def _is_libm(call: Call) -> bool:
    """Its functions are long, and say nothing about who accesses what."""
    return call.path.segments[0].name == "libm" and _is_pure(call)


def _is_pure(call: Call) -> bool:
    """A function of `core` or `libm` that is given nothing but numbers."""
    path = call.path
    if path.owner:
        known = bool(path.trait and path.trait.in_core and call.machine.types.scalar(path.owner))
    else:
        known = path.segments[0].name == "libm" or (
            path.in_core and path.segments[1].name in _NUMERIC_MODULES
        )
    return known and bool(call.args) and all(map(call.machine.types.scalar, call.arg_types))


def _short(path: Path) -> str:
    owner = path.owner.name if isinstance(path.owner, Path) else path.owner
    return path.plain if owner is None else f"{owner}::{path.plain}"
