"""Writes types and constants as Rust source."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cuq_lsp.lower.program.builtin_types import is_primitive, is_unresolved
from cuq_lsp.mir.types import (
    LOCAL,
    UNKNOWN,
    Amount,
    ArrayType,
    BoundType,
    Path,
    PointerType,
    Segment,
    SliceType,
    TupleType,
    Type,
)

# Each is no more than an inline constant, which has no name of its own.
_CONSTANT_FUNCTIONS = ("core::mem::needs_drop", "core::mem::variant_count")


class Unnameable(Exception):
    """Source code cannot name it, as with a closure."""


@dataclass
class Speller:
    """What a function declares has no path. It is written by its bare name, and listed in `inner`."""

    is_in_module: Callable[[Path], bool]
    inner: dict[Path, str] = field(default_factory=dict)
    inner_traits: list[str] = field(default_factory=list)
    is_foreign: bool = True  # nothing of the crate's own was written

    def constant(self, path: Path) -> str:
        parent, last = path.parent, path.segments[-1]
        if parent.plain in _CONSTANT_FUNCTIONS:
            return f"{self.type(parent)}()"
        impl = parent.arguments[-1] if parent.segments and parent.arguments else None
        if isinstance(impl, BoundType) and not impl.dynamic:  # `num::<impl u32>::MAX`
            return f"<{self.type(impl.bounds[0])}>::{self._segment(last)}"
        if path.owner is None:
            is_member = len(path.segments) > 2 and not self.is_in_module(path)
            return f"{self.type(parent)}::{self._segment(last)}" if is_member else self._path(path)
        if parent.segments:
            raise Unnameable
        trait = f" as {self._trait(path.trait)}" if path.trait else ""
        return f"<{self.type(path.owner)}{trait}>::{self._segment(last)}"

    def type(self, subject: Type) -> str:
        match subject:
            case Path() if is_primitive(subject) and not is_unresolved(subject):
                return subject.name
            case Path() if subject.owner and is_unresolved(subject):
                return self.constant(subject)
            case Path() if self.is_in_module(subject) and len(subject.segments) > 1:
                return self._path(subject)
            case Path() if len(subject.segments) > 1:
                self.inner[subject] = self._bare(subject)
                return self.inner[subject]
            case PointerType(target):
                return str(replace(subject, target=UNKNOWN))[:-1] + self.type(target)
            case ArrayType(element, length):
                return f"[{self.type(element)}; {self.type(length)}]"
            case SliceType(element):
                return f"[{self.type(element)}]"
            case TupleType(elements):
                return f"({''.join(f'{self.type(each)}, ' for each in elements)})"
            case Amount(value):
                return f"{{ {str(value).lower()} }}"
        raise Unnameable

    def _trait(self, trait: Path) -> str:
        if self.is_in_module(trait):
            return self._path(trait)
        self.inner_traits.append(bare_name(trait))
        return self._bare(trait)

    def _bare(self, path: Path) -> str:
        self.is_foreign = False
        return self._segment(Segment(bare_name(path), path.arguments))

    def _path(self, path: Path) -> str:
        crate, *rest = path.segments
        self.is_foreign &= crate.name != LOCAL
        return "::".join(["crate" if crate.name == LOCAL else f"::{crate.name}", *map(self._segment, rest)])

    def _segment(self, segment: Segment) -> str:
        if not segment.name.isidentifier():
            raise Unnameable
        arguments = f"::<{', '.join(map(self.type, segment.arguments))}>" if segment.arguments else ""
        return f"r#{segment.name}{arguments}"


def bare_name(path: Path) -> str:
    return path.name.partition("#")[0]
