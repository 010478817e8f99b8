"""Reads `impl` headers from the source, since MIR names an impl only by its position.

Source names are not resolved and bounds are not checked, so a header that fits a type may yet be
meant for another. Only an exact one settles the matter.
"""

import re
from collections.abc import Iterator

from cuq_lsp.lower.program.builtin_types import UNKNOWN
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.program.unification import Bindings, CoreUnifier, Unifier
from cuq_lsp.mir.parser import parse_type
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import Path, Type, components, named
from cuq_lsp.rust.declarations import Impl
from cuq_lsp.rust.index import SourceIndex

SELF = named("Self")


class Headers:
    def __init__(self, index: SourceIndex, types: Types) -> None:
        self._index = index
        self._types = types

    def fits(
        self, header: Impl, subject: Type, trait: Path | None, bindings: Bindings, in_core: bool
    ) -> bool:
        """Adds the values of the impl's generic parameters to the bindings."""
        unifier = (CoreUnifier if in_core else Unifier)(self._types, bindings, header.generics)

        def states(text: str, actual: Type) -> bool:
            return unifier.unify(_parsed(text) if in_core else self._stated(header, text), actual)

        if bool(header.trait) != bool(trait):
            return False
        return states(header.type, subject) and (trait is None or states(header.trait, trait))

    def fitting(self, subject: Type, trait: Path) -> Iterator[Impl]:
        """Outside `core`, whatever members they have."""
        return (each for each in self._index.impls(trait.name) if self.fits(each, subject, trait, {}, False))

    def is_exact(self, header: Impl) -> bool:
        """Whether it can stand for only one type and trait."""
        return not header.generics and all(
            self._is_certain(self._stated(header, text)) for text in (header.type, header.trait) if text
        )

    def _is_certain(self, subject: Type) -> bool:
        if isinstance(subject, Path) and (
            subject == UNKNOWN or subject.owner or len(self._index.types_named(subject.name)) > 1
        ):
            return False
        return all(map(self._is_certain, components(subject)))

    def _stated(self, header: Impl, text: str) -> Type:
        if "$" in text:
            return UNKNOWN
        renames = self._index.outline(header.span.file).renames

        def imported(word: re.Match[str]) -> str:
            name = word[0]
            if name in header.generics or self._index.types_named(name):
                return name
            return renames.get(name) or self._index.renamed(name) or name

        variables: Bindings = {named(name): named(name) for name in header.generics}
        spelled = re.sub(r"(?<![\w:'])[A-Z]\w*", imported, text)
        return self._types.source.written(spelled, (), {**variables, SELF: UNKNOWN})


def _parsed(text: str) -> Type:
    try:
        return parse_type(" ".join(text.split()))
    except MirError:
        return UNKNOWN
