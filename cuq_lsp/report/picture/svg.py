"""Renders a trace as SVG. It has classes and no colours: a style sheet supplies those."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from cuq_lsp.report.findings import Trace
from cuq_lsp.report.picture.layout import CARD_HEIGHT, HEADER, PADDING, Layout, Route, badge, caption
from cuq_lsp.report.picture.rows import rows

_CORNER = 8
_HEAD = 8
_BADGE_WIDTH = 42
_LABEL_HEIGHT = 24


def draw(trace: Trace, fix_title: str = "") -> str:
    """`fix_title` names the fix that would make the missing link. Each step has a `data-step` position."""
    label = f"Fix: {fix_title}" if fix_title else "nothing orders these"
    layout = Layout(trace, label)
    picture = _shape(
        "svg",
        "picture",
        width=layout.width,
        height=layout.height,
        viewBox=f"0 0 {layout.width} {layout.height}",
        role="group",
        aria_label=f"An execution with {trace.launch}",
    )
    picture.extend(_blocks(trace, layout))
    picture.extend(_meetings(trace, layout))
    picture.extend(_reads_from(trace, layout))
    picture.extend(_missing_link(trace, layout, label))
    picture.extend(_card(trace, layout, position) for position in range(len(trace.steps)))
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


def _blocks(trace: Trace, layout: Layout) -> Iterator[Element]:
    for name, threads in layout.blocks.items():
        left, right = layout.left(threads[0]) - PADDING, layout.right(threads[-1]) + PADDING
        yield _shape("rect", "block", x=left, y=1, width=right - left, height=layout.height - 2, rx=10)
        yield _text(name, "block-name", left + PADDING, 20)
        for thread in threads:
            x = layout.middle(thread)
            yield _text(trace.threads[thread].name, "thread-name", x, HEADER - 17)
            yield _shape("line", "lane", x1=x, x2=x, y1=HEADER - 10, y2=layout.height - 2)


def _meetings(trace: Trace, layout: Layout) -> Iterator[Element]:
    for row in rows(trace):
        if len(row) > 1:
            xs = [layout.middle(trace.steps[position].thread) for position in row]
            y = layout.top(row[0]) + CARD_HEIGHT // 2
            yield _shape("line", "meeting", x1=min(xs), x2=max(xs), y1=y, y2=y)


def _reads_from(trace: Trace, layout: Layout) -> Iterator[Element]:
    for number, (source, target) in enumerate(cross_thread_reads(trace)):
        inset = 42 if number % 2 == 0 else 34  # so that consecutive arrows do not merge
        yield _arrow(layout.route(source, target, inset, shift=8), "reads-from")


def _missing_link(trace: Trace, layout: Layout, label: str) -> Iterator[Element]:
    if not trace.missing_link:
        return
    source, target = trace.missing_link
    thread = trace.steps[target].thread
    if trace.steps[source].thread == thread:
        return
    route = layout.route(source, target, inset=24, shift=-8)
    arrow = _arrow(route, "missing")
    # The label goes beside the link's first step, in the thread that it fails to reach.
    x, y = layout.middle(thread), route.start_y
    top, width = y - _LABEL_HEIGHT // 2, layout.card_width
    arrow.append(_shape("line", "leader", x1=route.gutter_x, x2=route.end_x, y1=y, y2=y))
    arrow.append(
        _shape("rect", "label", x=layout.left(thread), y=top, width=width, height=_LABEL_HEIGHT, rx=12)
    )
    arrow.append(_text(layout.fit(label), "remedy", x, y + 4))
    yield arrow


def _arrow(route: Route, kind: str) -> Element:
    across = 1 if route.end_x > route.start_x else -1
    down = 1 if route.end_y >= route.start_y else -1
    x, base = route.gutter_x, route.end_x - across * _HEAD
    line = (
        f"M{route.start_x} {route.start_y}H{x - across * _CORNER}"
        f"q{across * _CORNER} 0 {across * _CORNER} {down * _CORNER}V{route.end_y - down * _CORNER}"
        f"q0 {down * _CORNER} {across * _CORNER} {down * _CORNER}H{base}"
    )
    arrow = _shape("g", kind)
    arrow.append(_shape("path", "shaft", d=line))
    arrow.append(_shape("path", "head", d=f"M{route.end_x} {route.end_y}L{base} {route.end_y - 4}v8z"))
    return arrow


def _card(trace: Trace, layout: Layout, position: int) -> Element:
    step = trace.steps[position]
    x, y = layout.left(step.thread), layout.top(position)
    card = _shape("g", f"step {step.kind}" + " culprit" * step.in_violation, data_step=position)
    SubElement(card, "title").text = f"{step.text}\n{step.source_line.strip()}".strip()
    card.append(_shape("rect", "card", x=x, y=y, width=layout.card_width, height=CARD_HEIGHT, rx=6))
    card.append(_text(layout.fit(step.text), "action", x + PADDING, y + 18))
    card.append(_text(layout.fit(caption(step)), "caption", x + PADDING, y + 34))
    if step.in_violation:
        left = x + layout.card_width - _BADGE_WIDTH - 8
        word = badge(step)
        card.append(_shape("rect", "badge", x=left, y=y - 7, width=_BADGE_WIDTH, height=14, rx=7))
        card.append(_text(word, "badge-text", left + _BADGE_WIDTH // 2, y + 3))
    return card


def _text(content: str, kind: str, x: int, y: int) -> Element:
    element = _shape("text", kind, x=x, y=y)
    element.text = content
    return element


def _shape(tag: str, kind: str, **attributes: int | str) -> Element:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    return Element(tag, {"class": kind, **named})
