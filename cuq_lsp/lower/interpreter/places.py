"""Finds, reads and writes MIR's places in the current frame."""

from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import UNCHECKED_INDEX
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter import casts
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.storage.extents import FIRST_ROW, offer_index
from cuq_lsp.lower.storage.memory import AccessMode
from cuq_lsp.lower.storage.pointers import require_pointer
from cuq_lsp.lower.values.arithmetic import binary, compare, retype
from cuq_lsp.lower.values.model import UNDEFINED, USIZE, WIDE, Int, Opaque, Pointer, Private, Value, constant
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.syntax import Place
from cuq_lsp.mir.types import Amount, ArrayType, SliceType, Type

_DEREF = (mir.Deref(),)


class Places:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._frame = machine.frame
        self._types = machine.types
        self._storage = machine.storage
        self._pointers = machine.pointers

    def read(self, place: Place) -> Value:
        if self.is_register(place):
            value = self._machine.out.point.slots.get((self._frame.number, place.local), UNDEFINED)
        else:
            value = self._storage.read(*self._locate_aligned(place))
        if (
            isinstance(value, Int) and value.kind is WIDE
        ):  # a const parameter, which MIR prints without a type
            return retype(value, self._types.scalar(self.type_of(place)) or WIDE)
        return value

    def write(self, place: Place, value: Value) -> None:
        if self.is_register(place):
            out, slot = self._machine.out, (self._frame.number, place.local)
            out.mark_write(out.point.slots.get(slot), value)
            out.point.slots[slot] = value
        else:
            pointer, subject, mode = self._locate_aligned(place)
            self._storage.write(pointer, subject, value, mode)

    def borrow(self, place: Place) -> Value:
        """Taking an address touches no memory, so it need not fail for a pointer that is not known."""
        if place.projections[:1] == _DEREF:
            base = self.read(Place(place.local))
            if place.projections == _DEREF or isinstance(base, Opaque):
                return base
        return self.locate(place)[0]

    def is_register(self, place: Place) -> bool:
        """Whether the place is a whole local that has not been moved to memory."""
        return not place.projections and (self._frame.number, place.local) not in self._storage.spilled

    def locate(self, place: Place) -> tuple[Pointer, Type]:
        """A pointer to the place, and the place's type."""
        return self._locate_aligned(place)[:2]

    def _locate_aligned(self, place: Place) -> tuple[Pointer, Type, AccessMode]:
        """A first field has the alignment of the whole, and a field of a packed struct no more than that."""
        subject, projections, variant = self._frame.type_of(place.local), place.projections, ""
        if projections[:1] == _DEREF:
            pointer = require_pointer(self.read(Place(place.local)))
            subject, projections = self._types.pointee(subject), projections[1:]
        else:
            slot, body = (self._frame.number, place.local), self._frame.instance.body
            pointer = self._storage.local(slot, subject, lambda: body.local_name(place.local))
        alignment = None
        for projection in projections:
            inner = self._projected(subject, projection)
            outer, pointer = pointer, self._project(pointer, subject, variant, projection, inner)
            if isinstance(projection, mir.Deref) or all(isinstance(t.base, Private) for t in pointer.targets):
                alignment = None
            else:
                alignment = alignment or self._types.alignment(subject)
                if pointer.targets != outer.targets:
                    alignment = min(alignment, self._types.alignment(inner))
            subject, variant = inner, projection.variant if isinstance(projection, mir.Downcast) else ""
        return pointer, subject, AccessMode(alignment=alignment)

    def type_of(self, place: Place) -> Type:
        subject = self._frame.type_of(place.local)
        for projection in place.projections:
            subject = self._projected(subject, projection)
        return subject

    def _projected(self, subject: Type, projection: mir.Projection) -> Type:
        if isinstance(projection, mir.Field | mir.Retype):
            return self._frame.concrete(projection.type)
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
            case mir.Field(number):
                field = self._pointers.field(pointer, subject, variant, number, inner)
                return (
                    field if pointer.metadata and self._types.is_unsized(inner) else field.with_metadata(None)
                )
            case mir.Index() | mir.ConstantIndex():
                index = self._index(pointer, subject, step)
                # Unlike `get_unchecked`, this one tells the compiler nothing about its index.
                if pointer.metadata and self._is_within("get_unchecked_mut"):
                    below = compare(Op.LT, index, self._length(pointer, subject))
                    offer_index(self._machine.out, below, UNCHECKED_INDEX)
                element = self._pointers.advance(pointer, index, inner).with_metadata(None)
                is_first_row = index.known == 0 and isinstance(self._types.plain(inner), ArrayType)
                return element.noted(FIRST_ROW) if is_first_row else element
            case mir.Subslice(start, end, from_end) if isinstance(inner, ArrayType | SliceType):
                length = binary(Op.SUB, self._length(pointer, subject), start + end) if from_end else None
                return self._pointers.advance(pointer, constant(start), inner.element).with_metadata(length)
        return pointer

    def _is_within(self, function: str) -> bool:
        return any(function in at.callee for at in self._machine.position.calls()[:1])

    def _index(self, pointer: Pointer, sequence: Type, step: mir.Index | mir.ConstantIndex) -> Int:
        if isinstance(step, mir.Index):
            return casts.as_number(self._machine, self.read(Place(step.local)), USIZE)
        if step.offset < 0:
            return binary(Op.ADD, self._length(pointer, sequence), step.offset)
        return constant(step.offset)

    def _length(self, pointer: Pointer, sequence: Type) -> Int:
        sequence = self._types.plain(sequence)
        if isinstance(sequence, ArrayType):
            return constant(self._types.amount(sequence.length), USIZE)
        return casts.as_number(self._machine, pointer.metadata or UNDEFINED, USIZE)
