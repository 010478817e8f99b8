"""`cuq-lsp check`: checks the given paths, prints a report and sets the exit status."""

from argparse import Namespace
from contextlib import closing

from cuq_lsp.analysis.settings import Settings
from cuq_lsp.cli.runner import Runner


def main(options: Namespace) -> int:
    defaults = Settings()
    settings = Settings(
        options.time_limit or defaults.time_limit,
        options.memory_limit or defaults.memory_limit,
        use_cache=not options.no_cache,
        checks=tuple(options.checks or defaults.checks),
        checks_from_flag=bool(options.checks),
    )
    with closing(Runner(settings, options.jobs or (1 if options.watch else None))) as runner:
        # Imports are most of a cached check, so ours run while the first worker does its own.
        from cuq_lsp.cli.check_command import CheckCommand

        command = CheckCommand(options, runner)
        if options.watch:
            from cuq_lsp.cli.watch import watch

            watch(options.paths, command.run)
        return command.status(command.run())
