"""Finds declarations in the source: by position, or by the name that a user wrote."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import excerpt, read_source
from cuq_lsp.rust.declarations import Declaration, Function, ValueDeclaration
from cuq_lsp.rust.model import Comment
from cuq_lsp.rust.outline import Outline, outline
from cuq_lsp.rust.syntax import Syntax, parse

_D = TypeVar("_D", bound=Declaration)


class SourceIndex:
    """Files are parsed on first use."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._foreign: dict[str, str] = {}

    @property
    def files(self) -> list[str]:
        """The user's own. The crate's root comes first."""
        return list(self._sources)

    @property
    def is_no_std(self) -> bool:
        return self.outline(self.files[0]).no_std

    def root_items(self, *kinds: str) -> set[str]:
        """The names of the items of these tree-sitter kinds at the crate's root."""
        syntax = self.syntax(self.files[0])
        return {syntax.field(node, "name") for node in syntax.root.named_children if node.type in kinds}

    def items_named(self, name: str, *kinds: str) -> list[Span]:
        """Wherever they are declared, except within macros."""
        found = []
        for syntax in (self.syntax(file) for file, text in self._sources.items() if name in text):
            for mention in re.finditer(re.escape(name).encode(), syntax.source):
                word = syntax.root.descendant_for_byte_range(*mention.span())
                item = word.parent if word else None
                if item and item.type in kinds and syntax.field(item, "name").removeprefix("r#") == name:
                    found.append(syntax.span(item))
        return list(dict.fromkeys(found))

    def is_in_a_macro(self, name: str) -> bool:
        """Whether a macro or a call of one has the name, and so may declare it."""
        outlines = [self.outline(file) for file in self._sources]
        calls = (
            excerpt(self.text(call.span.file), call.span) for found in outlines for call in found.macro_calls
        )
        return any(
            name in text for text in (*calls, *(each for found in outlines for each in found.macros.values()))
        )

    def value(self, path: str) -> ValueDeclaration | None:
        """The constant or static that a comment or a launch names, unless several fit equally well."""
        *scope, name = (segment.removeprefix("r#") for segment in path.split("::"))
        outlines = (self.outline(file) for file, text in self._sources.items() if name in text)
        named = [each for found in outlines for each in found.values if each.name == name]
        fits = [_fit(each, scope) for each in named]
        best = [each for each, fit in zip(named, fits, strict=True) if fit == max(fits)]
        return best[0] if len(best) == 1 and scope[:1] not in (["core"], ["std"], ["alloc"]) else None

    def function_at(self, span: Span) -> Function | None:
        return _innermost(self.outline(span.file).functions, span)

    def value_at(self, span: Span) -> ValueDeclaration | None:
        return _innermost(self.outline(span.file).values, span)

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


def _innermost(declarations: Sequence[_D], span: Span) -> _D | None:
    return next((each for each in reversed(declarations) if each.span.contains(span)), None)


def _fit(declaration: ValueDeclaration, scope: Sequence[str]) -> tuple[int, int, int]:
    """A path may follow re-exports, so it need not spell out where the declaration is."""
    folders = Path(declaration.span.file).with_suffix("").as_posix().replace("-", "_").split("/")
    inner = [*declaration.scope, *filter(None, [declaration.owner.partition("<")[0]])]
    # Attribute macros put a prefix before the name of a kernel or device function.
    shared = sum(any(part == name or part.endswith(f"_{name}") for part in scope) for name in inner)
    near = sum(part in folders for part in scope)
    stem = folders[-1]
    return 2 * shared - len(inner), near, stem in scope or stem in ("lib", "main")
