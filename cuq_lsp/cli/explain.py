"""`cuq-lsp explain`."""

from argparse import Namespace

from rich.console import Console
from rich.markdown import Markdown

from cuq_lsp.report.findings import Code
from cuq_lsp.report.pages import page


def main(options: Namespace) -> int:
    text, console = page(Code(options.code)), Console()
    if console.is_terminal:
        console.print(Markdown(text))
    else:
        print(text, end="")
    return 0
