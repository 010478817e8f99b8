"""Finds the kernels that the source marks and a `cfg` keeps from the compiler."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from cuq_lsp.base.spans import Span
from cuq_lsp.rust import Compiled, KernelSource
from cuq_lsp.rust.modules import ModuleFile, crate_files
from cuq_lsp.rust.outline import Outline, outline
from cuq_lsp.rust.syntax import COMMENTS, Syntax, parse

_CONDITION = re.compile(r"#!?\[\s*(cfg\s*\(.*\)|cfg_attr\s*\(.*\bkernel\b.*\))\s*\]", re.DOTALL)


@dataclass(frozen=True)
class DisabledKernel:
    name: str
    name_span: Span
    condition: str  # every `cfg(...)` on it and on the modules around it


def disabled_kernels(compiled: Compiled) -> list[DisabledKernel]:
    if not any("cfg" in text for text in compiled.sources.values()):
        return []
    files = crate_files(compiled.unit.root, compiled.sources)
    found = []
    for name, places in _absent(compiled.kernels, [outline(path, file.text) for path, file in files.items()]):
        if conditions := dict.fromkeys(each for place in places for each in _conditions(place, files)):
            found.append(DisabledKernel(name, places[0], " and ".join(conditions)))
    return list({each.name_span: each for each in found}.values())


def _absent(kept: Sequence[KernelSource], outlines: list[Outline]) -> Iterator[tuple[str, list[Span]]]:
    """Each with the place of its name, and for a macro's call also that of the function in the macro."""
    names = {each.name_span for each in kept}
    marked = (function for each in outlines for function in each.functions if function.is_marked_kernel)
    for function in marked:
        if any(map(function.span.contains, names)):
            continue
        if not function.macro:
            yield function.name, [function.name_span]
        # A kernel that is shown at a macro's call still has its parameters in the macro.
        made = {each.item_span for each in kept if each.parameters == function.parameters}
        for call in (call for each in outlines for call in each.macro_calls if call.name == function.macro):
            if call.span not in made:
                words = [word for word in call.identifiers if "$" in function.name and word[1] not in names]
                name, span = next(iter(words), (function.name, call.span))
                yield name, [span, function.name_span]


def _conditions(place: Span | None, files: Mapping[str, ModuleFile]) -> Iterator[str]:
    """From the item at this place outwards, through the declarations of the modules that hold it."""
    while place:
        yield from _conditions_in_file(place, files[place.file].text)
        place = files[place.file].declaration


def _conditions_in_file(place: Span, text: str) -> Iterator[str]:
    syntax = parse(place.file, text)
    column = len(
        text.split("\n")[place.end_line - 1][: max(place.end_column - 2, 0)].encode("utf-8", "replace")
    )
    point = (place.end_line - 1, column)
    node = syntax.root.descendant_for_point_range(point, (point[0], column + 1))
    while node:
        if node.parent and node.parent.type.startswith("token_"):
            yield from _conditions_in_tokens(node, syntax)
        marks = [child for child in node.named_children if child.type == "inner_attribute_item"]
        before = node.prev_named_sibling
        while before and before.type in (*COMMENTS, "attribute_item"):
            marks.append(before)
            before = before.prev_named_sibling
        for mark in marks:
            if found := _CONDITION.fullmatch(syntax.text(mark)):
                yield _quoted(found[1])
        node = node.parent


def _conditions_in_tokens(node: Node, syntax: Syntax) -> Iterator[str]:
    """Inside a macro: attributes since the last item, `cfg_if!`'s branches and `cfg_select!`'s arms."""
    tokens, negation = [], ""
    before = node.prev_sibling
    while before and (text := syntax.text(before)) != ";":
        if text == "else":
            negation, before = "not ", before.prev_sibling or before
        elif text.startswith("{"):
            break
        elif found := _CONDITION.fullmatch(f"#{text}"):
            yield negation + _quoted(found[1])
        tokens.append(text)
        before = before.prev_sibling
    call = node.parent and node.parent.parent
    if call and syntax.field(call, "macro").endswith("cfg_select") and tokens[:1] == ["=>"]:
        yield _quoted(" ".join(reversed(tokens)).lstrip(", "))


def _quoted(condition: str) -> str:
    return f"`{' '.join(condition.split())}`"
