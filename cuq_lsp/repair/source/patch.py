"""Edits together with the imports that they need."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from cuq_lsp.base.spans import Edit, are_disjoint
from cuq_lsp.repair.source.imports import Import, import_of, visible_imports
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.report.findings import Fix

_NAMES = ("identifier", "type_identifier")


@dataclass(frozen=True)
class ImportRequest:
    """A name to import from the same place as another, or None if the other may just have lost a use."""

    beside: Import
    name: str | None


@dataclass(frozen=True)
class Patch:
    """Imports are settled last, so that two changes can share a declaration."""

    edits: tuple[Edit, ...] = ()
    imports: tuple[ImportRequest, ...] = ()

    def __add__(self, other: "Patch") -> "Patch":
        return Patch(self.edits + other.edits, self.imports + other.imports)

    def as_fix(self, title: str) -> Fix | None:
        """None if two edits disagree."""
        own = list(dict.fromkeys(self.edits))
        edits = _joined([*own, *_import_edits(self.imports, own)])
        return Fix(title, tuple(edits), preferred=True) if are_disjoint(edits) else None


def fixes(titled: Iterable[tuple[str, Patch]]) -> Iterator[Fix]:
    """Without repeats, or patches that contradict themselves."""
    seen = set()
    for title, patch in titled:
        fix = patch.as_fix(title)
        if fix and fix.edits and fix.edits not in seen:
            seen.add(fix.edits)
            yield fix


def renamed(name: SyntaxNode, sibling: str) -> Patch:
    """Turns a path, or one identifier of it, into another item of the same module."""
    name = name.field("name") or name
    is_qualified = name.raw.prev_sibling is not None and name.raw.prev_sibling.type == "::"
    imported = None if is_qualified else import_of(name)
    if imported is None:
        return Patch((name.replaced(sibling),))
    wanted = (*imported.path[:-1], sibling)
    known = next((each.name for each in visible_imports(name) if each.path == wanted), None)
    return Patch((name.replaced(known or sibling),), (ImportRequest(imported, None if known else sibling),))


def _import_edits(imports: Iterable[ImportRequest], edits: list[Edit]) -> Iterator[Edit]:
    additions: dict[Import, set[str]] = defaultdict(set)
    for request in imports:
        is_new = request.name and not any(
            request.name in names and other.node.syntax is request.beside.node.syntax
            for other, names in additions.items()
        )
        additions[request.beside].update([request.name] if request.name and is_new else [])
    for beside, names in additions.items():
        is_kept = _is_still_used(beside, edits)
        if names or not is_kept:
            yield from _rewritten(beside.node, sorted(names), is_kept)


def _is_still_used(imported: Import, edits: list[Edit]) -> bool:
    declaration = imported.node.around("use_declaration")
    if declaration is None or declaration.parent is None or not declaration.text.startswith("use"):
        return True
    return any(re.search(rf"(?<![:\w]){imported.name}\b", edit.text) for edit in edits) or any(
        use.text == imported.name
        and not use.around("use_declaration")
        and not any(edit.span.contains(use.span) for edit in edits)
        for use in declaration.parent.within(*_NAMES)
    )


def _rewritten(member: SyntaxNode, names: list[str], is_kept: bool) -> Iterator[Edit]:
    path, separator, own = member.text.rpartition("::")
    members = sorted([*names, *([own] if is_kept else [])])
    in_list = member.parent is not None and member.parent.kind == "use_list"
    if len(members) == 1 or (members and in_list and not path):
        yield member.replaced(path + separator + ", ".join(members))
    elif members:
        yield member.replaced(f"{path}::{{{', '.join(members)}}}")
    elif in_list and member.parent and len(siblings := member.parent.children) > 1:
        yield _without(member, siblings)
    elif not in_list and (declaration := member.parent) and declaration.gap != " ":
        span = declaration.span
        ends_line = declaration.syntax.source[declaration.raw.end_byte :].startswith(b"\n")
        yield Edit(
            replace(span, column=1, end_line=span.end_line + 1, end_column=1) if ends_line else span, ""
        )


def _without(member: SyntaxNode, siblings: list[SyntaxNode]) -> Edit:
    position, span = siblings.index(member), member.span
    if position + 1 < len(siblings):
        following = siblings[position + 1].span
        return Edit(replace(span, end_line=following.line, end_column=following.column), "")
    previous = siblings[position - 1].span
    return Edit(replace(span, line=previous.end_line, column=previous.end_column), "")


def _joined(edits: list[Edit]) -> list[Edit]:
    """Edits that start at one point become one, as editors disagree about their order."""
    result: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: edit.span):
        last = result[-1].span if result else None
        start = edit.span.file, edit.span.line, edit.span.column
        if (
            last
            and (last.file, last.line, last.column) == (last.file, last.end_line, last.end_column) == start
        ):
            edit = Edit(edit.span, result.pop().text + edit.text)
        result.append(edit)
    return result
