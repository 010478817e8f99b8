"""`cuq-lsp explain`: prints the documentation of a diagnostic code."""

from argparse import Namespace

from rich.markdown import Markdown

from cuq_lsp.checks.pages import page
from cuq_lsp.cli.terminal import Terminal
from cuq_lsp.report.findings import Code


def main(options: Namespace) -> int:
    text, terminal = page(Code(options.code)), Terminal()
    terminal.print(Markdown(text) if terminal.is_interactive else text.removesuffix("\n"))
    return 0
