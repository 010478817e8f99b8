"""The table at the top of the HTML report: every kernel and check, with its assumptions and needs."""

from collections.abc import Iterable, Sequence
from html import escape

from cuq_lsp.report.findings import CheckName, KernelReport
from cuq_lsp.report.headlines import check_detail
from cuq_lsp.report.html.prose import prose
from cuq_lsp.report.paths import shown


def table(kernels: Sequence[KernelReport]) -> str:
    """Each row links to the element whose id is `anchor` of its position."""
    checks = list(dict.fromkeys(check.name for kernel in kernels for check in kernel.checks))
    headings = "".join(f'<th scope="col">{each}</th>' for each in ("kernel", *checks, "assumes", "needs"))
    rows = "\n".join(_row(position, kernel, checks) for position, kernel in enumerate(kernels))
    return (
        f'<div class="overview"><table><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table></div>'
    )


def anchor(position: int) -> str:
    return f"kernel-{position}"


def _row(position: int, kernel: KernelReport, checks: list[CheckName]) -> str:
    place = f"{shown(kernel.span.file)}:{kernel.span.line} · {kernel.seconds:.1f} s"
    name = f'<a href="#{anchor(position)}"><code>{escape(kernel.name)}</code></a>'
    cells = [
        f'<th scope="row">{name}<div class="place">{escape(place)}</div></th>',
        *(_verdict(kernel, check) for check in checks),
        _list(prose(assumption.text) for assumption in kernel.assumptions),
        _list(f"<code>{escape(need)}</code>" for need in kernel.needs),
    ]
    return f"<tr>{''.join(cells)}</tr>"


def _verdict(kernel: KernelReport, name: CheckName) -> str:
    for check in kernel.checks:
        if check.name is name:
            return f'<td class="{check.verdict}" title="{escape(check_detail(check))}">{check.verdict}</td>'
    return '<td class="small">off</td>'


def _list(items: Iterable[str]) -> str:
    return f'<td class="small">{"".join(f"<div>{item}</div>" for item in items)}</td>'
