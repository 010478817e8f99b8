"""Finds an instruction, and its qualifiers, inside the strings of inline PTX."""

import re

from cuq_lsp.base.spans import Span
from cuq_lsp.repair.scene import Scene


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
    """A mnemonic put together by `concat!` is looked for piece by piece, in the calls that lead to it too."""
    places = mnemonics(scene, site) or scene.frames(site)
    return [span for place in places for span in _matches(scene, place, qualifier)]


def qualifier_span(scene: Scene, site: int, qualifier: re.Pattern[str]) -> Span:
    return [*qualifier_spans(scene, site, qualifier), *mnemonics(scene, site), scene.span(site)][0]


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
