"""Finds the printed body that a path refers to, and the values of its generic parameters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuq_lsp.lower.types import SCALARS, UNKNOWN, Types, is_unresolved
from cuq_lsp.mir.body import Body, parse_span
from cuq_lsp.mir.crate import Crate
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import (
    ArrayType,
    BoundType,
    ClosureType,
    Path,
    PointerType,
    Segment,
    Type,
    components,
    named,
)
from cuq_lsp.rust import Compiled

_IMPL = re.compile(r"(.*)<impl at (.*?:\d+:\d+: \d+:\d+)>::(.*)")
_CAPTURE = re.compile(r"\((?:_1|\(\*_1\))\.\d+: ([^)]*)")
_SELF = named("Self")

Bindings = dict[Type, Type]


@dataclass(frozen=True)
class Instance:
    body: Body
    generics: Bindings
    crate: str = ""  # the dependency that printed it


class Items:
    """A signature lists the types of the result and then of the arguments, as the caller sees them."""

    def __init__(self, compiled: Compiled, local: Crate, types: Types) -> None:
        self._compiled = compiled
        self._types = types
        self._local = local
        self._crates: dict[str, Crate | None] = {"": local}
        self._found: dict[tuple[Path, tuple[Type, ...], str], Instance | None] = {}

    def find(self, path: Path, signature: Sequence[Type] = (), within: str = "") -> Instance | None:
        """`within` is the crate whose MIR has the path."""
        key = (path, tuple(signature), within)
        if key not in self._found:
            found = (self._find_in(name, crate, path, signature) for name, crate in self._homes(path, within))
            self._found[key] = next(filter(None, found), None)
        return self._found[key]

    def closure(
        self, closure: ClosureType, signature: Sequence[Type], around: Sequence[str]
    ) -> Instance | None:
        """`around` names the functions being lowered, which tell apart the closures of one macro."""
        if closure.path:
            return self.find(closure.path, signature)
        found = [
            Instance(item, {}, name)
            for name, crate in self._crates.items()
            if crate
            for item in crate.closures(closure.text)
        ]
        if len(found) > 1:
            found = [
                each for each in found if each.body.name.startswith(tuple(f"{name}::" for name in around))
            ]
        if len(found) != 1:
            return None
        self._match_signature(found[0].body, signature, found[0].generics)
        return found[0]

    @property
    def has_destructors(self) -> bool:
        """Whether the user's crate, or one that it takes code from, may implement `Drop`."""
        index, foreign = self._compiled.index, self._compiled.foreign_files
        return bool(self._local.under("drop")) or any("Drop for" in index.text(file) for file in foreign)

    def may_own_destructor(self, closure: ClosureType) -> bool:
        """Captures have no printed types, except where the closure's own code uses them, as it does all."""
        if closure.path:
            return any(
                self.may_own_destructor(each)
                for each in components(closure.path)
                if isinstance(each, ClosureType)
            )
        bodies = self._local.closures(closure.text)
        captures = {kind for body in bodies for kind in _CAPTURE.findall(body.text)}
        return not bodies or any(not kind.startswith(("&", "*")) and kind not in SCALARS for kind in captures)

    def _homes(self, path: Path, within: str) -> Iterator[tuple[str, Crate]]:
        """The crates that may hold an item. Printing a dependency is slow, so they come last."""
        owners = [each for each in (path, path.owner, path.trait) if isinstance(each, Path)]
        roots = [each.segments[0].name for each in owners if len(each.segments) > 1]
        for name in dict.fromkeys([within, "", *roots]):
            if name not in self._crates:
                text = self._compiled.dependency_mir(name)
                self._crates[name] = Crate(text) if text else None
            if crate := self._crates[name]:
                yield name, crate

    def _find_in(self, home: str, crate: Crate, path: Path, signature: Sequence[Type]) -> Instance | None:
        if home and path.owner is None and path.segments[0].name == home:
            path = Path(path.segments[1:])
        written = [segment.name for segment in path.segments if segment.name.isidentifier()]
        items = crate.under(written[-1]) if written else []
        items = [item for item in items if item.name.endswith(path.name)]
        for match in (self._match_exactly, self._match_member, self._match_provided, self._match_moved):
            if match == self._match_moved and not home:
                break
            fitting = []
            for item in items:
                bindings = match(item, path)
                if bindings is not None and self._match_signature(item, signature, bindings):
                    fitting.append(Instance(item, bindings, home))
            if fitting:
                return _most_specific(fitting)
        return None

    def _match_exactly(self, item: Body, path: Path) -> Bindings | None:
        return self._own_generics(item, path) if path.owner is None and item.name == path.plain else None

    def _match_moved(self, item: Body, path: Path) -> Bindings | None:
        """Another crate sees an item where it is exported, which need not be where it is declared."""
        fits = (
            path.owner is None and "<impl" not in item.name and f"::{item.name}".endswith(f"::{path.plain}")
        )
        return self._own_generics(item, path) if fits else None

    def _match_provided(self, item: Body, path: Path) -> Bindings | None:
        """A trait's own body for a method or constant that an impl does not replace."""
        if not (
            path.owner and path.trait and f"::{item.name}".endswith(f"::{path.trait.name}::{path.plain}")
        ):
            return None
        return {_SELF: path.owner, **self._own_generics(item, path)}

    def _match_member(self, item: Body, path: Path) -> Bindings | None:
        member = _IMPL.fullmatch(item.name)
        names = member[3].split("::") if member else []
        if not member or [segment.name for segment in path.segments[-len(names) :]] != names:
            return None
        subject, trait = _implementor(path, len(names))
        span = parse_span(member[2])
        if subject is None or span is None:
            return None
        bindings = self._own_generics(item, Path(path.segments[-len(names) :]))
        header = self._compiled.index.impl_at(span)
        if header is None or "$" in header.type + header.trait:  # written by a macro: the signature decides
            return bindings
        variables: Bindings = {named(name): named(name) for name in header.generics}
        stated = self._types.written(header.type, (), variables)
        if bool(header.trait) != bool(trait) or not self._unify(stated, subject, bindings, header.generics):
            return None
        if trait:
            stated = self._types.written(header.trait, (), {**variables, _SELF: subject})
            if not self._unify(stated, trait, bindings, header.generics):
                return None
        return bindings

    def _own_generics(self, item: Body, path: Path) -> Bindings:
        written = [segment for segment in path.segments if segment.name.isidentifier()]
        given = written[-1].arguments if written else ()
        function = self._compiled.index.function_at(item.span) if given and item.span else None
        return dict(zip(map(named, function.generics if function else ()), given, strict=False))

    def _match_signature(self, item: Body, signature: Sequence[Type], bindings: Bindings) -> bool:
        if not signature or item.kind != "fn":
            return (item.kind != "fn") == (not signature)
        if item.parameter_count != len(signature) - 1:
            return False
        try:
            return all(
                self._unify(item.local_type(i), each, bindings, None) for i, each in enumerate(signature)
            )
        except MirError:
            return False

    def _unify(
        self, pattern: Type, actual: Type, bindings: Bindings, variables: Sequence[str] | None
    ) -> bool:
        """Names are compared by their last segment, since each crate spells paths its own way."""
        if is_unresolved(actual) or isinstance(actual, BoundType) or pattern == UNKNOWN:
            return True
        if self._is_variable(pattern, variables):
            known = bindings.setdefault(pattern, actual)
            if isinstance(pattern, BoundType) and known != actual:  # two `impl Trait` that read alike
                bindings[pattern] = UNKNOWN
            return not isinstance(pattern, Path) or known == actual or self._unify(known, actual, {}, ())
        if type(pattern) is not type(actual):
            return False
        if isinstance(pattern, Path) and isinstance(actual, Path):
            pairs = zip(pattern.arguments, actual.arguments, strict=False)
            return pattern.name == actual.name and all(
                self._unify(a, b, bindings, variables) for a, b in pairs
            )
        if isinstance(pattern, PointerType) and isinstance(actual, PointerType):
            same = (pattern.raw, pattern.mutable) == (actual.raw, actual.mutable)
            return same and self._unify(pattern.target, actual.target, bindings, variables)
        inner, given = components(pattern), components(actual)
        if isinstance(pattern, ArrayType | ClosureType) or inner or given:
            pairs = zip(inner, given, strict=False)
            return len(inner) == len(given) and all(self._unify(a, b, bindings, variables) for a, b in pairs)
        return pattern == actual

    def _is_variable(self, pattern: Type, variables: Sequence[str] | None) -> bool:
        if isinstance(pattern, BoundType) or is_unresolved(pattern):
            return True
        if not isinstance(pattern, Path) or len(pattern.segments) > 1 or pattern.arguments:
            return False
        if variables is not None:
            return pattern.name in variables
        return pattern.name not in (*SCALARS, "str", "!") and self._types.declaration(pattern) is None


def _implementor(path: Path, members: int) -> tuple[Type | None, Path | None]:
    """The type and the trait of the impl that a path leads into."""
    front: tuple[Segment, ...] = path.segments[:-members]
    owner = front[-1].arguments[-1] if front and front[-1].arguments else path.owner
    if isinstance(owner, BoundType) and not owner.dynamic and path.trait is None:  # `<impl Trait for Type>`
        first = owner.bounds[0]
        return (owner.subject, first) if owner.subject and isinstance(first, Path) else (first, None)
    if path.owner is not None:
        return (None, None) if front else (path.owner, path.trait)
    return Path(front) if front else None, None


def _most_specific(fitting: list[Instance]) -> Instance | None:
    """Of an impl for every type and one for this type, only the second can apply."""
    fewest = min(len(each.generics) for each in fitting)
    best = [each for each in fitting if len(each.generics) == fewest]
    return best[0] if len(best) == 1 else None
