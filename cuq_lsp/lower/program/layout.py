"""Where the parts of a value lie in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cuq_lsp.kernel.program import Scalar
from cuq_lsp.mir.types import Type


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    type: Type


@dataclass(frozen=True)
class Tag:
    offset: int
    size: int
    bits: Mapping[str, int]  # by variant


@dataclass(frozen=True)
class Layout:
    size: int
    align: int
    kind: str = ""  # "struct", "union" or "enum"; tuples and closures are structs
    variants: Mapping[str, tuple[Member, ...]] = field(default_factory=dict)  # "" for a struct or union
    discriminants: Mapping[str, int] = field(default_factory=dict)  # empty if they are not known
    tag: Tag | None = None
    untagged: str = ""  # the variant that an enum holds when its tag, if it has one, says no other

    @property
    def possible_variants(self) -> list[str]:
        """Some cannot be built, as `Some` of `Option<!>`."""
        return [*(self.tag.bits if self.tag else ()), *filter(None, [self.untagged])]


def bytes_of(kind: Scalar) -> int:
    return (kind.bits + 7) // 8
