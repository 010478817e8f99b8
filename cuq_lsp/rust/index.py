"""Looks up declarations by the paths that MIR prints."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import digest, excerpt, read_source
from cuq_lsp.rust.declarations import Declaration, Function, Impl, TypeDeclaration, ValueDeclaration
from cuq_lsp.rust.model import Comment
from cuq_lsp.rust.outline import Outline, outline
from cuq_lsp.rust.syntax import Syntax, parse

_DECLARES = re.compile(r"\b(?:struct|enum|union|global_asm)\b")
_D = TypeVar("_D", bound=Declaration)


class SourceIndex:
    """Files are parsed on first use. A path is written without generic arguments: `shapes::Tile`."""

    def __init__(self, sources: Mapping[str, str], foreign_files: Sequence[str] = ()) -> None:
        self._sources = sources
        self._foreign_files = foreign_files
        self._foreign: dict[str, str] = {}

    @property
    def files(self) -> list[str]:
        """The user's own."""
        return list(self._sources)

    def type(self, path: str) -> TypeDeclaration | None:
        """A struct, union, enum or alias, unless several fit the path equally well."""
        return _only(self._best(path, _nameable))

    def types_named(self, name: str) -> list[TypeDeclaration]:
        """All that a bare name may stand for."""
        return [each for found in self._mentioning(name) for each in found.types if each.name == name]

    def impls(self, trait: str) -> list[Impl]:
        """Those of any trait, in the files that mention this one."""
        return [impl for found in self._mentioning(trait) for impl in found.impls]

    def type_taking(self, path: str, arguments: int) -> TypeDeclaration | None:
        """The same among the types that accept this many generic arguments."""

        def accepts(each: TypeDeclaration) -> bool:
            return arguments <= len(each.generics) and all(each.defaults[arguments:])

        return _only(self._best(path, lambda found: filter(accepts, _nameable(found))))

    def value(self, path: str) -> ValueDeclaration | None:
        """A constant or static, unless several fit the path equally well."""
        return _only(self.values(path))

    def values(self, path: str) -> list[ValueDeclaration]:
        return self._best(path, lambda found: found.values)

    def statics_made_by_macros(self, name: str) -> list[ValueDeclaration]:
        """Each `static $name` of a macro, if a call of some macro has this name among its tokens."""
        outlines = [self.outline(file) for file in self._sources]
        if not any(name in dict(call.identifiers) for found in outlines for call in found.macro_calls):
            return []
        values = (each for found in outlines for each in found.values)
        return [each for each in values if each.kind == "static" and each.name.startswith("$")]

    def link_name(self, path: str) -> str | None:
        """The symbol that an `extern` function is declared to stand for."""
        declared = _only(self._best(path, lambda found: found.externs))
        attribute = declared.attribute("link_name") if declared else None
        return attribute.arguments.strip().strip('"') if attribute else None

    def renamed(self, name: str) -> str | None:
        """The path that the user imports under this name, if there is just one."""
        paths = {self.outline(file).renames.get(name) for file in self._sources} - {None}
        return paths.pop() if len(paths) == 1 else None

    def associated_types(self, name: str) -> list[tuple[Impl, TypeDeclaration]]:
        """Each `type Name = ...` within an impl."""
        files = (file for file in (*self._sources, *self._foreign_files) if f"type {name}" in self.text(file))
        return [
            (impl, alias)
            for found in map(self.outline, files)
            for alias in found.types
            for impl in found.impls
            if alias.name == name and alias.kind == "alias" and impl.span.contains(alias.span)
        ]

    def macro_calls(self, names: Collection[str]) -> list[str]:
        """The text of each call in the user's files."""
        calls = (call for file in self._sources for call in self.outline(file).macro_calls)
        return [excerpt(self.text(call.span.file), call.span) for call in calls if call.name in names]

    @property
    def has_macros(self) -> bool:
        return any(self.outline(file).macros for file in self._sources)

    @cached_property
    def declaring_macros(self) -> dict[str, str]:
        """The user's macros that may declare a type or assembly, which only expansion then shows."""
        macros = (each for file in self._sources for each in self.outline(file).macros.items())
        return {name: text for name, text in macros if _DECLARES.search(text)}

    def function_at(self, span: Span) -> Function | None:
        """The innermost function around a span."""
        around = [function for function in self.outline(span.file).functions if function.span.contains(span)]
        return around[-1] if around else None

    def impl_at(self, span: Span) -> Impl | None:
        """What MIR's `<impl at ...>` refers to: an `impl` block, or one trait in a `derive`."""
        found = self.outline(span.file)
        for derived in found.types:
            if any(each.name == "derive" and each.span.contains(span) for each in derived.attributes):
                arguments = f"<{', '.join(derived.generics)}>" if derived.generics else ""
                return Impl(
                    span, derived.generics, excerpt(self.text(span.file), span), derived.name + arguments
                )
        start = (span.line, span.column)
        return next((each for each in found.impls if (each.span.line, each.span.column) == start), None)

    def declarations_digest(self) -> str:
        """Changes with whatever the user's files add to the MIR's meaning, but not when code moves."""
        facts: list[object] = []
        for found in map(self.outline, self._sources):
            facts += [(t.name, t.scope, t.kind, t.generics, t.defaults, t.repr) for t in found.types]
            facts += [(t.fields, t.variants, t.target) for t in found.types]
            facts += [(impl.generics, impl.trait, impl.type) for impl in found.impls]
            facts += [(v.name, v.scope, v.owner) for v in found.values if v.owner]
            facts += [(f.name, f.scope, f.generics) for f in found.functions if f.generics]
            facts += [(v.name, v.scope, a.name, a.arguments) for v in found.values for a in v.attributes]
            facts += [(f.name, f.scope, a.name, a.arguments) for f in found.externs for a in f.attributes]
            facts.append(found.renames)
        facts += [self.declaring_macros, self.macro_calls({"global_asm", *self.declaring_macros})]
        return digest(repr(facts))

    def comments(self) -> list[Comment]:
        """Every `// cuq:` comment in the user's files."""
        files = (path for path, text in self._sources.items() if "cuq" in text.lower())
        return [comment for path in files for comment in self.outline(path).comments]

    def outline(self, path: str) -> Outline:
        return outline(path, self.text(path))

    def syntax(self, path: str) -> Syntax:
        return parse(path, self.text(path))

    def text(self, path: str) -> str:
        """Empty if the file cannot be read."""
        if path in self._sources:
            return self._sources[path]
        if path not in self._foreign:
            self._foreign[path] = read_source(path) if os.path.isfile(path) else ""
        return self._foreign[path]

    def _mentioning(self, name: str) -> list[Outline]:
        files = (*self._sources, *self._foreign_files)
        return [self.outline(file) for file in files if name in self.text(file)]

    def _best(self, path: str, pick: Callable[[Outline], Iterable[_D]]) -> list[_D]:
        *scope, name = (segment.removeprefix("r#") for segment in path.split("::"))
        if scope[:1] in (["core"], ["std"], ["alloc"]):
            return []
        named = [each for found in self._mentioning(name) for each in pick(found) if each.name == name]
        fits = [_fit(each, scope) for each in named]
        return [each for each, fit in zip(named, fits, strict=True) if fit == max(fits)]


def _nameable(found: Outline) -> Iterator[TypeDeclaration]:
    """Leaves out associated types."""
    for each in found.types:
        if each.kind != "alias" or not any(impl.span.contains(each.span) for impl in found.impls):
            yield each


def _fit(declaration: Declaration, scope: Sequence[str]) -> tuple[int, int, int]:
    """Printed paths follow re-exports, so they need not spell out where the declaration is."""
    folders = Path(declaration.span.file).with_suffix("").as_posix().replace("-", "_").split("/")
    owner = declaration.owner if isinstance(declaration, ValueDeclaration) else ""
    inner = [*declaration.scope, *filter(None, [owner.partition("<")[0]])]
    # Attribute macros put a prefix before the name of a kernel or device function.
    shared = sum(any(part == name or part.endswith(f"_{name}") for part in scope) for name in inner)
    near = sum(part in folders for part in scope)
    stem = folders[-1]
    return 2 * shared - len(inner), near, stem in scope or stem in ("lib", "main")


def _only(candidates: list[_D]) -> _D | None:
    return candidates[0] if len(candidates) == 1 else None
