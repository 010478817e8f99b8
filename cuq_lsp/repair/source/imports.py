"""The names that `use` declarations bring into scope."""

from collections.abc import Iterator
from dataclasses import dataclass

from cuq_lsp.repair.source.node import SyntaxNode

Path = tuple[str, ...]


@dataclass(frozen=True)
class Import:
    path: Path  # ends in "*" for a glob
    name: str  # what the code calls it
    node: SyntaxNode  # its own part of the declaration


def visible_imports(place: SyntaxNode) -> list[Import]:
    """Innermost first. A module sees those of its parent only through `use super::*`."""
    found: list[Import] = []
    outside_macro = SyntaxNode(place.syntax, place.syntax.root).covering(place.span)
    for scope in outside_macro.outwards():
        if scope.kind in ("block", "declaration_list", "source_file"):
            own = [
                each
                for item in scope.children
                if item.kind == "use_declaration" and (tree := item.field("argument"))
                for each in _flattened(tree, ())
            ]
            found += own
            is_module = scope.parent is not None and scope.parent.kind == "mod_item"
            if is_module and all(each.path != ("super", "*") for each in own):
                break
    return found


def import_of(name: SyntaxNode) -> Import | None:
    """The declaration that names this identifier, unless it comes from a glob."""
    return next((each for each in visible_imports(name) if each.name == name.text), None)


def _flattened(tree: SyntaxNode, prefix: Path) -> Iterator[Import]:
    if tree.kind == "use_list":
        for child in tree.children:
            yield from _flattened(child, prefix)
    elif tree.kind == "scoped_use_list":
        if members := tree.field("list"):
            yield from _flattened(members, prefix + _segments(tree.field("path")))
    else:
        alias = tree.field("alias")
        path = prefix + _segments(tree.field("path") if alias else tree)
        path = path[:-1] if path[-1:] == ("self",) else path
        if path:
            yield Import(path, alias.text if alias else path[-1], tree)


def _segments(path: SyntaxNode | None) -> Path:
    segments = tuple(filter(None, "".join(path.text.split()).split("::"))) if path else ()
    return ("core", *segments[1:]) if segments[:1] == ("std",) else segments
