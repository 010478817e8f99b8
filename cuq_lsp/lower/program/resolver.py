"""Finds the type in the debug information that a type in the MIR stands for.

The two spell types differently. MIR follows re-exports, omits default arguments and keeps associated
types; debug information does not tell a function's namesakes apart. So a name counts only where it can
mean nothing else, and any other type is found through something that has it on both sides: a variable,
a call, a field or an inlined method.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from cuq_lsp.ir.debug import Node
from cuq_lsp.lower.program.builtin_types import is_primitive, is_unresolved
from cuq_lsp.lower.program.debug_types import DebugTypes
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.body import Variable
from cuq_lsp.mir.parser import parse_operand, parse_path
from cuq_lsp.mir.types import (
    LOCAL,
    UNKNOWN,
    Amount,
    BoundType,
    ClosureType,
    FunctionType,
    Path,
    PointerType,
    TupleType,
    Type,
    components,
    map_arguments,
    map_components,
)

_Use = TypeVar("_Use")
_Namesakes = tuple[Instance, list[Variable], list[Node]]  # the variables of one name and line


class Resolver:
    """`is_function` says whether a local path names one, so that it may hold namesakes."""

    def __init__(self, debug: DebugTypes, is_function: Callable[[str], bool]) -> None:
        self._debug = debug
        self._is_function = is_function
        self._known: dict[Type, Type] = {}
        self._declared_as: dict[str, str] = {}  # a path as it is printed, and as it is declared
        self._instances: dict[Instance, list[_Namesakes] | None] = {}
        self._calls: dict[tuple[tuple[Type, ...], Node], bool] = {}  # True once it has been read
        self._fields: dict[tuple[Type, str, int, Type], bool] = {}

    def resolve(self, subject: Type) -> Type:
        """A part that cannot be found stays as it is."""
        if isinstance(subject, FunctionType | BoundType) or is_primitive(subject) or _identity(subject):
            return subject
        if not isinstance(subject, Path | ClosureType):
            return map_components(subject, self.resolve)
        if subject not in self._known and not self._find_by_name(subject):
            self._read_uses(subject)
            self._find_by_name(subject)
        return self._known.get(subject, subject)

    def relative(self, subject: Path) -> Type:
        """The type, or else the same declaration with other arguments."""
        found = self.resolve(subject)
        return found if _identity(found) else next(iter(self._declarations(subject)), subject)

    def note_instance(self, instance: Instance) -> None:
        self._instances.setdefault(instance, None)

    def note_call(self, signature: Sequence[Type], callee: Node) -> None:
        self._calls.setdefault((tuple(signature), callee), False)

    def note_field(self, parent: Type, variant: str, index: int, field: Type) -> None:
        self._fields.setdefault((parent, variant, index, field), False)

    def learn(self, printed: Type, actual: Type) -> None:
        """The two are known to be one type."""
        if printed == actual or actual == UNKNOWN or not fits(printed, actual):
            return
        if isinstance(printed, Path | ClosureType) and not _mentions(printed, lambda part: part == UNKNOWN):
            self._known.setdefault(printed, actual)
        if isinstance(printed, Path) and isinstance(actual, Path) and self.is_in_module(printed):
            self._declared_as[printed.plain] = actual.plain
        if not is_unresolved(printed):
            for inner, described in zip(_parts(printed), _parts(actual), strict=False):
                self.learn(inner, described)

    def _find_by_name(self, subject: Type) -> bool:
        if isinstance(subject, Path) and (declarations := self._declarations(subject)):
            arguments = tuple(map(self.resolve, subject.arguments))
            if same := [each for each in declarations if _all_agree(arguments, each.arguments)]:
                self._known.setdefault(subject, same[0])
        return subject in self._known

    def _declarations(self, subject: Path) -> list[Path]:
        if not self.is_in_module(subject):
            return []
        path = self._declared_as.get(subject.plain, subject.plain)
        described = self._debug.named(path.rpartition("::")[2])
        return [each for each in described if isinstance(each, Path) and each.plain == path]

    def is_in_module(self, path: Path) -> bool:
        """As opposed to a function or an impl. There no two items of a kind share a path."""
        if path.owner or "#" in path.plain or any(each.arguments for each in path.segments[:-1]):
            return False
        crate, *names = (each.name for each in path.segments)
        parents = ("::".join(names[:length]) for length in range(1, len(names)))
        return crate != LOCAL or not any(map(self._is_function, parents))

    def _read_uses(self, wanted: Path | ClosureType) -> None:
        name = (wanted.path if isinstance(wanted, ClosureType) else wanted).name
        for printed, actual in self._uses(wanted, name):
            self.learn(printed, actual)
            if wanted in self._known:
                return

    def _uses(self, wanted: Type, name: str) -> Iterator[tuple[Type, Type]]:
        """Each is given once."""
        for signature, callee in _unread(
            self._calls, lambda call: any(_mentions(one, wanted.__eq__) for one in call[0])
        ):
            described = self._debug.signature(callee)
            yield TupleType(signature), TupleType(tuple(described[: len(signature)]))
        for instance in reversed(list(self._instances)):
            groups = self._namesakes(instance)
            while group := next((each for each in groups if _spells(each, name)), None):
                groups.remove(group)
                yield self._paired(group)
        for parent, variant, index, field in _unread(
            self._fields, lambda use: _mentions(use[3], wanted.__eq__)
        ):
            layout = self._debug.layout(self.resolve(parent))
            for member in layout.variants.get(variant, ())[index : index + 1] if layout else ():
                yield field, member.type
        if isinstance(wanted, Path) and self.is_in_module(wanted) and not self._declarations(wanted):
            for instance in reversed(list(self._instances)):
                yield from self._owners_of_methods(instance, wanted)

    def _owners_of_methods(self, instance: Instance, wanted: Path) -> Iterator[tuple[Type, Type]]:
        """Inlined code has no variables, but its methods still show where their type is declared."""
        if not instance.function or wanted.plain not in instance.body.text:
            return
        owners: dict[str, set[str]] = defaultdict(set)
        with suppress(mir.MirError):
            for callee in map(parse_path, instance.body.inlined_callees):
                owners[callee.name].add(instance.qualified(callee).parent.plain)
            for method in instance.function.inlined:
                owner = method.child("scope")
                if owner and owner.kind == "DICompositeType" and owners[method.stem] == {wanted.plain}:
                    yield map_arguments(wanted, lambda _: UNKNOWN), self._debug.type_of(owner)

    def _namesakes(self, instance: Instance) -> list[_Namesakes]:
        groups = self._instances[instance]
        if groups is None:
            variables = instance.body.variables if instance.function else []
            has_lines = all(each.line for each in variables)
            by_key: dict[tuple[str, int], _Namesakes] = defaultdict(lambda: (instance, [], []))
            for variable in variables:
                by_key[variable.name, variable.line * has_lines][1].append(variable)
            for node in instance.function.variables if instance.function else ():
                by_key[node.name, node.number("line") * has_lines][2].append(node)
            groups = self._instances[instance] = [each for each in by_key.values() if each[1] and each[2]]
        return groups

    def _paired(self, group: _Namesakes) -> tuple[Type, Type]:
        """Each described variable is one of the printed, so it has the only printed type that fits."""
        instance, variables, nodes = group
        printed = {_type_of(instance, each) for each in variables}
        pairs = []
        for actual in dict.fromkeys(self._debug.type_of(node.child("type")) for node in nodes):
            fitting = [each for each in printed if fits(each, actual)]
            pairs += [(fitting[0], actual)] if len(fitting) == 1 else []
        return TupleType(tuple(each for each, _ in pairs)), TupleType(tuple(each for _, each in pairs))


def fits(printed: Type, actual: Type) -> bool:
    """False only if the two cannot be one type."""
    if is_unresolved(printed) or actual == UNKNOWN:
        return True
    if type(printed) is not type(actual) or _identity(printed):
        return printed == actual
    if isinstance(printed, Path) and isinstance(actual, Path) and not _same_name(printed, actual):
        return False
    if isinstance(printed, ClosureType) and isinstance(actual, ClosureType):
        return _same_name(printed.path, actual.path)
    if isinstance(printed, PointerType) and isinstance(actual, PointerType):
        return (printed.raw, printed.mutable) == (actual.raw, actual.mutable) and fits(
            printed.target, actual.target
        )
    if isinstance(printed, FunctionType) and isinstance(actual, FunctionType):
        return (printed.item is None) == (actual.item is None) and all(
            map(fits, printed.signature, actual.signature)
        )
    inner, described = _parts(printed), _parts(actual)
    if isinstance(printed, Amount) or (isinstance(printed, TupleType) and len(inner) != len(described)):
        return printed == actual
    return all(map(fits, inner, described))


def _same_name(printed: Path, actual: Path) -> bool:
    """A local type is printed where it is declared, but what an impl holds is printed under its type."""
    names, declared = (
        [re.sub(r"(?<=\w)#\d+$", "", each.name) for each in path.segments] for path in (printed, actual)
    )
    if printed.owner is None and declared[0] == LOCAL and not any("{impl#" in name for name in declared):
        return names == declared
    return names[-1] == declared[-1]


def _all_agree(resolved: Sequence[Type], actual: Sequence[Type]) -> bool:
    return len(resolved) == len(actual) and all(map(_agree, resolved, actual))


def _agree(resolved: Type, actual: Type) -> bool:
    """Functions and `dyn` types have no identity, and no layout depends on which they are."""
    if isinstance(resolved, Path | ClosureType | Amount):
        return resolved == actual != UNKNOWN
    return fits(resolved, actual) and _all_agree(_parts(resolved), _parts(actual))


def _type_of(instance: Instance, variable: Variable) -> Type:
    try:
        value = parse_operand(
            variable.value if variable.value.startswith("const ") else f"copy {variable.value}"
        )
        if not isinstance(value, mir.Place):
            return instance.concrete(value.type) if isinstance(value, mir.RawConstant) else UNKNOWN
        subject = instance.concrete(instance.body.local_type(value.local))
    except mir.MirError:
        return UNKNOWN
    for step in value.projections:
        is_deref = isinstance(step, mir.Deref) and isinstance(subject, PointerType)
        inner = components(subject)[0] if is_deref else UNKNOWN
        subject = instance.concrete(step.type) if isinstance(step, mir.Field) else inner
    return subject


def _spells(group: _Namesakes, name: str) -> bool:
    instance, variables, _ = group
    texts = (each.value for each in variables)
    return any(
        name in (instance.body.local_type_text(int(text[1:])) if text[1:].isdigit() else text)
        for text in texts
    )


def _unread(uses: dict[_Use, bool], is_relevant: Callable[[_Use], bool]) -> Iterator[_Use]:
    for use in list(uses):
        if not uses[use] and is_relevant(use):
            uses[use] = True
            yield use


def _parts(subject: Type) -> tuple[Type, ...]:
    return subject.arguments if isinstance(subject, Path) else components(subject)


def _mentions(subject: Type, test: Callable[[Type], object]) -> bool:
    inner = components(subject.path if isinstance(subject, ClosureType) else subject)
    return test(subject) is True or (not _identity(subject) and any(_mentions(each, test) for each in inner))


def _identity(subject: Type) -> str:
    subject = subject.path if isinstance(subject, ClosureType) else subject
    return subject.identity if isinstance(subject, Path) else ""
