"""Finds an instruction, and its qualifiers, inside the strings of inline PTX."""

import re

from cuq_lsp.base.spans import Span
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.source.piece import Piece


def is_inline_ptx(scene: Scene, site: int) -> bool:
    """Whether the user wrote the instruction, as opposed to a library."""
    origin = scene.lowered.origins[site]
    return not origin.orderings and re.match(r"[\w:]*asm\s*!", scene.text(scene.span(site))) is not None


def mnemonics(scene: Scene, site: int) -> list[Span]:
    ptx = scene.lowered.origins[site].ptx
    return _matches(
        scene, scene.span(site), re.compile(rf"(?:(?<=\\[nt])|(?<![\w.])){re.escape(ptx)}(?![\w.])")
    )


def qualifier_spans(scene: Scene, site: int, qualifier: re.Pattern[str]) -> list[Span]:
    """A mnemonic put together by `concat!` is looked for piece by piece, in its macro's arguments too."""
    places = mnemonics(scene, site) or [scene.span(site), *_invocations(scene, scene.span(site))]
    return [span for place in places for span in _matches(scene, place, qualifier)]


def qualifier_span(scene: Scene, site: int, qualifier: re.Pattern[str]) -> Span:
    return [*qualifier_spans(scene, site, qualifier), *mnemonics(scene, site), scene.span(site)][0]


def _invocations(scene: Scene, place: Span) -> list[Span]:
    """Of the macro whose body holds this place, within the kernel: MIR does not say which one it was."""
    syntax = scene.compiled.index.syntax(place.file)
    definition = Piece(syntax, syntax.root).covering(place).around("macro_definition")
    name = definition and definition.field("name")
    calls = Piece(syntax, syntax.root).within("macro_invocation") if name else []
    spans = [call.span for call in calls if name and call.text.startswith(f"{name.text}!")]
    return [span for span in spans if scene.source.item_span.contains(span)] or spans


def _matches(scene: Scene, place: Span, pattern: re.Pattern[str]) -> list[Span]:
    found = []
    for number, line in enumerate(scene.text(place).split("\n")):
        margin = 1 if number else place.column
        for match in pattern.finditer(line):
            start, end = match.span(match.lastindex or 0)
            found.append(
                Span(place.file, place.line + number, margin + start, place.line + number, margin + end)
            )
    return found
