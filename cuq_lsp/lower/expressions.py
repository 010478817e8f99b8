"""Evaluates MIR's places, operands, rvalues and statements in the current frame."""

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.lower import casts, constants, operators
from cuq_lsp.lower.arithmetic import binary, retype
from cuq_lsp.lower.errors import Spill, Unmodelled
from cuq_lsp.lower.machine import Machine
from cuq_lsp.lower.memory import MAX_COPIED
from cuq_lsp.lower.merging import as_pointer
from cuq_lsp.lower.parameters import parameter
from cuq_lsp.lower.pointers import require_pointer
from cuq_lsp.lower.private import part
from cuq_lsp.lower.records import ORDERING, array_of, construct, tag_of
from cuq_lsp.lower.storage import MOST_UNROLLED, in_memory
from cuq_lsp.lower.types import UNKNOWN
from cuq_lsp.lower.values import (
    FALSE,
    TAG,
    UNDEFINED,
    USIZE,
    WIDE,
    Function,
    Int,
    Opaque,
    Pointer,
    Record,
    Unread,
    Value,
    constant,
    record,
)
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.syntax import Operand, Place
from cuq_lsp.mir.types import (
    Amount,
    ArrayType,
    BoundType,
    FunctionType,
    Path,
    PointerType,
    SliceType,
    TupleType,
    Type,
    named,
    substitute_path,
)

_RUNTIME_CHECKS = {"UbChecks": 0, "ContractChecks": 0, "OverflowChecks": 1}


