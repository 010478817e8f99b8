"""Finds the printed body that a path refers to, and the values of its generic parameters."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from cuq_lsp.lower.program import specialisation
from cuq_lsp.lower.program.builtin_types import UNKNOWN, is_unresolved
from cuq_lsp.lower.program.headers import SELF, Headers
from cuq_lsp.lower.program.libraries import CORE, Libraries
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.program.unification import Bindings, CoreUnifier, Unifier
from cuq_lsp.mir.body import Body, parse_span
from cuq_lsp.mir.crate import Crate, last_name
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import BoundType, ClosureType, Path, PointerType, Type, components, named
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.declarations import Function, Impl

_IMPL = re.compile(r"(.*)<impl at (.*?:\d+:\d+: \d+:\d+)>::(.*)")
_NAMED_RECEIVER = re.compile(r"\(_1: (?:&|&mut )?core::(?:iter|slice|str|array|char)::")


@dataclass(frozen=True)
class Instance:
    body: Body
    generics: Bindings
    crate: str = ""  # the dependency that printed it


class Items:
    """A signature lists the types of the result and then of the arguments, as the caller sees them."""

    def __init__(self, compiled: Compiled, local: Crate, types: Types, libraries: Libraries) -> None:
        self._compiled = compiled
        self._types = types
        self._libraries = libraries
        self._headers = Headers(compiled.index, types)
        self._local = local
        self._found: dict[tuple[Path, tuple[Type, ...], str], Instance | None] = {}

    def find(self, path: Path, signature: Sequence[Type] = (), within: str = "") -> Instance | None:
        """`within` is the crate whose MIR has the path. Without a signature, looks for a constant."""
        key = (path, tuple(signature), within)
        if key not in self._found:
            self._found[key] = self._find(path, signature, within)
        return self._found[key]

    def closure(self, closure: ClosureType, within: str, signature: Sequence[Type] = ()) -> Instance | None:
        """A dependency prints its own closures as the user's crate does, so both are looked in at once."""
        fitting: list[tuple[tuple[bool, int], Instance]] = []
        for home, items in self._candidates(closure.path, within):
            found = (self._match_closure(home, item, closure, signature) for item in items)
            fitting += filter(None, found)
            if fitting and (home != within or home in ("", CORE)):
                break
        most = max((agreement for agreement, _ in fitting), default=None)
        best = [instance for agreement, instance in fitting if agreement == most]
        return best[0] if len(best) == 1 else None

    def has_local(self, name: str) -> bool:
        return bool(self._local.under(name))

    @functools.cached_property
    def has_destructors(self) -> bool:
        """Whether the user's crate, or one that it takes code from, may implement `Drop`."""
        index, foreign = self._compiled.index, self._compiled.foreign_files
        return bool(self._local.under("drop")) or any("Drop for" in index.text(file) for file in foreign)

    def _find(self, path: Path, signature: Sequence[Type], within: str) -> Instance | None:
        """Any impl comes before the body that a trait provides."""
        if path.owner and (is_unresolved(path.owner) or isinstance(path.owner, BoundType)) and path.trait:
            return None
        for matchers in (
            (self._match_exactly, self._match_member, self._match_moved),
            (self._match_provided,),
        ):
            for home, named_so in self._candidates(path, within):
                # Reading an impl's header from its source file costs the most, so it comes last.
                items = [
                    item
                    for item in named_so
                    if _may_belong(item, path) and self._match_signature(home, item, signature, {})
                ]
                for match in matchers:
                    fitting = [
                        Instance(item, bindings, home)
                        for item in items
                        if (bindings := match(home, item, path)) is not None
                        and self._match_signature(home, item, signature, bindings)
                    ]
                    if fitting and home != CORE and match == self._match_member:
                        if sure := [each for each in fitting if self._is_sure(each.body, path)]:
                            return _most_specific(path, sure)
                        rivals = self._rivals(path, named_so)
                        if any(map(self._headers.is_exact, rivals)):
                            continue
                        if rivals or (len(fitting) > 1 and path.trait and not path.trait.in_core):
                            return None
                    if fitting:
                        return _most_specific(path, fitting)
        return None

    def _is_sure(self, member: Body, path: Path) -> bool:
        """Whether the impl is known to be for this very type, by its header or by the type of `self`."""
        if member.kind == "fn" and member.parameter_names().get(1, ("", None))[0] == "self":
            own = member.local_type(1)
            own = own.target if isinstance(own, PointerType) else own
            owner = path.owner or path.parent
            if own == owner or (
                isinstance(own, Path) and isinstance(owner, Path) and own.plain == owner.plain
            ):
                return True
        header = self._header(member)
        return header is not None and self._headers.is_exact(header)

    def _rivals(self, path: Path, members: list[Body]) -> list[Impl]:
        """The impls that may be meant instead, and that inherit the member or lie in another crate."""
        if path.owner is None or path.trait is None or path.trait.in_core:
            return []
        own = [self._header(member) for member in members]
        return [header for header in self._headers.fitting(path.owner, path.trait) if header not in own]

    def _header(self, item: Body) -> Impl | None:
        member = _IMPL.fullmatch(item.name)
        span = parse_span(member[2]) if member else None
        return self._compiled.index.impl_at(span) if span else None

    def _candidates(self, path: Path, within: str) -> Iterator[tuple[str, list[Body]]]:
        """By crate, the items that end as the path does."""
        name = last_name(path.plain)
        for home in _homes(path, within):
            if crate := self._libraries.crate(home, name) if home else self._local:
                yield (
                    home,
                    [item for item in crate.under(name) if f"::{item.name}".endswith(f"::{path.name}")],
                )

    def _match_closure(
        self, home: str, item: Body, closure: ClosureType, signature: Sequence[Type]
    ) -> tuple[tuple[bool, int], Instance] | None:
        """The type of a closure's first parameter is the closure, whose path has all generic arguments."""
        bindings: Bindings = {}
        receiver = item.local_type(1) if item.parameter_count else UNKNOWN
        own = receiver.target if isinstance(receiver, PointerType) else receiver
        if not (isinstance(own, ClosureType) and self._unifier(home, bindings).unify(own, closure)):
            return None
        self._match_signature(home, item, signature, bindings)
        return _agreement(own.path, closure.path), Instance(item, bindings, home)

    def _match_exactly(self, home: str, item: Body, path: Path) -> Bindings | None:
        same = path.owner is None and path.plain in (item.name, f"{home}::{item.name}")
        return self._own_generics(item, path) if same else None

    def _match_moved(self, home: str, item: Body, path: Path) -> Bindings | None:
        """Another crate sees an item where it is exported, which need not be where it is declared."""
        if path.owner or path.segments[0].name != home or "<impl" in item.name:
            return None
        declared = iter(item.name.split("::"))
        return (
            self._own_generics(item, path)
            if all(each.name in declared for each in path.segments[1:])
            else None
        )

    def _match_provided(self, _home: str, item: Body, path: Path) -> Bindings | None:
        """A trait's own body for a method or constant that an impl does not replace."""
        if path.owner and path.trait and f"::{item.name}".endswith(f"::{path.trait.name}::{path.plain}"):
            return {SELF: path.owner, **self._own_generics(item, path)}
        return None

    def _match_member(self, home: str, item: Body, path: Path) -> Bindings | None:
        member = _IMPL.fullmatch(item.name)
        names = member[3].split("::") if member else []
        if not member or [segment.name for segment in path.segments[-len(names) :]] != names:
            return None
        subject, trait = _implementor(path, len(names))
        if subject is None:
            return None
        header = self._header(item)
        bindings = self._own_generics(item, Path(path.segments[-len(names) :]), header)
        if header is None or (home == CORE and "$" in header.type + header.trait):  # the signature decides
            return bindings if item.kind == "fn" or home != CORE else None
        return bindings if self._headers.fits(header, subject, trait, bindings, home == CORE) else None

    def _own_generics(self, item: Body, path: Path, header: Impl | None = None) -> Bindings:
        written = [segment for segment in path.segments if segment.name.isidentifier()]
        given = written[-1].arguments if written else ()
        function = self._declaration(item, header) if given else None
        return dict(zip(map(named, function.generics if function else ()), given, strict=False))

    def _declaration(self, item: Body, header: Impl | None) -> Function | None:
        index = self._compiled.index
        if item.span:
            return index.function_at(item.span)
        files = [header.span.file] if header else self._compiled.core_files(item.name.split("::{")[0])
        functions = (each for file in files for each in index.outline(file).functions)
        start = header.span.line if header else 0
        return next(
            (each for each in functions if each.name == last_name(item.name) and each.span.line >= start),
            None,
        )

    def _match_signature(self, home: str, item: Body, signature: Sequence[Type], bindings: Bindings) -> bool:
        if not signature or item.kind != "fn":
            return (item.kind != "fn") == (not signature)
        if item.parameter_count != len(signature) - 1:
            return False
        unifier = self._unifier(home, bindings)
        try:
            return all(
                unifier.unify(item.local_type(i), signature[i]) for i in (*range(1, len(signature)), 0)
            )
        except MirError:
            return False

    def _unifier(self, home: str, bindings: Bindings, variables: Sequence[str] | None = None) -> Unifier:
        return (CoreUnifier if home == CORE else Unifier)(self._types, bindings, variables)


