"""`cuq-lsp setup`: installs what is missing once the user agrees, and builds what a first check waits for."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.cli.installation import Installation, missing_tools
from cuq_lsp.cli.terminal import Terminal, note
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.coq.sources import Sources
from cuq_lsp.coq.workspace import Workspace
from cuq_lsp.rust.core_mir import core_archive
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import Toolchain, find_toolchain


def main(options: Namespace) -> int:
    terminal = Terminal()
    try:
        toolchain = find_toolchain(Path.cwd())
        if missing := missing_tools(toolchain):
            terminal.print(*(line for each in missing for line in each.plan()))
            if not (options.yes or _is_agreed(terminal)):
                note("Nothing was installed. To agree in advance, run `cuq-lsp setup --yes`.")
                return 2
        for each in missing:
            _install(each, terminal)
        _build(toolchain, terminal)
    except (ToolMissing, CoqUnavailable, OutOfTime) as error:
        note(f"error: {error}")
        return 2
    terminal.print("Cuq is ready.")
    return 0


def _is_agreed(terminal: Terminal) -> bool:
    terminal.print("Go ahead? [y/N]")
    with suppress(EOFError, RuntimeError):  # standard input is empty or closed
        return input().strip().lower() in ("y", "yes")
    return False


def _install(installation: Installation, terminal: Terminal) -> None:
    terminal.print(f"Installing {installation.tool}")
    installation.run()


def _build(toolchain: Toolchain, terminal: Terminal) -> None:
    with Budget().off_the_clock() as budget:
        nvptx_sysroot(toolchain, budget, terminal.print)
        core_archive(toolchain, budget)
        workspace = Workspace(find_coq(), Sources(), terminal.print)
        workspace.install(workspace.sources.names, budget)
