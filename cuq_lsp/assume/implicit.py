"""What a clean verdict rests on though nobody stated or inferred it. Each is listed only where it is used."""

from collections.abc import Iterator
from textwrap import shorten

from cuq_lsp.assume.elements import is_written
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import excerpt
from cuq_lsp.kernel.asynchrony import queues
from cuq_lsp.kernel.expr import GRID
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Assume, Because, Load
from cuq_lsp.kernel.walk import access_of, statements
from cuq_lsp.report.findings import Assumption

IN_BOUNDS, NO_OVERFLOW = "accesses are in bounds", "indices do not overflow"
# The model gives such an access its value where it is issued, which holds only without a race.
NO_ASYNCHRONOUS_RACE = Assumption("asynchronous accesses do not race", "the check `races` is about that")
_STOPS = {Because.OVERFLOW: NO_OVERFLOW, Because.PANIC: "a panic stops its thread"}
_MOST_QUOTED = 3
_LONGEST_QUOTE = 48


def implicit_assumptions(subject: Subject) -> Iterator[Assumption]:
    lowered = subject.lowered
    if names := _kept_apart(lowered):
        yield Assumption("buffers do not overlap", ", ".join(f"`{name}`" for name in names))
    for name in _written_allocations(lowered):
        yield Assumption("pointers in an array are equal or lead to separate allocations", f"`{name}`")
    if any(map(access_of, statements(lowered.kernel.body))):
        yield Assumption(IN_BOUNDS, "each stays in the buffer that its pointer came from")
    if any(origin.ptx.startswith(("tcgen05.ld", "tcgen05.st")) for origin in lowered.origins.values()):
        yield Assumption("synchronisation orders `tcgen05` operations", "with or without a `tcgen05.fence`")
    yield from one_thread_assumptions(subject, lowered)


def one_thread_assumptions(subject: Subject, lowered: Lowered) -> Iterator[Assumption]:
    """Those that any proof about this version of the kernel makes. An `Assert` is none."""
    stmts = list(statements(lowered.kernel.body))
    if queues(lowered.kernel.body):
        yield NO_ASYNCHRONOUS_RACE
    if lowered.uses_addresses:
        yield Assumption(
            "addresses do not wrap", "a buffer starts below 2^62, and no pointer moves past 0 or 2^63"
        )
    for because, text in _STOPS.items():
        sites = [stmt.site for stmt in stmts if type(stmt) is Assume and stmt.because is because]
        if sites:
            spans = _outermost(lowered, sites)
            yield Assumption(text, _quoted(subject, spans), spans[0] if spans else None)
    if any(axis not in subject.preconditions.sizes for axis in GRID):
        yield Assumption("a launch has fewer than 2^31 threads", "the grid is not fixed")


def _kept_apart(lowered: Lowered) -> list[str]:
    """The global buffers in use, if one is written: arguments, statics and pointers found in memory."""
    kernel = lowered.kernel
    uses = [
        (access.buffer, not isinstance(stmt, Load))
        for stmt in statements(kernel.body)
        if (access := access_of(stmt)) and kernel.buffers[access.buffer].space is Space.GLOBAL
    ]
    buffers = sorted({buffer for buffer, _ in uses})
    matters = len(buffers) > 1 and any(writes for _, writes in uses)
    return [lowered.buffer_origins[buffer].name for buffer in buffers] if matters else []


def _written_allocations(lowered: Lowered) -> list[str]:
    origins = enumerate(lowered.buffer_origins)
    return [
        each.name for buffer, each in origins if each.has_allocations and is_written(lowered.kernel, buffer)
    ]


def _outermost(lowered: Lowered, sites: list[int]) -> list[Span]:
    """Where they are in the kernel's own body, leaving out any that lies within another."""
    spans = {span for site in sites if site in lowered.origins for span in lowered.origins[site].frames[-1:]}
    return sorted(
        span for span in spans if not any(other != span and other.contains(span) for other in spans)
    )


def _quoted(subject: Subject, spans: list[Span]) -> str:
    codes = dict.fromkeys(quotation(subject, span) for span in spans if span.file in subject.compiled.sources)
    quotes = ", ".join(list(codes)[:_MOST_QUOTED])
    more = f" and {len(codes) - _MOST_QUOTED} more" if len(codes) > _MOST_QUOTED else ""
    return f"in {quotes}{more}" if quotes else "in code that the kernel calls"


def quotation(subject: Subject, span: Span) -> str:
    code = excerpt(subject.compiled.sources[span.file], span)
    return f"`{shorten(code, _LONGEST_QUOTE, placeholder=' ...')}`"
