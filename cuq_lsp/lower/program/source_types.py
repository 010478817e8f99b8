"""Reads from the source what MIR leaves out about a type: its fields and its discriminants."""

import itertools
import re
from collections.abc import Callable
from dataclasses import replace

from cuq_lsp.base.text import excerpt
from cuq_lsp.lower.program.builtin_types import SCALARS, UNKNOWN, Definition, from_core, is_unresolved
from cuq_lsp.lower.program.libraries import Libraries
from cuq_lsp.mir.parser import parse_type
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import Amount, Path, Substitution, Type, components, named, substitute
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.declarations import Field, TypeDeclaration

_LENGTH = re.compile(r";\s*([^;\[\]]+?)\s*\]")
_LITERAL = re.compile(r"-?(0[xob][\da-fA-F_]+?|[\d_]+?)(?:[iu](?:\d+|size))?")
_MAX_RENAMES = 32
_SELF = named("Self")

_Scope = tuple[str, ...]


class SourceTypes:
    """`constant` gives the value of an integer constant by its path, if it can."""

    def __init__(
        self, compiled: Compiled, libraries: Libraries, constant: Callable[[Path], int | None]
    ) -> None:
        self._compiled = compiled
        self._index = compiled.index
        self._libraries = libraries
        self._constant = constant
        self._expanded_crates: set[str] = set()
        self._declarations: dict[str, TypeDeclaration | None] = {}

    def declaration(self, subject: Type) -> TypeDeclaration | None:
        if not isinstance(subject, Path) or subject.owner or subject.in_core or subject.plain in SCALARS:
            return None
        path = subject.plain
        if path not in self._declarations:
            found = self._index.type(path)
            doubtful = self._needs_expansion(subject.name, found)
            found = self._compiled.expanded.type(path) if doubtful else found
            unusable = found is None or (not doubtful and self._is_doubtful(found))
            self._declarations[path] = (self._in_dependency(subject) if unusable else None) or found
        return self._declarations[path]

    def definition(self, subject: Path) -> Definition | None:
        """A field whose type cannot be worked out has the type `UNKNOWN`."""
        declaration = self.declaration(subject)
        if declaration is None or declaration.kind == "alias" or _is_conditional(declaration):
            return None
        generics = {**self._arguments(declaration, subject.arguments), _SELF: subject}

        def typed(variant: str, field: Field) -> tuple[str, Type]:
            owner = "::".join(filter(None, [subject.plain, variant, field.name]))
            return field.name, self.written(field.type, declaration.scope, generics, owner)

        variants = {
            name: tuple(typed(name, each) for each in fields) for name, fields in _fields(declaration)
        }
        return Definition(declaration.kind, variants, declaration.repr, declaration.span.file)

    def tags(self, enum: Path) -> dict[str, int] | None:
        declaration = self.declaration(enum)
        if declaration is None or declaration.kind != "enum" or _is_conditional(declaration):
            return None
        tags: dict[str, int] = {}
        tag: int | None = 0
        for variant in declaration.variants:
            if variant.discriminant:
                tag = self.number(variant.discriminant, f"{enum.plain}::{variant.name}::{{constant#0}}")
            if tag is None:
                return None
            tags[variant.name] = tag
            tag += 1
        return tags

    def written(self, text: str, scope: _Scope, generics: Substitution, owner: str = "") -> Type:
        """A type as the source spells it within `scope`. MIR prints its array lengths under `owner`."""
        numbers = itertools.count()
        numbered = owner and not _has_constant_argument(text)

        def length(found: re.Match[str]) -> str:
            unnamed = f"{owner}::{{constant#{next(numbers)}}}"
            if named(found[1]) in generics:
                return found[0]
            value = self.number(found[1], unnamed if numbered else "")
            return f"; {'_' if value is None else value}]"

        try:
            parsed = parse_type(_LENGTH.sub(length, " ".join(text.split())))
        except MirError:
            return UNKNOWN
        return self._resolve(parsed, scope, generics)

    def number(self, text: str, unnamed: str = "") -> int | None:
        """The value of a literal, of the unnamed constant that MIR prints for the text, or of a named one."""
        if literal := _LITERAL.fullmatch(text):
            digits = literal[1].replace("_", "")
            return int(digits, 10 if digits.isdigit() else 0) * (-1 if text[0] == "-" else 1)
        value = self._constant(named(unnamed)) if unnamed else None
        return self._constant(named(text)) if value is None and re.fullmatch(r"[\w:]+", text) else value

    def associated(self, owner: Type, name: str) -> Type:
        """`Owner::Name`, where just one impl for a type of that name declares it."""
        if not isinstance(owner, Path) or is_unresolved(owner):
            return UNKNOWN
        fitting = []
        for impl, alias in self._index.associated_types(name):
            stated = self.written(impl.type, (), {named(each): named(each) for each in impl.generics})
            if isinstance(stated, Path) and stated.name == owner.name:
                fitting.append((alias, dict(zip(stated.arguments, owner.arguments, strict=False))))
        if len(fitting) != 1 or re.search(rf"::{name}\b", fitting[0][0].target):
            return UNKNOWN
        alias, generics = fitting[0]
        return self.written(alias.target, alias.scope, {**generics, _SELF: owner})

    def associated_number(self, owner: Path, trait: Path, name: str) -> tuple[int, str] | None:
        """The literal and the type that an impl gives a constant, once macros are expanded."""
        crates = [each.segments[0].name for each in (owner, trait) if each.parent.segments]
        local = [self._compiled.expanded] if self._index.has_macros else []
        for index in filter(None, itertools.chain(local, map(self._libraries.declarations, crates))):
            impls = [
                each
                for each in index.impls(trait.name)
                if (each.trait, each.type) == (trait.name, owner.name)
            ]
            values = index.outline(impls[0].span.file).values if len(impls) == 1 else []
            for value in values:
                if (
                    value.name == name
                    and impls[0].span.contains(value.span)
                    and _LITERAL.fullmatch(value.value)
                ):
                    return self.number(value.value) or 0, value.type
        return None

    def _in_dependency(self, path: Path) -> TypeDeclaration | None:
        """Its scope starts with the crate's name, so that the types of its fields are found there too."""
        name = path.name
        if not name[0].isupper() or (name.isupper() and len(name) > 3) or self._compiled.unit.cargo is None:
            return None
        for crate in (segment.name for segment in path.segments[:-1][:2]):  # the second may be a re-export
            index = self._libraries.declarations(crate)
            if index and (found := index.type_taking(path.plain, len(path.arguments))):
                self._expanded_crates.add(crate)
                return replace(found, scope=(crate, *found.scope))
        return None

    def _needs_expansion(self, name: str, found: TypeDeclaration | None) -> bool:
        if found is None:
            macros = self._index.declaring_macros if len(name) > 1 and name != "str" else {}
            word = re.compile(rf"\b{re.escape(name)}\b")
            return bool(macros) and any(map(word.search, self._index.macro_calls(macros)))
        return self._is_doubtful(found) and self._compiled.is_editable(found.span.file)

    def _is_doubtful(self, declaration: TypeDeclaration) -> bool:
        """Whether a macro or `cfg` may change what its text says."""
        reprs = (each.span for each in declaration.attributes if each.name == "repr")
        return (
            any("$" in field.type for _, fields in _fields(declaration) for field in fields)
            or any("cfg_attr" in excerpt(self._index.text(span.file), span) for span in reprs)
            or _is_conditional(declaration)
        )

    def _resolve(self, subject: Type, scope: _Scope, generics: Substitution) -> Type:
        if subject in generics:
            return generics[subject]
        if not isinstance(subject, Path):
            return substitute(
                subject, {each: self._resolve(each, scope, generics) for each in components(subject)}
            )
        if subject.plain in (*SCALARS, "str", "_", "!"):
            return subject
        owner = subject.owner or named(subject.segments[0].name)
        if subject.owner or owner in generics:
            return self.associated(self._resolve(owner, scope, generics), subject.name)
        arguments = tuple(self._resolve(each, scope, generics) for each in subject.arguments)
        return self._named(subject.plain, scope, arguments)

    def _named(self, text: str, scope: _Scope, arguments: tuple[Type, ...]) -> Type:
        """Names in the source are not qualified, so the nearest declaration is taken."""
        if scope and scope[0] in self._expanded_crates:
            text = re.sub(r"^(?:crate|self|super)::", f"{scope[0]}::", text)
        for _ in range(_MAX_RENAMES):
            path = [name for name in text.split("::") if name not in ("crate", "self", "super")] or [text]
            declaration = self.declaration(
                named("::".join(path if "::" in text else [*scope, text]), *arguments)
            )
            original = None if declaration else self._index.renamed(text)
            if original is None:
                break
            text = original
        if declaration is None:
            value = self._constant(named(text)) if path[-1].isupper() else None
            return (
                Amount(value)
                if value is not None
                else from_core(path[-1], arguments) or named(text, *arguments)
            )
        if "::" not in text and self._may_be_a_namesake(declaration, scope):
            return UNKNOWN
        declared = "::".join([*declaration.scope, declaration.name])
        if declaration.kind != "alias":
            return named(declared if len(path) == 1 else "::".join(path), *arguments)
        if re.search(rf"\b{declaration.name}\b", declaration.target):
            return UNKNOWN
        return self.written(
            declaration.target, declaration.scope, self._arguments(declaration, arguments), declared
        )

    def _may_be_a_namesake(self, nearest: TypeDeclaration, scope: _Scope) -> bool:
        """Imports are not followed, so of the user's types of one name only that of this scope is sure."""
        namesakes = self._index.types_named(nearest.name)
        scopes = [each.scope for each in namesakes if self._compiled.is_editable(each.span.file)]
        return len(scopes) > 1 and (nearest.scope != scope or scopes.count(scope) > 1)

    def _arguments(self, declaration: TypeDeclaration, given: tuple[Type, ...]) -> dict[Type, Type]:
        values: dict[Type, Type] = dict(zip(map(named, declaration.generics), given, strict=False))
        for name, default in list(zip(declaration.generics, declaration.defaults, strict=True))[len(given) :]:
            stated = (
                Amount(int(default))
                if default.isdigit()
                else self.written(default, declaration.scope, values)
            )
            values[named(name)] = stated
        return values


def _fields(declaration: TypeDeclaration) -> list[tuple[str, tuple[Field, ...]]]:
    if declaration.kind == "enum":
        return [(variant.name, variant.fields) for variant in declaration.variants]
    return [("", declaration.fields)]


def _is_conditional(declaration: TypeDeclaration) -> bool:
    fields = (field for _, fields in _fields(declaration) for field in fields)
    return any(each.conditional for each in fields) or any(each.conditional for each in declaration.variants)


def _has_constant_argument(text: str) -> bool:
    """As in `Tile<4>`, which would shift the numbers of the unnamed constants."""
    without_names = re.sub(r"[A-Za-z_]\w*", "", _LENGTH.sub("]", text))
    return bool(re.search(r"<[^>]*[\d{}]\s*[,>]", without_names))
