"""Evaluates MIR's operands and rvalues in the current frame."""

import re

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.interpreter import casts, constants, operators
from cuq_lsp.lower.interpreter.assembly import in_first_of_pair
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.places import Places
from cuq_lsp.lower.interpreter.records import ORDERING, array_of, construct, tag_of
from cuq_lsp.lower.storage.access import in_memory
from cuq_lsp.lower.storage.extents import FIRST_ROW, Extent, extent_of, offer_extent
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import binary, retype
from cuq_lsp.lower.values.merging import as_pointer
from cuq_lsp.lower.values.model import (
    FALSE,
    TAG,
    UNDEFINED,
    USIZE,
    WIDE,
    Function,
    Int,
    Pointer,
    Record,
    Value,
    constant,
    is_undefined,
    record,
)
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.syntax import Operand, Place
from cuq_lsp.mir.types import (
    ArrayType,
    FunctionType,
    Path,
    PointerType,
    SliceType,
    TupleType,
    Type,
)

_RUNTIME_CHECKS = {"UbChecks": FALSE, "ContractChecks": FALSE, "OverflowChecks": FALSE}
_UNCHECKED_SLICE_METHOD = re.compile(r"slice::<impl \[.*\]>::(as_(mut_)?ptr(_range)?|get_unchecked(_mut)?)\b")


