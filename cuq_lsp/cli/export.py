"""`cuq-lsp export`: writes each kernel's theorem as a Coq file that `coqc` can check."""

from argparse import Namespace
from contextlib import closing

from cuq_lsp.analysis.settings import Settings
from cuq_lsp.analysis.theorem import export_theorems
from cuq_lsp.cli.runner import Runner
from cuq_lsp.cli.targets import resolve
from cuq_lsp.cli.terminal import Terminal, note
from cuq_lsp.report.findings import Failure
from cuq_lsp.report.paths import shown
from cuq_lsp.workers import messages
from cuq_lsp.workers.pool import WorkerFault


def main(options: Namespace) -> int:
    terminal = Terminal()
    units, failures = resolve([options.path])
    scripts = []
    with closing(Runner(Settings(), jobs=1)) as runner:
        for unit in units:
            try:
                report, theorems = runner.run(messages.Theorems(unit))
            except WorkerFault as fault:
                failures.append(Failure(str(unit.root), str(fault)))
                continue
            failures += report.failures
            scripts += theorems
            for kernel in report.kernels:
                if all(theorem.kernel != kernel.name for theorem in theorems):
                    note(f"{kernel.name}: no theorem, as the verdict is {kernel.verdict}")
    for failure in failures:
        note(f"error: {shown(failure.file)}: {failure.message}")
    try:
        files = export_theorems(options.out, scripts)
    except OSError as error:
        note(f"error: cannot write to {options.out}: {error.strerror}")
        return 2
    for theorem, file in zip(scripts, files, strict=True):
        terminal.print(f"{theorem.title}: {file}")
    return 2 if failures else 0
