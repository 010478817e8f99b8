"""`cuq-lsp litmus`: decides PTX litmus tests with the memory model in Coq."""

from argparse import Namespace
from contextlib import closing

from cuq_lsp.base.budget import Budget
from cuq_lsp.cli.terminal import Terminal, note
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.program import CoqUnavailable
from cuq_lsp.litmus.decide import MODULE, decide_file
from cuq_lsp.litmus.syntax import LitmusError


def main(options: Namespace) -> int:
    terminal = Terminal()
    status = 0
    with closing(CoqChecker()) as checker:
        checker.warm_up(Budget(), [MODULE])
        for file in options.files:
            try:
                terminal.print(f"{file}: {decide_file(file, checker, Budget())}")
            except (LitmusError, CoqUnavailable) as error:
                note(f"error: {file}: {error}")
                status = 2
    return status
