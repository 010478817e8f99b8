"""Finds an instruction, and its qualifiers, inside the strings of inline PTX."""

import re

from cuq_lsp.base.spans import Span
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import SyntaxNode


def is_inline_ptx(context: KernelContext, site: int) -> bool:
    """Whether the user wrote the instruction, as opposed to a library."""
    origin = context.lowered.origins[site]
    return not origin.orderings and re.match(r"[\w:]*asm\s*!", context.text(context.span(site))) is not None


def mnemonics(context: KernelContext, site: int) -> list[Span]:
    ptx = context.lowered.origins[site].ptx
    return matches(
        context, context.span(site), re.compile(rf"(?:(?<=\\[nt])|(?<![\w.])){re.escape(ptx)}(?![\w.])")
    )


def qualifier_spans(context: KernelContext, site: int, qualifier: re.Pattern[str]) -> list[Span]:
    """A mnemonic put together by `concat!` is looked for piece by piece, in its macro's arguments too."""
    places = mnemonics(context, site) or [context.span(site), *_invocations(context, context.span(site))]
    return [span for place in places for span in matches(context, place, qualifier)]


def qualifier_span(context: KernelContext, site: int, qualifier: re.Pattern[str]) -> Span:
    return [*qualifier_spans(context, site, qualifier), *mnemonics(context, site), context.span(site)][0]


def _invocations(context: KernelContext, place: Span) -> list[Span]:
    """Of the macro whose body holds this place, within the kernel: MIR does not say which one it was."""
    syntax = context.compiled.index.syntax(place.file)
    definition = SyntaxNode(syntax, syntax.root).covering(place).around("macro_definition")
    name = definition and definition.field("name")
    calls = SyntaxNode(syntax, syntax.root).within("macro_invocation") if name else []
    spans = [call.span for call in calls if name and call.text.startswith(f"{name.text}!")]
    return [span for span in spans if context.source.item_span.contains(span)] or spans


def matches(context: KernelContext, place: Span, pattern: re.Pattern[str]) -> list[Span]:
    found = []
    for number, line in enumerate(context.text(place).split("\n")):
        margin = 1 if number else place.column
        for match in pattern.finditer(line):
            start, end = match.span(match.lastindex or 0)
            found.append(
                Span(place.file, place.line + number, margin + start, place.line + number, margin + end)
            )
    return found
