"""A witness three ways: in columns, stacked for a pane too narrow for those, and as a list."""

from collections.abc import Iterator
from html import escape

from cuq_lsp.report import picture
from cuq_lsp.report.findings import Fix, Trace

_MOST_COLUMNS = 4  # more fit no page


def figure(trace: Trace, fix: Fix | None) -> str:
    omitted = f" · not shown: {escape(trace.omitted)}" if trace.omitted else ""
    drawings = "".join(picture.draw(layout(trace, fix)) for layout in (picture.Columns, picture.Stack))
    return (
        f'<figure class="lanes-{len(trace.threads)}">{drawings}<figcaption>'
        f"<div>{''.join(_legend(trace))}</div><div><code>{escape(trace.launch)}</code>{omitted}</div>"
        f"</figcaption></figure>{_as_text(trace, fix)}"
    )


def width_rules() -> str:
    """CSS that shows the columns where they fit."""
    return "".join(
        f"@container (min-width: {picture.Columns.width_of(lanes)}px) {{ "
        f".lanes-{lanes} .columns {{ display: block; }} .lanes-{lanes} .stack {{ display: none; }} }}\n"
        for lanes in range(1, _MOST_COLUMNS + 1)
    )


def _legend(trace: Trace) -> Iterator[str]:
    if picture.cross_thread_reads(trace):
        yield '<span class="key reads-from">reads from</span> '
    if any(step.meeting is not None for step in trace.steps):
        yield '<span class="key meeting">barrier</span> '
    if trace.missing_link:
        yield '<span class="key missing">missing link</span> '


def _as_text(trace: Trace, fix: Fix | None) -> str:
    items = []
    for position, who, action, remarks in picture.listing(trace):
        step = trace.steps[position]
        fault = f' <b class="error">{picture.badge(step)}</b>' if step.in_violation else ""
        items.append(
            f'<li data-step="{position}">{escape(who)}: <code>{escape(action)}</code>{fault}'
            f'<div class="small">{escape(remarks)}</div></li>'
        )
    notes = escape(" ".join(picture.footnotes(trace, fix)))
    return f'<details class="as-text"><summary>As text</summary><ol>{"".join(items)}</ol>{notes}</details>'
