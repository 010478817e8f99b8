"""What lowering needs to know about a type: its plain form, its fields and its variants."""

from collections.abc import Callable

from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.program import builtin_types
from cuq_lsp.lower.program.builtin_types import SCALARS, UNKNOWN, Definition
from cuq_lsp.lower.program.libraries import Libraries
from cuq_lsp.lower.program.source_types import SourceTypes
from cuq_lsp.mir.types import (
    UNIT,
    Amount,
    ArrayType,
    Path,
    PointerType,
    SliceType,
    TupleType,
    Type,
    components,
)
from cuq_lsp.rust import Compiled


class Types:
    """`constant` gives the value of an integer constant by its path, if it can."""

    def __init__(
        self, compiled: Compiled, libraries: Libraries, constant: Callable[[Path], int | None]
    ) -> None:
        self.source = SourceTypes(compiled, libraries, constant)
        self._constant = constant
        self._plain: dict[Type, Type] = {}
        self._definitions: dict[Type, Definition | None] = {}

    def plain(self, subject: Type) -> Type:
        """Without the wrappers that change nothing about how a value is stored."""
        found = self._plain.get(subject)
        if found is None:
            inner = self._behind_association(subject) or builtin_types.unwrapped(subject)
            found = self._plain[subject] = subject if inner is None else self.plain(inner)
        return found

    def is_wrapper(self, subject: Type) -> bool:
        return builtin_types.unwrapped(self._behind_association(subject) or subject) is not None

    def scalar(self, subject: Type) -> Scalar | None:
        subject = self.plain(subject)
        if isinstance(subject, Path) and len(subject.segments) == 1 and subject.owner is None:
            return SCALARS.get(subject.name)
        return None

    def pointee(self, subject: Type) -> Type:
        pointer = self.plain(subject)
        if not isinstance(pointer, PointerType):
            raise Unmodelled(f"a pointer of type `{subject}`")
        return pointer.target

    def flat(self, subject: Type) -> tuple[Type, int | None]:
        """The innermost elements of an array or slice, and how many make up an array or one slice item."""
        subject = self.plain(subject)
        if isinstance(subject, SliceType):
            return self.flat(subject.element)
        if isinstance(subject, ArrayType):
            unit, count = self.flat(subject.element)
            return unit, self.amount(subject.length) * (1 if count is None else count)
        return subject, None

    def amount(self, subject: Type) -> int:
        if isinstance(subject, Amount):
            return subject.value
        value = self._constant(subject) if isinstance(subject, Path) else None
        if value is None:
            raise Unmodelled(f"the value of `{subject}`")
        return value

    def tags(self, subject: Type) -> dict[str, int] | None:
        """The discriminant of each variant, if this is an enum whose declaration is known."""
        if not isinstance(subject, Path) or not subject.segments:
            return None
        return builtin_types.core_tags(subject) if subject.in_core else self.source.tags(subject)

    def definition(self, subject: Type) -> Definition | None:
        if subject not in self._definitions:
            self._definitions[subject] = self._define(subject)
        return self._definitions[subject]

    def is_union(self, subject: Type) -> bool:
        declaration = self.source.declaration(subject)
        return declaration is not None and declaration.kind == "union"

    def may_have_cell(self, subject: Type) -> bool:
        """Whether a value may change behind a shared reference."""
        if isinstance(subject, Path) and builtin_types.is_cell(subject):
            return True
        if isinstance(subject, PointerType | Amount) or self.plain(subject) == UNIT:
            return False
        if isinstance(subject, ArrayType):
            return self.may_have_cell(subject.element)
        if not isinstance(subject, Path) or subject.in_core or subject.plain in (*SCALARS, "str"):
            return any(map(self.may_have_cell, components(subject)))
        definition = self.definition(subject)
        return definition is None or any(
            self.may_have_cell(field) for fields in definition.variants.values() for _, field in fields
        )

    def _behind_association(self, subject: Type) -> Type | None:
        if not (isinstance(subject, Path) and subject.owner and subject.trait) or subject.trait.in_core:
            return None
        found = self.source.associated(subject.owner, subject.name)
        return None if found == UNKNOWN else found

    def _define(self, subject: Type) -> Definition | None:
        if isinstance(subject, TupleType):
            return Definition(
                "struct", {"": tuple((str(i), each) for i, each in enumerate(subject.elements))}
            )
        if not isinstance(subject, Path):
            return None
        return builtin_types.core_definition(subject) if subject.in_core else self.source.definition(subject)
