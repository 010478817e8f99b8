"""Finds printed bodies: that of a function in the IR, and those that constants run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from cuq_lsp.base.spans import Span
from cuq_lsp.ir.debug import Node
from cuq_lsp.ir.module import Function
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.program.builtin_types import is_unresolved
from cuq_lsp.lower.program.debug_types import DebugTypes
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.program.libraries import CORE, Libraries
from cuq_lsp.lower.program.resolver import Resolver
from cuq_lsp.mir.body import Body
from cuq_lsp.mir.crate import last_name
from cuq_lsp.mir.parser import parse_type
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import LOCAL, UNKNOWN, Amount, BoundType, Path, Type, components, named
from cuq_lsp.rust import Compiled

_CONST_PARAMETER = re.compile(r"\b(\w+)/#\d+")
_UNNAMED = r"(::(\{[^}]*\}|promoted\[\d+\]))+"  # what has no generic parameters of its own


class Instances:
    """A crate's MIR lists all its items, so an item that alone fits a path is the one that is meant."""

    def __init__(
        self, compiled: Compiled, libraries: Libraries, debug: DebugTypes, resolver: Resolver
    ) -> None:
        self._compiled = compiled
        self._libraries = libraries
        self._debug = debug
        self._resolver = resolver
        self._of_function: dict[Function, Instance | None] = {}
        self._uncompiled: dict[tuple[object, ...], Instance] = {}

    def of(self, function: Function) -> Instance | None:
        """None for code that rustc wrote, and where the MIR cannot be had."""
        if function not in self._of_function:
            self._of_function[function] = self._instantiate(function)
        if instance := self._of_function[function]:
            self._resolver.note_instance(instance)
        return instance

    def uncompiled(self, body: Body, crate: str, generics: Mapping[Type, Type]) -> Instance:
        key = (body, *generics.items())
        if key not in self._uncompiled:
            self._uncompiled[key] = Instance(body, generics, crate, self._libraries.dependencies_of(crate))
        return self._uncompiled[key]

    def constant(self, path: Path, user: Instance, span: Span | None) -> Instance | None:
        """Never that of a trait, since choosing an impl is rustc's work. `span` is where it is used."""
        if not path.name.startswith(("{", "promoted[")):
            is_generic = not all(isinstance(each, BoundType) for each in components(path))
            found = [] if is_generic else self.declarations(path, "const", "static")
            return self.uncompiled(found[0], path.segments[0].name, {}) if len(found) == 1 else None
        for crate, found in self._unnamed(path, user, span):
            is_own = crate == user.crate and re.fullmatch(re.escape(user.body.name) + _UNNAMED, found[0].name)
            if len({each.text for each in found}) == 1:
                return self.uncompiled(
                    found[0], crate, user.generics if is_own else self._given(found[0], path)
                )
            return None
        return None

    def const_function(self, path: Path, parameters: int, result: Type) -> Instance | None:
        """A constant has no IR, so what it calls is found only if no other item fits."""
        crate, found = path.segments[0].name, [] if path.trait else self.declarations(path, "fn")
        found = [each for each in found if each.parameter_count == parameters]
        if len(found) > 1:
            found = [each for each in found if self._may_return(each, crate, result)]
        return self.uncompiled(found[0], crate, self._given(found[0], path)) if len(found) == 1 else None

    def declarations(self, path: Path, *kinds: str) -> list[Body]:
        """The item of this very path, or else all the members of impls that have its last name."""
        crate = None if path.owner else self._libraries.crate(path.segments[0].name, last_name(path.plain))
        items = [each for each in crate.under(last_name(path.plain)) if each.kind in kinds] if crate else []
        exact = [
            each
            for each in items
            if each.name.replace("::r#", "::").removeprefix("r#") == _within_crate(path)
        ]
        in_module = len(path.segments) < 3 or not (path.parent.arguments or path.parent.name[0].isupper())
        if exact or in_module or self._libraries.may_reexport(path.segments[0].name):
            return exact
        # In `f32::<impl f32>::MAX` the impl's module is shown.
        is_impl = any(isinstance(each, BoundType) and not each.dynamic for each in path.parent.arguments[-1:])
        start = f"{_within_crate(path.parent)}::<impl at " if is_impl else ""
        return [
            each for each in items if each.name.startswith(start) and each.name.endswith(f">::{path.name}")
        ]

    def _may_return(self, function: Body, crate: str, result: Type) -> bool:
        """False only if it returns another struct, enum or union. A bare name may be a type parameter."""
        written = function.local_type(0)
        if not (isinstance(written, Path) and isinstance(result, Path)) or written.owner or result.owner:
            return True
        is_declared = len(written.segments) > 1 or self._is_type_at_root(crate, written.name)
        return not is_declared or is_unresolved(result) or written.name == result.name

    def _unnamed(self, path: Path, user: Instance, span: Span | None) -> Iterator[tuple[str, list[Body]]]:
        """By crate, the promoted or inline constants that a path may stand for."""
        name = last_name(path.plain)
        ending = path.plain[path.plain.rindex(name) :]
        paths = [each for each in (path, path.owner, path.trait) if isinstance(each, Path) and not each.owner]
        in_core = user.crate == CORE or (
            span is not None and "/library/core/" in span.file.replace("\\", "/")
        )
        for home in dict.fromkeys(
            [CORE] if in_core else [user.crate, *(each.segments[0].name for each in paths)]
        ):
            crate = self._libraries.crate(home, name) if in_core or home != CORE else None
            items = (
                [each for each in crate.under(name) if f"::{each.name}".endswith(f"::{ending}")]
                if crate
                else []
            )
            exact = [each for each in items if not path.owner and f"{home}::{each.name}" == path.plain]
            provided = f"::{path.trait.name if path.trait else ''}::{ending}"
            members = [one for one in items if "<impl at " in one.name or f"::{one.name}".endswith(provided)]
            if found := exact or [each for each in members if in_core or _overlap(each.span, span)]:
                yield home, found

    def _given(self, body: Body, path: Path) -> dict[Type, Type]:
        """A path shows a function's own arguments. Those of its impl would take matching its header."""
        declaration = self._compiled.index.function_at(body.span) if body.span else None
        if declaration is None:
            return {}
        given = next((each.arguments for each in path.segments[::-1] if each.name == declaration.name), ())
        own = given if len(given) == len(declaration.generics) else [UNKNOWN] * len(declaration.generics)
        values = dict.fromkeys(declaration.outer_generics, UNKNOWN) | dict(
            zip(declaration.generics, own, strict=True)
        )
        return _bound(body, values)

    def _instantiate(self, function: Function) -> Instance | None:
        item, name = function.item, self._debug.crate_name(function.item.crate)
        crate = None if item.crate == "std" else self._libraries.crate(name, last_name(str(item)))
        bodies = crate.numbered(item.path) if crate and not item.shim else []
        if len(bodies) != 1 or function.subprogram is None:
            return None
        generics = self._generics(bodies[0], name, function.subprogram)
        return Instance(bodies[0], generics, name, self._libraries.dependencies_of(name), function)

    def _generics(self, body: Body, crate: str, subprogram: Node) -> dict[Type, Type]:
        arguments = self._debug.arguments(subprogram)
        values: dict[str, Type] = {}
        for name, value in arguments:
            if name and self._is_type_at_root(crate, name):
                raise Unmodelled(f"the type parameter `{name}`, which MIR prints like the type of that name")
            values[name] = value if values.get(name, value) == value else UNKNOWN  # two like `impl Trait`s
        # Debug information gives the values of const parameters in order, without their names.
        shared = values.pop("", None)
        if isinstance(shared, Amount):
            values |= {name: shared for name in _CONST_PARAMETER.findall(body.text) if name not in values}
        elif shared and body.span and (declaration := self._compiled.index.function_at(body.span)):
            names = [
                each for each in (*declaration.outer_generics, *declaration.generics) if each not in values
            ]
            amounts = [value for name, value in arguments if not name]
            values |= dict(zip(names, amounts, strict=True)) if len(names) == len(amounts) else {}
        return _bound(body, values)

    def _is_type_at_root(self, crate: str, name: str) -> bool:
        if crate == LOCAL and name in self._compiled.index.root_items(
            "struct_item", "enum_item", "union_item"
        ):
            return True
        described = self._debug.named(name) if crate != CORE else []
        return any(isinstance(each, Path) and each.plain == f"{crate}::{name}" for each in described)


def _bound(body: Body, values: Mapping[str, Type]) -> dict[Type, Type]:
    """By the way in which the body prints each parameter."""
    constants = _CONST_PARAMETER.finditer(body.text) if values and "/#" in body.text else ()
    bound: dict[Type, Type] = {named(each[0]): values[each[1]] for each in constants if each[1] in values}
    for name, value in values.items():
        with suppress(MirError):
            bound[parse_type(name) if name.startswith("impl ") else named(name)] = value
    return bound


def _within_crate(path: Path) -> str:
    return path.plain.partition("::")[2]


def _overlap(left: Span | None, right: Span | None) -> bool:
    return left is not None and right is not None and (left.contains(right) or right.contains(left))
