"""A printed body with the values of its generic parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from cuq_lsp.ir.module import Function
from cuq_lsp.lower.program.builtin_types import is_const_parameter, is_primitive
from cuq_lsp.mir.body import Body
from cuq_lsp.mir.types import Path, Segment, Type, map_arguments, map_components


@dataclass(frozen=True, eq=False)
class Instance:
    body: Body
    generics: Mapping[Type, Type]
    crate: str  # the one that printed it
    dependencies: Collection[str]  # the other crates that its paths may start with
    function: Function | None = None  # what rustc compiled it to; a constant has none
    _concrete: dict[Type, Type] = field(default_factory=dict)

    def concrete(self, subject: Type) -> Type:
        """With generic parameters filled in, and with every path starting at a crate."""
        found = self._concrete.get(subject)
        if found is None:
            found = self._concrete[subject] = self.generics.get(subject) or self._read(subject)
        return found

    def qualified(self, path: Path) -> Path:
        """The same for the path of a function or constant, which may be named like a type."""
        path = map_arguments(path, self.concrete)
        if path.owner or (len(path.segments) > 1 and path.segments[0].name in self.dependencies):
            return path
        return replace(path, segments=(Segment(self.crate), *path.segments))

    def _read(self, subject: Type) -> Type:
        if not isinstance(subject, Path):
            return map_components(subject, self.concrete)
        return subject if is_primitive(subject) or is_const_parameter(subject) else self.qualified(subject)