def _homes(path: Path, within: str) -> list[str]:
    """The names of the crates that may hold an item. Printing a dependency is slow, so they come last."""
    if path.owner is None and path.in_core:
        return [CORE]
    trait = None if path.trait and path.trait.name == "Drop" else path.trait  # it has no blanket impl
    owners = [each for each in (path, path.owner, trait) if isinstance(each, Path)]
    roots = [each.segments[0].name for each in owners if len(each.segments) > 1]
    exported = [each.segments[1].name for each in owners if len(each.segments) > 2 and not each.in_core]
    return list(dict.fromkeys(["" if within == CORE else within, "", *roots, *exported]))


def _implementor(path: Path, members: int) -> tuple[Type | None, Path | None]:
    """The type and the trait of the impl that a path leads into."""
    front = path.segments[:-members]
    owner = front[-1].arguments[-1] if front and front[-1].arguments else path.owner
    in_module = not front or front[-1].name.islower()
    if isinstance(owner, BoundType) and not owner.dynamic and path.trait is None and in_module:
        first = owner.bounds[0]  # `<impl Type>`, or `<impl Trait for Type>`
        return (owner.subject, first) if owner.subject and isinstance(first, Path) else (first, None)
    if path.owner is not None:
        return (None, None) if front else (path.owner, path.trait)
    return Path(front) if front else None, None


