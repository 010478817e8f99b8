"""What the source declares and MIR leaves out. Values are kept as written."""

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
    macro: str  # the `macro_rules!` whose body holds it, if any; then `name` may be `$name`

    def attribute(self, name: str) -> Attribute | None:
        return next((attribute for attribute in self.attributes if attribute.name == name), None)


@dataclass(frozen=True)
class Function(Declaration):
    name_span: Span
    abi: str
    public: bool
    parameters: tuple[Parameter, ...]
    generics: tuple[str, ...]  # type and const parameters
    outer_generics: tuple[str, ...]  # those of its impl or trait
    comments: tuple[Comment, ...]

    @property
    def is_marked_kernel(self) -> bool:
        return self.abi in ("ptx-kernel", "gpu-kernel") or self.attribute("kernel") is not None


@dataclass(frozen=True)
class ValueDeclaration(Declaration):
    kind: str  # "const" or "static"
    value: str
    owner: str  # the type of the `impl` that holds an associated constant
    container: Span  # that impl, or else the item itself


@dataclass(frozen=True)
class MacroCall:
    name: str
    span: Span
    identifiers: tuple[tuple[str, Span], ...]  # those not nested in further brackets
    comments: tuple[Comment, ...]
