"""Finds the kernels that the source marks and a `cfg` keeps from the compiler."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cuq_lsp.base.spans import Span
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.modules import ModuleFile, crate_files
from cuq_lsp.rust.outline import outline
from cuq_lsp.rust.syntax import COMMENTS, parse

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
    kept = {kernel.name_span for kernel in compiled.kernels}
    absent = (
        function
        for path, file in files.items()
        for function in outline(path, file.text).functions
        if function.is_marked_kernel and not function.macro and function.name_span not in kept
    )
    return [
        DisabledKernel(each.name, each.name_span, condition)
        for each in absent
        if (condition := " and ".join(dict.fromkeys(_conditions(each.name_span, files))))
    ]


def _conditions(place: Span | None, files: Mapping[str, ModuleFile]) -> Iterator[str]:
    """From the item at this place outwards, through the declarations of the modules that hold it."""
    while place:
        yield from _conditions_in_file(place, files[place.file].text)
        place = files[place.file].declaration


def _conditions_in_file(place: Span, text: str) -> Iterator[str]:
    syntax = parse(place.file, text)
    column = len(text.split("\n")[place.end_line - 1][: place.end_column - 2].encode("utf-8", "replace"))
    point = (place.end_line - 1, column)
    node = syntax.root.descendant_for_point_range(point, (point[0], column + 1))
    while node:
        marks = [child for child in node.named_children if child.type == "inner_attribute_item"]
        before = node.prev_named_sibling
        while before and before.type in (*COMMENTS, "attribute_item"):
            marks.append(before)
            before = before.prev_named_sibling
        for mark in marks:
            if found := _CONDITION.fullmatch(syntax.text(mark)):
                yield f"`{' '.join(found[1].split())}`"
        node = node.parent