class Evaluator:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.out = machine.out
        self.frame = machine.frame
        self._types = machine.types
        self._storage = machine.storage
        self._pointers = machine.pointers

    def execute(self, statement: mir.Statement, checks_overflow: bool = False) -> None:
        match statement:
            case mir.Assignment(place, mir.Operation(name, (left, right))) if checks_overflow:
                self.write(place, self._checked(name, left, right, place))
            case mir.Assignment(place, rvalue):
                if not self._assign_in_memory(place, rvalue):
                    self.write(place, self._rvalue(rvalue, place))
            case mir.SetDiscriminant(place, variant):
                tags, old = self._types.tags(self.type_of(place)), self.read(place)
                if not tags or variant >= len(tags) or not isinstance(old, Record):
                    raise Unmodelled(f"the variants of `{self.type_of(place)}`")
                self.write(place, Record({**old.parts, TAG: constant(list(tags.values())[variant])}))
            case mir.CopyElements(source, destination, count):
                start, end = (require_pointer(self.operand(each)) for each in (source, destination))
                self._storage.copy(start, end, self._types.pointee(self.type_of(source)), self.number(count))
            case mir.Assumption(condition):
                holds = self.operand(condition)
                if isinstance(holds, Int) and holds.known != 0:
                    self.out.point.facts.learn(holds)  # anything else would be undefined behaviour
                elif isinstance(holds, Int):
                    self.out.stop(Because.PANIC, "unreachable code")

    def operand(self, operand: Operand) -> Value:
        match operand:
            case Place():
                return self.read(operand)
            case mir.FunctionItem(path) | mir.Construct(Path() as path, ()) if path.plain in _RUNTIME_CHECKS:
                return constant(_RUNTIME_CHECKS[path.plain], FALSE.kind)
            case mir.FunctionItem(path):
                return Function(substitute_path(path, self.frame.instance.generics))
            case mir.Construct(built, operands):
                values = [self.operand(each) for each in operands]
                return construct(self.machine, built and self.frame.concrete(built), values)
            case mir.ArrayOf(operands):
                nested = any(isinstance(each, mir.ArrayOf) for each in operands)
                values = [self.operand(each) for each in operands]
                return array_of(
                    values, len(values[0].parts) if nested and isinstance(values[0], Record) else None
                )
        return constants.evaluate(self.machine, operand)

    def number(self, operand: Operand, like: Scalar | None = None) -> Int:
        """`like` is the type to assume for a const parameter, which MIR prints without one."""
        value = self.operand(operand)
        if isinstance(value, Int) and value.kind is not WIDE:
            return value
        return casts.as_number(
            self.machine, value, self._types.scalar(self.type_of(operand)) or like or USIZE
        )

    def read(self, place: Place) -> Value:
        if place.projections or self.is_spilled(place):
            value = self._storage.read(*self.locate(place))
        else:
            value = self.out.point.slots.get((self.frame.number, place.local), UNDEFINED)
        if isinstance(value, Unread):
            return parameter(self.machine, value.name, self.type_of(place))
        if isinstance(value, Int) and value.kind is WIDE:
            return retype(value, self._types.scalar(self.type_of(place)) or WIDE)
        return value

    def write(self, place: Place, value: Value) -> None:
        if place.projections or self.is_spilled(place):
            self._storage.write(*self.locate(place), value)
        else:
            self.out.point.slots[self.frame.number, place.local] = value

    def is_spilled(self, place: Place) -> bool:
        return (self.frame.number, place.local) in self._storage.spilled

    def locate(self, place: Place) -> tuple[Pointer, Type]:
        """A pointer to the place, and the place's type."""
        subject, projections, variant = self.frame.type_of(place.local), place.projections, ""
        if projections[:1] == (mir.Deref(),):
            pointer = require_pointer(self.read(Place(place.local)))
            subject, projections = self._types.pointee(subject), projections[1:]
        else:
            slot, body = (self.frame.number, place.local), self.frame.instance.body
            pointer = self._storage.local(slot, subject, lambda: body.local_name(place.local))
        for projection in projections:
            inner = self._projected(subject, projection)
            pointer = self._project(pointer, subject, variant, projection, inner)
            subject, variant = inner, projection.variant if isinstance(projection, mir.Downcast) else ""
        return pointer, subject

    def type_of(self, operand: Operand) -> Type:
        match operand:
            case Place(local, projections):
                subject = self.frame.type_of(local)
                for projection in projections:
                    subject = self._projected(subject, projection)
                return subject
            case mir.Literal(_, subject) | mir.RawConstant(_, subject) | mir.AllocationAddress(_, _, subject):
                return self.frame.concrete(subject)
            case mir.StoredConstant(_, _, subject):
                return self.frame.concrete(subject)
            case mir.Text(content, is_bytes):
                text = ArrayType(named("u8"), Amount(len(content))) if is_bytes else named("str")
                return PointerType(text, mutable=False, raw=False)
            case mir.FunctionItem(path):
                return self.frame.concrete(FunctionType(path))
            case mir.NamedConstant(path):
                return constants.type_of(self.machine, path)
        return UNKNOWN

    def _projected(self, subject: Type, projection: mir.Projection) -> Type:
        if isinstance(projection, mir.Field | mir.Retype):
            return self.frame.concrete(projection.type)
        if isinstance(projection, mir.Deref):
            return self._types.pointee(subject)
        if isinstance(projection, mir.Downcast):
            return subject
        sequence = self._types.plain(subject)
        if not isinstance(sequence, ArrayType | SliceType):
            raise Unmodelled(f"an index into `{subject}`")
        if isinstance(projection, mir.Subslice):
            length = Amount(projection.end - projection.start)
            return sequence if projection.from_end else ArrayType(sequence.element, length)
        return sequence.element

    def _project(
        self, pointer: Pointer, subject: Type, variant: str, step: mir.Projection, inner: Type
    ) -> Pointer:
        match step:
            case mir.Deref():
                return require_pointer(self._storage.read(pointer, subject))
            case mir.Field(number) if not self._types.is_wrapper(subject):
                keeps = pointer.metadata and self._may_be_unsized(inner)
                field = self._pointers.field(pointer, subject, variant, number, inner)
                return field if keeps else field.with_metadata(None)
            case mir.Index(local):
                return self._pointers.advance(pointer, self.number(Place(local)), inner).with_metadata(None)
            case mir.ConstantIndex(offset):
                index = (
                    binary(Op.ADD, self._length(pointer, subject), offset) if offset < 0 else constant(offset)
                )
                return self._pointers.advance(pointer, index, inner).with_metadata(None)
            case mir.Subslice(start, end, from_end) if isinstance(inner, ArrayType | SliceType):
                length = binary(Op.SUB, self._length(pointer, subject), start + end) if from_end else None
                return self._pointers.advance(pointer, constant(start), inner.element).with_metadata(length)
        return pointer

    def _may_be_unsized(self, subject: Type) -> bool:
        subject = self._types.plain(subject)
        arguments = subject.arguments if isinstance(subject, Path) else ()
        return isinstance(subject, SliceType | BoundType) or any(map(self._may_be_unsized, arguments))

    def _length(self, pointer: Pointer, sequence: Type) -> Int:
        sequence = self._types.plain(sequence)
        if isinstance(sequence, ArrayType):
            return constant(self._types.amount(sequence.length), USIZE)
        return casts.as_number(self.machine, pointer.metadata or UNDEFINED, USIZE)

    def _assign_in_memory(self, place: Place, rvalue: mir.Rvalue) -> bool:
        """Long arrays are filled and copied by a loop, and a union is built where it will be kept."""
        if not isinstance(rvalue, Place | mir.Repeat | mir.Construct):
            return False
        subject = self._types.plain(self.type_of(place))
        if isinstance(rvalue, mir.Construct):
            return bool(rvalue.names) and self._assign_union(place, subject, rvalue)
        if not isinstance(subject, ArrayType):
            return False
        unit, total = self._types.flat(subject)
        if total is None or total <= MOST_UNROLLED:
            return False
        destination, _ = self.locate(place)
        if isinstance(rvalue, Place):
            source, _ = self.locate(rvalue)
            if not in_memory(source):
                return in_memory(destination) and self._fill_if_uniform(
                    destination, unit, total, self.read(rvalue)
                )
            self._storage.copy(source, destination, unit, constant(total, USIZE))
            return True
        if not in_memory(destination) and total <= MAX_COPIED:
            return False
        item = self.operand(rvalue.operand)
        if not self._fill_if_uniform(
            destination, unit, total, item if self._types.flat(subject.element)[1] else record(item)
        ):
            self._storage.fill(
                destination, subject.element, constant(self._types.amount(subject.length), USIZE), item
            )
        return True

    def _fill_if_uniform(self, destination: Pointer, unit: Type, total: int, array: Value) -> bool:
        items = list(array.parts.values()) if isinstance(array, Record) else []
        if not items or any(item is not items[0] for item in items):
            return False
        if items[0] is not UNDEFINED:
            self._storage.fill(destination, unit, constant(total, USIZE), items[0])
        return True

    def _assign_union(self, place: Place, subject: Type, built: mir.Construct) -> bool:
        declaration = self._types.declaration(subject)
        if declaration is None or declaration.kind != "union":
            return False
        destination, _ = self.locate(place)
        if not in_memory(destination):
            raise Spill((self.frame.number, place.local)) if not place.projections else Unmodelled("a union")
        # The name printed for a union's field is always that of its first, so the operand's type decides.
        self._storage.write(destination, self.type_of(built.operands[0]), self.operand(built.operands[0]))
        return True

    def _rvalue(self, rvalue: mir.Rvalue, destination: Place) -> Value:
        match rvalue:
            case Place():
                return self.read(rvalue)
            case mir.Borrow(place):
                return self._borrow(place)
            case mir.Operation():
                return self._operation(rvalue, self.type_of(destination))
            case mir.Cast(operand, target, kind):
                value, source = self.operand(operand), self.type_of(operand)
                return casts.cast(self.machine, kind, value, source, self.frame.concrete(target))
            case mir.Discriminant(place):
                return self._discriminant(place, self.type_of(destination))
            case mir.Construct(built, operands) if built and str(built) not in _RUNTIME_CHECKS:
                values = [self.operand(each) for each in operands]
                return construct(self.machine, self.frame.concrete(built), values, self.type_of(destination))
            case mir.ArrayOf(operands):
                return self._array([self.operand(each) for each in operands], destination)
            case mir.Repeat(operand, count):
                return self._array(
                    [self.operand(operand)] * self._types.amount(self.frame.concrete(count)), destination
                )
            case mir.MakePointer(address, metadata):
                pointer, extra = as_pointer(self.operand(address)), self.operand(metadata)
                empty = isinstance(extra, Record) and not extra.parts
                return pointer.with_metadata(None if empty else extra) if pointer else self.operand(address)
        return self.operand(rvalue)

    def _array(self, items: list[Value], destination: Place) -> Value:
        array = self._types.plain(self.type_of(destination))
        return array_of(items, self._types.flat(array.element)[1] if isinstance(array, ArrayType) else None)

    def _borrow(self, place: Place) -> Value:
        """Taking an address touches no memory, so it may fail quietly."""
        if place.projections == (mir.Deref(),):
            return self.read(Place(place.local))
        if place.projections[:1] == (mir.Deref(),) and isinstance(
            base := self.read(Place(place.local)), Opaque
        ):
            return base
        return self.locate(place)[0]

    def _discriminant(self, place: Place, result: Type) -> Value:
        subject = self.type_of(place)
        simple = not place.projections and not self.is_spilled(place)
        value = self.read(place) if simple else tag_of(self.machine, *self.locate(place))
        if isinstance(value, Unread):
            value = parameter(self.machine, value.name, subject)
        tag = value if isinstance(value, Int) else part(value, TAG)
        if subject == ORDERING:
            self._note_ordering(place, value, tag)
        return retype(tag, self._types.scalar(result) or WIDE) if isinstance(tag, Int) else tag

    def _note_ordering(self, place: Place, ordering: Value, tag: Value) -> None:
        tags = self._types.tags(ORDERING) or {}
        name = next((name for name in tags if isinstance(tag, Int) and tag.known == tags[name]), "")
        span = ordering.note if isinstance(ordering, Record) and isinstance(ordering.note, Span) else None
        key, point = (self.frame.number, place), self.out.point
        earlier = [each for each in point.matched if each[0] != key]
        point.matched = (*earlier[-1:], (key, OrderingUse(name, span)))

    def _checked(self, name: str, left: Operand, right: Operand, destination: Place) -> Value:
        pair = self.type_of(destination)
        if not name.endswith("WithOverflow") or not isinstance(pair, TupleType):
            return self._operation(mir.Operation(name, (left, right)), pair)
        kind = self._types.scalar(pair.elements[0]) or USIZE
        values = self.operand(left), self.operand(right)
        if moved := casts.on_addresses(self.machine, name[:3], *values):
            return record(moved, FALSE)
        numbers = (casts.as_number(self.machine, value, kind) for value in values)
        return record(operators.checked(self.out, operators.EXACT[name[:3]], *numbers), FALSE)

    def _operation(self, operation: mir.Operation, result: Type) -> Value:
        name, operands = operation.name, operation.operands
        if isinstance(result, Path) and result.plain == name:  # a tuple struct that is named like an operator
            return record(*map(self.operand, operands))
        if name in _RUNTIME_CHECKS:
            return constant(_RUNTIME_CHECKS[name], FALSE.kind)
        if name == "PtrMetadata":
            value = self.operand(operands[0])
            return value.metadata or UNDEFINED if isinstance(value, Pointer) else value
        if len(operands) == 1:
            number = self.number(operands[0], self._types.scalar(result))
            return operators.minus(self.out, number) if name == "Neg" else operators.complement(number)
        left, right = map(self.operand, operands)
        if isinstance(left, Int) and isinstance(right, Int) and WIDE not in (left.kind, right.kind):
            return operators.operate(self.out, name, left, right)
        return self._mixed_operation(operation, left, right, result)

    def _mixed_operation(self, operation: mir.Operation, left: Value, right: Value, result: Type) -> Value:
        """An operand is a pointer, a const parameter or not known."""
        name = operation.name
        types = [self._types.plain(self.type_of(each)) for each in operation.operands]
        item = next((each.target for each in types if isinstance(each, PointerType)), None)
        if name == "Offset":
            pointer = as_pointer(left)
            count = casts.as_number(self.machine, right, self._types.scalar(types[1]) or USIZE)
            return self._pointers.advance(pointer, count, self._types.pointee(result)) if pointer else left
        if name in operators.COMPARISONS and (isinstance(left, Pointer) or isinstance(right, Pointer)):
            return casts.compare_pointers(self.machine, name, left, right, item)
        if moved := casts.on_addresses(self.machine, name, left, right, wraps=True):
            return moved
        result = result.elements[0] if isinstance(result, TupleType) and result.elements else result
        kinds = [self._types.scalar(each) for each in types]
        same = kinds[1] if name in (*operators.COMPARISONS, "Cmp") else self._types.scalar(result)
        first = casts.as_number(self.machine, left, kinds[0] or same or USIZE)
        return operators.operate(
            self.out, name, first, casts.as_number(self.machine, right, kinds[1] or first.kind)
        )
