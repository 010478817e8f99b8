"""Renders reports as self-contained HTML: a whole page, or one kernel for an editor's panel."""

import functools
import os
from collections.abc import Iterable
from html import escape
from importlib import resources

from cuq_lsp.report.findings import Diagnostic, KernelReport, UnitReport
from cuq_lsp.report.headlines import best_fix, check_detail, check_state, headline
from cuq_lsp.report.html.figure import figure, width_rules
from cuq_lsp.report.html.prose import prose
from cuq_lsp.report.html.table import anchor, table
from cuq_lsp.report.verdicts import worst_first

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Cuq report</title>
<style>{style}</style>
</head>
<body>
<h1>Cuq report</h1>
{body}
</body>
</html>
"""


def render(reports: Iterable[UnitReport]) -> str:
    """One page for all the reports, with the worst kernels first."""
    reports = list(reports)
    kernels = worst_first(kernel for report in reports for kernel in report.kernels)
    problems = [f"{failure.file}: {failure.message}" for report in reports for failure in report.failures]
    problems += dict.fromkeys(notice for report in reports for notice in report.notices)
    parts = [f'<p class="problem">{prose(problem)}</p>' for problem in problems]
    parts += [table(kernels)] if kernels else []
    parts += (section(kernel, anchor(position)) for position, kernel in enumerate(kernels))
    return _PAGE.format(style=style(), body="\n".join(parts))


@functools.cache
def style() -> str:
    """It follows VS Code's theme inside a panel, and the system's light or dark scheme elsewhere."""
    return resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8") + width_rules()


def section(
    kernel: KernelReport, identifier: str = "kernel", *, first: int | None = None, stale: str = ""
) -> str:
    """The findings and verdicts of one kernel. Each finding has its `data-finding` position.

    `first` is the finding to put on top. `stale` says why the report no longer holds, in its verdict's place.
    """
    place = f"{os.path.basename(kernel.span.file)}:{kernel.span.line}"
    findings = sorted(enumerate(kernel.diagnostics), key=lambda each: each[0] != first)
    parts = [
        f'<h2><code>{escape(kernel.name)}</code> <span class="verdict {"" if stale else kernel.verdict}">'
        f'{escape(stale or headline(kernel))}</span> <span class="place">{escape(place)}</span></h2>',
        '<p class="small">What follows is about the text as it was last checked.</p>' if stale else "",
        *(_finding(position, diagnostic) for position, diagnostic in findings),
        *(
            f'<p>{check.name} <span class="{check.verdict}">{check_state(check)}</span>: '
            f"{prose(check_detail(check))}</p>"
            for check in kernel.checks
            if not check.diagnostics
        ),
        f"<p>Needs of its caller: {_needs(kernel)}</p>" if kernel.needs else "",
        _assumptions(kernel),
    ]
    return f'<section id="{identifier}" class="{"stale" if stale else "current"}">{"".join(parts)}</section>'


def _finding(position: int, diagnostic: Diagnostic) -> str:
    place = f"{os.path.basename(diagnostic.span.file)}:{diagnostic.span.line}"
    confirmation = " · confirmed by Coq" if diagnostic.confirmed else ""
    witness = figure(diagnostic.trace, best_fix(diagnostic)) if diagnostic.trace else ""
    fixes = "; ".join(fix.title for fix in diagnostic.fixes)
    return (
        f'<article data-finding="{position}"><h3><span class="{diagnostic.severity}">{diagnostic.code}</span>'
        f' <span class="place">{escape(place)}{confirmation}</span></h3>'
        f"<p>{prose(diagnostic.message)}</p>{witness}"
        + (f'<p class="small">Checked fixes: {prose(fixes)}</p>' if fixes else "")
        + "</article>"
    )


def _needs(kernel: KernelReport) -> str:
    return ", ".join(f"<code>{escape(need)}</code>" for need in kernel.needs)


def _assumptions(kernel: KernelReport) -> str:
    items = "".join(
        f"<li>{prose(assumption.text)} ({prose(assumption.reason)})</li>" for assumption in kernel.assumptions
    )
    return f'<details class="small"><summary>Assumptions</summary><ul>{items}</ul></details>' if items else ""