def _agreement(left: Path, right: Path) -> tuple[bool, int]:
    """Whether two paths have the same names, and how many of their last ones are the same."""
    names = zip(left.segments[::-1], right.segments[::-1], strict=False)
    return left.plain == right.plain, len(list(takewhile(lambda pair: pair[0].name == pair[1].name, names)))


def _may_belong(item: Body, path: Path) -> bool:
    """A test on the text, which spares parsing the signature of every `next` in `core`."""
    if not (isinstance(path.owner, Path) and path.owner.in_core and item.kind == "fn"):
        return True
    header = item.text.partition("\n")[0]
    return path.owner.name in header or not _NAMED_RECEIVER.search(header) or "<impl" not in item.name


def _most_specific(path: Path, fitting: list[Instance]) -> Instance | None:
    """Of an impl for every type and one for this type, the second applies."""
    if len(fitting) == 1:
        return fitting[0]
    sizes = [
        _size(each.body.local_type(min(1, each.body.parameter_count)), each.generics) for each in fitting
    ]
    best = [each for each, size in zip(fitting, sizes, strict=True) if size == max(sizes)]
    if len(best) > 1 and best[0].crate == CORE:
        chosen = specialisation.preferred(path, len(best))
        if chosen is not None:
            return best[chosen]
    fewest = min(len(each.generics) for each in best)
    best = [each for each in best if len(each.generics) == fewest]
    return best[0] if len(best) == 1 else None


def _size(pattern: Type, variables: Bindings) -> int:
    return 0 if pattern in variables else 1 + sum(_size(each, variables) for each in components(pattern))
