"""What the source declares and MIR leaves out. Types and values are kept as written."""

from dataclasses import dataclass

from cuq_lsp.base.spans import Span
from cuq_lsp.rust.model import Comment, Parameter


@dataclass(frozen=True)
class Attribute:
    name: str  # the last segment of its path; `unsafe(...)` and `cfg_attr(...)` are unwrapped
    arguments: str  # what is between the brackets, or after `=`
    span: Span


@dataclass(frozen=True)
class Declaration:
    name: str
    scope: tuple[str, ...]  # the modules and functions around it, within its file
    span: Span  # from the first attribute to the end
    attributes: tuple[Attribute, ...]

    def attribute(self, name: str) -> Attribute | None:
        return next((attribute for attribute in self.attributes if attribute.name == name), None)


@dataclass(frozen=True)
class Function(Declaration):
    name_span: Span
    abi: str
    public: bool
    parameters: tuple[Parameter, ...]
    generics: tuple[str, ...]  # type and const parameters
    comments: tuple[Comment, ...]
    macro: str  # the `macro_rules!` whose body holds it, if any; then `name` may be `$name`

    @property
    def is_marked_kernel(self) -> bool:
        return self.abi in ("ptx-kernel", "gpu-kernel") or self.attribute("kernel") is not None


@dataclass(frozen=True)
class Field:
    name: str  # "0", "1", ... in a tuple struct
    type: str
    conditional: bool = False  # under a `cfg`, so it may not exist


@dataclass(frozen=True)
class Variant:
    name: str
    fields: tuple[Field, ...]
    discriminant: str = ""
    conditional: bool = False


@dataclass(frozen=True)
class TypeDeclaration(Declaration):
    kind: str  # "struct", "union", "enum" or "alias"
    generics: tuple[str, ...]
    defaults: tuple[str, ...]  # one for each generic parameter, "" where it has none
    fields: tuple[Field, ...] = ()
    variants: tuple[Variant, ...] = ()
    target: str = ""  # of an alias

    @property
    def repr(self) -> tuple[str, ...]:
        """Such as `("C", "align(16)")`."""
        written = (attribute.arguments for attribute in self.attributes if attribute.name == "repr")
        return tuple(part for text in written for part in "".join(text.split()).split(",") if part)


@dataclass(frozen=True)
class ValueDeclaration(Declaration):
    kind: str  # "const" or "static"
    type: str
    value: str
    owner: str = ""  # the type of the `impl` that holds an associated constant


@dataclass(frozen=True)
class Impl:
    span: Span
    generics: tuple[str, ...]
    trait: str  # empty for an inherent impl
    type: str


@dataclass(frozen=True)
class MacroCall:
    name: str
    span: Span
    identifiers: tuple[tuple[str, Span], ...]  # those not nested in further brackets
    comments: tuple[Comment, ...]
