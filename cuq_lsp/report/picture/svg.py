"""Renders a trace as SVG. It has classes and no colours: a style sheet supplies those."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from cuq_lsp.report.findings import Trace
from cuq_lsp.report.picture.labels import badge
from cuq_lsp.report.picture.layout import LINE, PADDING, Card, Columns, Layout, Stack
from cuq_lsp.report.picture.rows import rows

_HEAD = 8
_BADGE_WIDTH, _BADGE_HEIGHT = 48, 16


def draw(layout: Columns | Stack) -> str:
    """Each step has a `data-step` position."""
    trace = layout.trace
    picture = _shape(
        "svg",
        f"picture {'columns' if isinstance(layout, Columns) else 'stack'}",
        width=layout.width,
        height=layout.height,
        viewBox=f"0 0 {layout.width} {layout.height}",
        role="group",
        aria_label=f"An execution with {trace.launch}",
    )
    picture.extend(_blocks(layout) if isinstance(layout, Columns) else _rails(layout))
    picture.extend(_meetings(layout))
    picture.extend(_arrows(layout))
    picture.extend(_dots(layout) if isinstance(layout, Stack) else ())
    picture.extend(_card(trace, card) for card in layout.cards)
    return tostring(picture, encoding="unicode")


def cross_thread_reads(trace: Trace) -> list[tuple[int, int]]:
    """The reads that get an arrow. One between the racing accesses would suggest that they are ordered."""
    steps = trace.steps
    reads = (
        (step.reads_from, position) for position, step in enumerate(steps) if step.reads_from is not None
    )
    return [
        (source, target)
        for source, target in reads
        if steps[source].thread != steps[target].thread
        and not (steps[source].in_violation and steps[target].in_violation)
    ]


def _blocks(layout: Columns) -> Iterator[Element]:
    for name, left, right in layout.blocks():
        yield _shape("rect", "block", x=left, y=1, width=right - left, height=layout.height - 2, rx=10)
        yield _text(name, "block-name", left + PADDING, 20)
    for thread in layout.columns:
        x = layout.lane(thread)
        yield _text(layout.trace.threads[thread].name, "thread-name", x, layout.header - 19)
        yield _shape("line", "lane", x1=x, x2=x, y1=layout.header - 12, y2=layout.height - 2)


def _rails(layout: Stack) -> Iterator[Element]:
    """Each starts a line lower than the one before it, which leaves room for that one's title."""
    for thread, column in layout.columns.items():
        x, y = layout.lane(thread), (column + 1) * (LINE + 2) - 5
        yield _text(layout.trace.threads[thread].title, "who", x + PADDING, y)
        yield _shape("line", "lane", x1=x, x2=x, y1=y - 10, y2=layout.height - 2)
    for card in layout.cards:
        x, y = layout.point(card.position)
        yield _shape("line", "leader", x1=x, x2=card.x, y1=y, y2=y)


def _dots(layout: Stack) -> Iterator[Element]:
    for position, step in enumerate(layout.trace.steps):
        x, y = layout.point(position)
        yield _shape("circle", f"dot {step.kind}" + " culprit" * step.in_violation, cx=x, cy=y, r=4)


def _meetings(layout: Layout) -> Iterator[Element]:
    for row in rows(layout.trace):
        if len(row) > 1:
            (left, y), *_, (right, _) = sorted(map(layout.point, row))
            yield _shape("line", "meeting", x1=left, x2=right, y1=y, y2=y)


def _arrows(layout: Layout) -> Iterator[Element]:
    trace = layout.trace
    for number, (source, target) in enumerate(cross_thread_reads(trace)):
        yield _arrow(layout.route(source, target, track=1 + number % 2), "reads-from")
    if trace.missing_link and len({trace.steps[end].thread for end in trace.missing_link}) > 1:
        yield _arrow(layout.route(*trace.missing_link, track=0), "missing")


def _arrow(corners: list[tuple[int, int]], kind: str) -> Element:
    *bends, tip = (complex(*corner) for corner in corners)
    ahead = (tip - bends[-1]) / abs(tip - bends[-1])
    base = tip - _HEAD * ahead
    arrow = _shape("g", kind)
    arrow.append(_shape("polyline", "shaft", points=_points(*bends, base)))
    arrow.append(_shape("polygon", "head", points=_points(tip, base + 4j * ahead, base - 4j * ahead)))
    return arrow


def _points(*points: complex) -> str:
    return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in points)


def _card(trace: Trace, card: Card) -> Element:
    step = trace.steps[card.position]
    group = _shape("g", f"step {step.kind}" + " culprit" * step.in_violation, data_step=card.position)
    SubElement(group, "title").text = f"{step.text}\n{step.source_line.strip()}".strip()
    group.append(_shape("rect", "card", x=card.x, y=card.y, width=card.width, height=card.height, rx=6))
    for number, (kind, line) in enumerate(card.lines, 1):
        group.append(_text(line, kind, card.x + PADDING, card.y + 1 + number * LINE))
    if step.in_violation:
        x, y = card.x + card.width - _BADGE_WIDTH - 6, card.y - _BADGE_HEIGHT + 6
        group.append(_shape("rect", "badge", x=x, y=y, width=_BADGE_WIDTH, height=_BADGE_HEIGHT, rx=8))
        group.append(_text(badge(step), "badge-text", x + _BADGE_WIDTH // 2, y + 12))
    return group


def _text(content: str, kind: str, x: int, y: int) -> Element:
    element = _shape("text", kind, x=x, y=y)
    element.text = content
    return element


def _shape(tag: str, kind: str, **attributes: int | str) -> Element:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    return Element(tag, {"class": kind, **named})