class Evaluator:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.out = machine.out
        self.frame = machine.frame
        self.places = Places(machine)
        self._types = machine.types

    def rvalue(self, rvalue: mir.Rvalue, destination: Place) -> Value:
        match rvalue:
            case Place():
                return self.places.read(rvalue)
            case mir.Borrow(place):
                return self.places.borrow(place)
            case mir.Operation():
                return self._operation(rvalue, self.type_of(destination))
            case mir.Cast(operand, target, kind):
                value, source = self.operand(operand), self.type_of(operand)
                result = casts.cast(self.machine, kind, value, source, self.frame.concrete(target))
                return self._with_extent(result, value, source) if kind == "PtrToPtr" else result
            case mir.Discriminant(place):
                return self._discriminant(place, self.type_of(destination))
            case mir.OffsetOf(subject, steps):
                return constant(self._types.offset_of(self.frame.concrete(subject), steps), USIZE)
            case mir.Construct():
                return self._construct(rvalue, self.type_of(destination))
            case mir.ArrayOf(operands):
                return self._array([self.operand(each) for each in operands], destination)
            case mir.Repeat(operand, count):
                length = self._types.amount(self.frame.concrete(count))
                return self._array([self.operand(operand)] * length, destination)
            case mir.MakePointer(address, metadata):
                thin, extra = self.operand(address), self.operand(metadata)
                pointer = as_pointer(thin)
                self.machine.pointers.note_cast(thin, self.type_of(address), self.type_of(destination))
                if pointer and isinstance(pointer.note, Extent) and isinstance(extra, Int):
                    size = binary(Op.MUL, retype(extra, WIDE), self._item_size(self.type_of(destination)))
                    offer_extent(self.out, pointer, pointer.note, size)
                    pointer = pointer.noted(None)
                if pointer and pointer.note is FIRST_ROW:  # a range of it stands only for itself
                    pointer = pointer.noted(None)
                return pointer.with_metadata(None if is_undefined(extra) else extra) if pointer else thin
        return self.operand(rvalue)

    def operand(self, operand: Operand) -> Value:
        match operand:
            case Place():
                return self.places.read(operand)
            case mir.FunctionItem(path):
                return _RUNTIME_CHECKS.get(path.plain) or Function(self.frame.instance.qualified(path))
        return constants.evaluate(self.machine, operand)

    def number(self, operand: Operand, like: Scalar | None = None) -> Int:
        """`like` is the type to assume for a const parameter, which MIR prints without one."""
        value = self.operand(operand)
        if isinstance(value, Int) and value.kind is not WIDE:
            return value
        return casts.as_number(
            self.machine, value, self._types.scalar(self.type_of(operand)) or like or USIZE
        )

    def type_of(self, operand: Operand) -> Type:
        match operand:
            case Place():
                return self.places.type_of(operand)
            case mir.RawConstant() | mir.AllocationAddress() | mir.StoredConstant() | mir.Text():
                return self.frame.concrete(operand.type)
            case mir.FunctionItem(path):
                return FunctionType(self.frame.instance.qualified(path))
            case mir.NamedConstant(path):
                return constants.named_constant(self.machine, path)[1]

    def checked(self, operation: mir.Operation, destination: Place) -> Value:
        """An operation such as `AddWithOverflow` whose flag is about to be asserted false."""
        pair, name = self.type_of(destination), operation.name[:3]
        kind = self._types.scalar(pair.elements[0]) if isinstance(pair, TupleType) and pair.elements else None
        if name not in operators.EXACT or len(operation.operands) != 2 or kind is None:
            return self._operation(operation, pair)
        left, right = map(self.operand, operation.operands)
        numbers = (casts.as_number(self.machine, value, kind) for value in (left, right))
        moved = casts.on_addresses(self.machine, name, left, right, kind)
        return record(moved or operators.checked(self.out, operators.EXACT[name], *numbers), FALSE)

    def _with_extent(self, result: Value, whole: Value, source: Type) -> Value:
        """Only within the user's own call of a method that checks nothing: `core` keeps to its slices."""
        if not (isinstance(whole, Pointer) and isinstance(whole.metadata, Int) and in_memory(whole)):
            return result
        compiled, calls = self.machine.program.compiled, self.machine.position.calls()
        callee = next(
            (call.callee for call in calls if call.span and compiled.is_editable(call.span.file)), ""
        )
        if not (isinstance(result, Pointer) and _UNCHECKED_SLICE_METHOD.search(callee)):
            return result
        if "get_unchecked" in callee:  # an index or a range keeps to the first row too
            whole = whole.noted(None)
        return result.noted(extent_of(self.out, whole, self._item_size(source)))

    def _item_size(self, pointer: Type) -> int:
        sequence = self._types.plain(self._types.pointee(pointer))
        return self._types.size(sequence.element) if isinstance(sequence, SliceType) else 1

    def _construct(self, built: mir.Construct, result: Type) -> Value:
        if built.path and built.path.plain in _RUNTIME_CHECKS and self._types.scalar(result):
            return _RUNTIME_CHECKS[built.path.plain]
        if built.path and isinstance(result, FunctionType):  # a function reads like a unit struct
            return self.operand(mir.FunctionItem(built.path))
        values = [self.operand(each) for each in built.operands]
        return construct(
            self.machine, built.path and self.frame.instance.qualified(built.path), values, result
        )

    def _array(self, items: list[Value], destination: Place) -> Value:
        array = self._types.plain(self.type_of(destination))
        return array_of(items, self._types.flat(array.element)[1] if isinstance(array, ArrayType) else None)

    def _discriminant(self, place: Place, result: Type) -> Value:
        subject, places = self.type_of(place), self.places
        value = (
            places.read(place) if places.is_register(place) else tag_of(self.machine, *places.locate(place))
        )
        tag = value if isinstance(value, Int) else part(value, TAG)
        if isinstance(subject, Path) and subject.plain == ORDERING.plain:
            self._note_ordering(place, value, tag)
        return retype(tag, self._types.scalar(result) or WIDE) if isinstance(tag, Int) else tag

    def _note_ordering(self, place: Place, ordering: Value, tag: Value) -> None:
        tags = self._types.tags(ORDERING) or {}
        name = next((name for name in tags if isinstance(tag, Int) and tag.known == tags[name]), "")
        span = ordering.note if isinstance(ordering, Record) and isinstance(ordering.note, Span) else None
        key, point = (self.frame.number, place), self.out.point
        earlier = [each for each in point.matched if each[0] != key]
        point.matched = (*earlier[-1:], (key, OrderingUse(name, span)))

    def _operation(self, operation: mir.Operation, result: Type) -> Value:
        name, operands = operation.name, operation.operands
        if isinstance(result, Path) and result.name == name:  # a tuple struct that is named like an operator
            return record(*map(self.operand, operands))
        if name in _RUNTIME_CHECKS:
            return _RUNTIME_CHECKS[name]
        if len(operands) != (1 if name in ("PtrMetadata", "Neg", "Not") else 2):
            raise mir.MirError(f"`{name}` has {len(operands)} operands")
        if name == "PtrMetadata":
            value = self.operand(operands[0])
            return (value.metadata or UNDEFINED) if isinstance(value, Pointer) else value
        if len(operands) == 1:
            number = self.number(operands[0], self._types.scalar(result))
            self.out.mark_read(number)
            return operators.minus(self.out, number) if name == "Neg" else operators.complement(number)
        left, right = map(self.operand, operands)
        if isinstance(left, Int) and isinstance(right, Int) and WIDE not in (left.kind, right.kind):
            return operators.operate(self.out, name, left, right)
        return self._mixed_operation(operation, left, right, result)

    def _mixed_operation(self, operation: mir.Operation, left: Value, right: Value, result: Type) -> Value:
        """An operand is a pointer, a const parameter or not known."""
        name, machine = operation.name, self.machine
        types = [self._types.plain(self.type_of(each)) for each in operation.operands]
        kinds = [self._types.scalar(each) for each in types]
        if name == "Offset":
            pointer, count = as_pointer(left), casts.as_number(machine, right, kinds[1] or USIZE)
            return machine.pointers.advance(pointer, count, self._types.pointee(result)) if pointer else left
        if name in operators.COMPARISONS and casts.compares_as_pointers(machine, left, right, kinds[0]):
            item = next((each.target for each in types if isinstance(each, PointerType)), None)
            return casts.compare_pointers(machine, name, left, right, item)
        if moved := casts.on_addresses(machine, name, left, right, kinds[0] or USIZE):
            return moved
        if name == "BitAnd" and (mapped := in_first_of_pair(machine, left, right, result)):
            return mapped
        result = result.elements[0] if isinstance(result, TupleType) and result.elements else result
        same = kinds[1] if name in (*operators.COMPARISONS, "Cmp") else self._types.scalar(result)
        first = casts.as_number(machine, left, kinds[0] or same or USIZE)
        return operators.operate(
            self.out, name, first, casts.as_number(machine, right, kinds[1] or first.kind)
        )
