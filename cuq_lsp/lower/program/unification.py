"""Matches the types of a generic body against those of a call, to find its generic arguments."""

from collections.abc import Sequence

from cuq_lsp.lower.program.builtin_types import SCALARS, UNKNOWN, is_unresolved
from cuq_lsp.lower.program.types import Types
from cuq_lsp.mir.types import BoundType, ClosureType, Path, PointerType, Type, components

Bindings = dict[Type, Type]


class Unifier:
    """Without a list of `variables`, any bare name that is not a known type is taken for one."""

    def __init__(self, types: Types, bindings: Bindings, variables: Sequence[str] | None = None) -> None:
        self._types = types
        self._bindings = bindings
        self._variables = variables

    def unify(self, pattern: Type, actual: Type) -> bool:
        if is_unresolved(actual) or _is_anonymous(actual) or pattern == UNKNOWN:
            return True
        if self._is_variable(pattern):
            return self._bind(pattern, actual)
        if type(pattern) is not type(actual):
            return False
        if isinstance(pattern, Path) and isinstance(actual, Path):
            return _same_name(pattern, actual) and all(map(self.unify, pattern.arguments, actual.arguments))
        if isinstance(pattern, ClosureType) and isinstance(actual, ClosureType):
            return self._unify_closures(pattern.path, actual.path)
        if isinstance(pattern, PointerType) and isinstance(actual, PointerType):
            same = (pattern.raw, pattern.mutable) == (actual.raw, actual.mutable)
            return same and self.unify(pattern.target, actual.target)
        inner, given = components(pattern), components(actual)
        if inner or given:
            return len(inner) == len(given) and all(map(self.unify, inner, given))
        return True if isinstance(pattern, BoundType) else pattern == actual

    def _unify_closures(self, pattern: Path, actual: Path) -> bool:
        """A closure's path holds the generic arguments of the function around it, and of that one's impl."""
        tail = _tail(pattern)
        if [each.name for each in pattern.segments[-tail:]] != [
            each.name for each in actual.segments[-tail:]
        ]:
            return False
        if pattern.owner and len(pattern.segments) > tail:  # a nested function does not see the impl's
            pattern, actual = Path(pattern.segments[-tail:]), Path(actual.segments[-tail:])
        inner, given = (_generic_arguments(path) for path in (pattern, actual))
        return len(inner) == len(given) and all(map(self.unify, inner, given))

    def _bind(self, variable: Type, actual: Type) -> bool:
        known = self._bindings.setdefault(variable, actual)
        if known == actual or is_unresolved(variable):
            return True
        if isinstance(variable, BoundType):  # two `impl Trait` that read alike
            self._bindings[variable] = UNKNOWN
            return True
        if is_unresolved(known):
            self._bindings[variable] = actual
        return is_unresolved(known) or Unifier(self._types, {}, ()).unify(known, actual)

    def _is_variable(self, pattern: Type) -> bool:
        if _is_anonymous(pattern) or is_unresolved(pattern):
            return True
        if not isinstance(pattern, Path) or len(pattern.segments) > 1 or pattern.arguments:
            return False
        if self._variables is not None:
            return pattern.name in self._variables
        return pattern.name not in (*SCALARS, "str", "!") and self._types.source.declaration(pattern) is None


class CoreUnifier(Unifier):
    """In `core`, a bare name is never one of the user's types."""

    def _is_variable(self, pattern: Type) -> bool:
        bare = isinstance(pattern, Path) and len(pattern.segments) == 1 and not pattern.owner
        if bare and self._variables is None:
            return str(pattern) not in (*SCALARS, "str", "!")
        return super()._is_variable(pattern)


def _same_name(left: Path, right: Path) -> bool:
    """Each crate spells a path its own way, by where the item is declared or where it is exported."""
    if left.in_core and right.in_core and left.segments[1].name != right.segments[1].name:
        return False
    return left.name == right.name


def _is_anonymous(subject: Type) -> bool:
    return isinstance(subject, BoundType) and not subject.dynamic


def _tail(closure: Path) -> int:
    """How many segments reach back to the name of the function."""
    return 1 + sum(not segment.name.isidentifier() for segment in closure.segments)


def _generic_arguments(closure: Path) -> list[Type]:
    return [*map(_subject, components(closure)), *(closure.trait.arguments if closure.trait else ())]


def _subject(argument: Type) -> Type:
    """The type in `<impl [T]>` or `<impl Trait for T>`, as opposed to an `impl Trait` parameter."""
    if not isinstance(argument, BoundType) or argument.dynamic or not argument.bounds:
        return argument
    first = argument.bounds[0]
    return argument.subject or (argument if isinstance(first, Path) and first.plain not in SCALARS else first)
