"""Executes MIR's statements."""

from cuq_lsp.kernel.origin import UNCHECKED_INDEX
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.expressions import Evaluator
from cuq_lsp.lower.program.builtin_types import is_maybe_uninit
from cuq_lsp.lower.program.libraries import CORE
from cuq_lsp.lower.storage.access import MOST_UNROLLED, in_memory, move_to_memory
from cuq_lsp.lower.storage.extents import offer_index
from cuq_lsp.lower.storage.memory import AccessMode
from cuq_lsp.lower.storage.pointers import require_pointer
from cuq_lsp.lower.storage.representation import MAX_COPIED, aligned_words
from cuq_lsp.lower.values.model import (
    TAG,
    UNDEFINED,
    USIZE,
    Int,
    Pointer,
    Record,
    Value,
    constant,
    is_undefined,
    record,
)
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.syntax import Place
from cuq_lsp.mir.types import ArrayType, Path, named


def execute(evaluator: Evaluator, statement: mir.Statement, checks_overflow: bool) -> None:
    machine, places = evaluator.machine, evaluator.places
    match statement:
        case mir.Assignment(place, mir.Operation() as operation) if checks_overflow:
            places.write(place, evaluator.checked(operation, place))
        case mir.Assignment(place, rvalue):
            if not _assign_in_memory(evaluator, place, rvalue):
                places.write(place, evaluator.rvalue(rvalue, place))
        case mir.SetDiscriminant(place, variant):
            tags, old = machine.types.tags(places.type_of(place)), places.read(place)
            if not tags or variant >= len(tags) or not isinstance(old, Record):
                raise Unmodelled(f"the variants of `{places.type_of(place)}`")
            places.write(place, Record({**old.parts, TAG: constant(list(tags.values())[variant])}))
        case mir.CopyElements(source, destination, count):
            start, end = (require_pointer(evaluator.operand(each)) for each in (source, destination))
            item = machine.types.pointee(evaluator.type_of(source))
            machine.storage.copy(start, end, item, evaluator.number(count))
        case mir.Assumption(condition):
            holds = evaluator.operand(condition)
            # `get_unchecked` tells the compiler that its index is in range, and what follows relies on that.
            if isinstance(holds, Int) and any(
                "get_unchecked" in at.callee for at in machine.position.calls()[:2]
            ):
                offer_index(machine.out, holds, UNCHECKED_INDEX)
            elif isinstance(holds, Int) and holds.known == 0:
                machine.out.stop(Because.PANIC, "unreachable code")
            if isinstance(holds, Int) and holds.known != 0:
                machine.out.point.ranges.learn(holds)  # anything else would be undefined behaviour


def _assign_in_memory(evaluator: Evaluator, place: Place, rvalue: mir.Rvalue) -> bool:
    """Long arrays are filled and copied by a loop, and a union is built where it will be kept."""
    if not isinstance(rvalue, Place | mir.Repeat | mir.Construct):
        return False
    types = evaluator.machine.types
    subject = types.plain(evaluator.type_of(place))
    if isinstance(rvalue, mir.Construct):
        is_whole = rvalue.path and isinstance(subject, Path) and rvalue.path.name == subject.name
        if not (is_whole and len(rvalue.names) == 1 and types.is_union(subject, insist=True)):
            return False
        _build_union(evaluator, place, rvalue.operands[0])
        return True
    if not isinstance(subject, ArrayType) or (types.flat(subject)[1] or 0) <= MOST_UNROLLED:
        return False
    destination, _ = evaluator.places.locate(place)
    if isinstance(rvalue, Place):
        return _copy_array(evaluator, destination, subject, rvalue)
    return _fill_array(evaluator, destination, subject, rvalue.operand)


def _build_union(evaluator: Evaluator, place: Place, operand: mir.Operand) -> None:
    """MIR prints the name of a union's first field whichever is meant, so the operand's type decides."""
    machine, field = evaluator.machine, evaluator.type_of(operand)
    destination, union = evaluator.places.locate(place)
    move_to_memory(destination)
    machine.storage.write(destination, field, evaluator.operand(operand))
    for start, size in aligned_words(machine.types.size(field), machine.types.size(union)):
        if not is_maybe_uninit(union) and evaluator.frame.instance.crate != CORE:
            machine.out.unspecified_bytes = "it builds a union from a field that does not fill it"
        rest = machine.pointers.advance(destination, constant(start), named("u8"))
        machine.storage.write(rest, named(f"u{8 * size}"), UNDEFINED, AccessMode(alignment=1))


def _copy_array(evaluator: Evaluator, destination: Pointer, array: ArrayType, place: Place) -> bool:
    source, _ = evaluator.places.locate(place)
    if not in_memory(source):
        return in_memory(destination) and _fill_evenly(
            evaluator, destination, array, evaluator.places.read(place)
        )
    unit, total = evaluator.machine.types.flat(array)
    evaluator.machine.storage.copy(source, destination, unit, constant(total or 0, USIZE))
    return True


def _fill_array(evaluator: Evaluator, destination: Pointer, array: ArrayType, operand: mir.Operand) -> bool:
    types = evaluator.machine.types
    if not in_memory(destination) and (types.flat(array)[1] or 0) <= MAX_COPIED:
        return False
    item = evaluator.operand(operand)
    units = item if types.flat(array.element)[1] else record(item)
    if not _fill_evenly(evaluator, destination, array, units):
        length = constant(types.amount(array.length), USIZE)
        evaluator.machine.storage.fill(destination, array.element, length, item)
    return True


def _fill_evenly(evaluator: Evaluator, destination: Pointer, array: ArrayType, units: Value) -> bool:
    """Fills the whole array with one loop, if all the units are the same."""
    first, *others = units.parts.values() if isinstance(units, Record) and units.parts else [None]
    if first is None or any(other is not first for other in others):
        return False
    if not is_undefined(first):
        unit, total = evaluator.machine.types.flat(array)
        evaluator.machine.storage.fill(destination, unit, constant(total or 0, USIZE), first)
    return True
