"""Runs drop glue. It has no printed MIR, so its IR says which destructor runs and which fields have one."""

from functools import partial

from cuq_lsp.ir.module import Effect, Function, Kind
from cuq_lsp.kernel.expr import Op
from cuq_lsp.lower.errors import Disagreement, Unmodelled
from cuq_lsp.lower.interpreter.dispatch import for_each_function
from cuq_lsp.lower.interpreter.joins import join_outcomes
from cuq_lsp.lower.interpreter.machine import Machine, Outcome
from cuq_lsp.lower.interpreter.records import tag_of
from cuq_lsp.lower.output.graph import OpenPath
from cuq_lsp.lower.program import indirect
from cuq_lsp.lower.program.layout import Member
from cuq_lsp.lower.program.pairing import is_drop_glue, is_helper
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.arithmetic import compare
from cuq_lsp.lower.values.model import TAG, UNDEFINED, Int, Pointer, constant
from cuq_lsp.mir.types import ArrayType, BoundType, SliceType, Type

_MOST_ELEMENTS = 64


def drop_in_place(machine: Machine, pointer: Pointer, call: Effect) -> None:
    """`call` is what rustc compiled the drop to."""
    if call.kind is Kind.CALL and not isinstance(_dropped(machine, _defined(machine, call)), BoundType):
        _Glue(machine, _defined(machine, call)).run(pointer)
        return

    def drop_as(subject: Type) -> list[Outcome]:
        if glue := indirect.drop_glue(machine.program.module, machine.types, subject):
            _Glue(machine, glue).run(machine.pointers.only_to(pointer, subject))
        return [(machine.out.point, UNDEFINED)]

    join_outcomes(machine, for_each_function(machine, pointer.metadata or UNDEFINED, drop_as))


class _Glue:
    def __init__(self, machine: Machine, function: Function) -> None:
        self._machine = machine
        self._subject = _dropped(machine, function)
        callees = dict.fromkeys(_defined(machine, each) for each in function.effects if not is_helper(each))
        self._inner = {_dropped(machine, each): each for each in callees if is_drop_glue(each.item)}
        self._destructors = [each for each in callees if not is_drop_glue(each.item)]

    def run(self, pointer: Pointer) -> None:
        """The value's own destructor, then those of its parts in order."""
        machine, subject = self._machine, self._subject
        for destructor in self._destructors:
            instance = machine.program.instances.of(destructor)
            if instance is None or destructor.item.name != "drop":
                raise Unmodelled(f"dropping `{subject}`")
            join_outcomes(machine, machine.enter(machine, instance, [pointer]))
        if not self._inner:
            return
        layout = machine.types.debug.layout(subject)
        if isinstance(subject, ArrayType | SliceType):
            for index in range(self._length(pointer)):
                self._drop_part(
                    machine.pointers.advance(pointer, constant(index), subject.element), subject.element
                )
        elif layout is None:
            raise Unmodelled(f"dropping `{subject}`")
        elif not self._inner.keys() <= {
            each.type for members in layout.variants.values() for each in members
        }:
            raise Disagreement(f"the drop glue of `{subject}` drops something that is not one of its fields")
        elif layout.kind == "enum":
            self._drop_variant(pointer, dict(layout.variants))
        else:
            self._drop_fields(pointer, "", layout.variants[""])

    def _length(self, pointer: Pointer) -> int:
        subject, metadata = self._subject, pointer.metadata
        given = metadata.known if isinstance(metadata, Int) else None
        length = self._machine.types.amount(subject.length) if isinstance(subject, ArrayType) else given
        if length is None or length > _MOST_ELEMENTS:
            raise Unmodelled(f"dropping `{subject}`")
        return length

    def _drop_variant(self, pointer: Pointer, variants: dict[str, tuple[Member, ...]]) -> None:
        machine = self._machine
        value, tags = tag_of(machine, pointer, self._subject), machine.types.tags(self._subject)
        tag = value if isinstance(value, Int) else part(value, TAG)
        if not isinstance(tag, Int) or not tags:
            raise Unmodelled(f"dropping `{self._subject}`")
        outcomes: list[Outcome] = []
        rest: OpenPath | None = machine.out.point
        for name, members in variants.items():
            if rest and any(each.type in self._inner for each in members):
                machine.out.point = rest
                taken, rest = machine.out.branch(compare(Op.EQ, tag, tags[name]))
                outcomes += (
                    machine.attempt(taken, partial(self._drop_fields, pointer, name, members))
                    if taken
                    else []
                )
        join_outcomes(machine, [*outcomes, (rest, UNDEFINED)] if rest else outcomes)

    def _drop_fields(self, pointer: Pointer, variant: str, members: tuple[Member, ...]) -> list[Outcome]:
        machine = self._machine
        for index, member in enumerate(members):
            if member.type in self._inner:
                self._drop_part(
                    machine.pointers.field(pointer, self._subject, variant, index, member.type), member.type
                )
        return [(machine.out.point, UNDEFINED)]

    def _drop_part(self, pointer: Pointer, subject: Type) -> None:
        _Glue(self._machine, self._inner[subject]).run(
            pointer if isinstance(subject, SliceType) else pointer.with_metadata(None)
        )


def _defined(machine: Machine, call: Effect) -> Function:
    function = machine.program.module.functions.get(call.symbol) if call.kind is Kind.CALL else None
    if function is None:
        raise Unmodelled("dropping a value that the standard library owns, or that ends in a `dyn`")
    return function


def _dropped(machine: Machine, glue: Function) -> Type:
    return machine.types.debug.first_argument(glue)
