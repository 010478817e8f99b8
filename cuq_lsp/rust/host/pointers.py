"""Follows a launcher that host code names by its path, as in `LoadedModule::kernel`, to its calls."""

from collections.abc import Iterator
from functools import cached_property

from tree_sitter import Node

from cuq_lsp.rust.host.bindings import Scopes
from cuq_lsp.rust.host.callers import Call, mentions, parameters_of
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.syntax import Syntax, descendants, operands

_MODULE = "LoadedModule"
# What these give is their first operand, or holds it, or is a part of it.
_PASSING_ON = (
    "parenthesized_expression",
    "type_cast_expression",
    "reference_expression",
    "unary_expression",
    "index_expression",
    "generic_function",
)
_VARIANT = "KernelVariant::new"  # of cuda-oxide, which keeps a launcher and never calls it


class _Escapes(Exception):
    pass


class Pointers:
    def __init__(self, index: SourceIndex, scopes: Scopes) -> None:
        self._index, self._scopes = index, scopes

    def launcher_at(self, name: Node, syntax: Syntax) -> Node | None:
        """The path that ends in this name of a kernel, if it goes through the module's type."""
        path = name.parent
        if path is None or path.type != "scoped_identifier":
            return None
        owner = _last_name(path.child_by_field_name("path"), syntax)
        return path if owner[:1].isupper() and owner in self._module_names else None

    def calls_of(self, launcher: Node, syntax: Syntax) -> list[Call]:
        """None at all if it may get to code that is not followed."""
        try:
            return list(self._calls(launcher, syntax, set()))
        except _Escapes:
            return []

    def _calls(self, value: Node, syntax: Syntax, seen: set[Node]) -> Iterator[Call]:
        if value in seen:
            return
        seen.add(value)
        if value.parent is not None and value.parent.type == "call_expression":
            yield Call(value.parent, syntax)
        else:
            for each in self._receivers(value, syntax):
                yield from self._calls(*each, seen)

    def _receivers(self, value: Node, syntax: Syntax) -> list[tuple[Node, Syntax]]:
        """The expressions that may give it next."""
        holder = value.parent
        assert holder is not None
        if holder.type in (*_PASSING_ON, "array_expression"):
            return [(holder, syntax)]
        if holder.type == "let_declaration" and holder.parent is not None:
            return _uses(holder, holder.parent, syntax)
        callee = holder.prev_named_sibling if holder.type == "arguments" else None
        if callee and syntax.text(callee).endswith(_VARIANT):
            return list(self._entries())
        found = callee and callee.type == "identifier" and self._scopes.binding_of(callee, syntax)
        if found and found.node.type == "function_item":
            parameters, passed = parameters_of(found.node), operands(holder)
            if len(parameters) == len(passed):
                return _uses(parameters[passed.index(value)], found.node, syntax)
        raise _Escapes

    def _entries(self) -> Iterator[tuple[Node, Syntax]]:
        """Where a variant may give its launcher back."""
        for syntax in map(self._index.syntax, self._index.files):
            if mentions("into_parts", syntax.root, syntax):
                raise _Escapes
            for name in mentions("entry", syntax.root, syntax):
                call = name.parent and name.parent.parent
                if name.type == "field_identifier" and call and call.type == "call_expression":
                    yield from [] if Call(call, syntax).arguments else [(call, syntax)]
                elif name.prev_sibling and name.prev_sibling.type in (".", "::"):
                    raise _Escapes

    @cached_property
    def _module_names(self) -> set[str]:
        aliases = []
        for syntax in map(self._index.syntax, self._index.files):
            for node in descendants(syntax.root):
                if node.type in ("use_as_clause", "type_item", "impl_item"):
                    old = node.child_by_field_name("path") or node.child_by_field_name("type")
                    new = syntax.field(node, "alias") or syntax.field(node, "name") or "Self"
                    aliases.append((new, _last_name(old, syntax)))
        names = {_MODULE}
        while more := {new for new, old in aliases if old in names} - names:
            names |= more
        return names


def _last_name(path: Node | None, syntax: Syntax) -> str:
    return syntax.text(path).strip("<>").rpartition("::")[2]


def _uses(declaration: Node, scope: Node, syntax: Syntax) -> list[tuple[Node, Syntax]]:
    """Of a variable or a parameter. Those of a later one with its name count too."""
    name = declaration.child_by_field_name("pattern")
    if name is None or name.type != "identifier":
        raise _Escapes
    later = (each for each in mentions(syntax.text(name), scope, syntax) if each.start_byte > name.start_byte)
    return [(each, syntax) for each in later if each.type == "identifier"]
