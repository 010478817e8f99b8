"""`cuq-lsp check`: checks the given paths, prints a report and sets the exit status."""

import signal
from argparse import Namespace
from contextlib import closing

from cuq_lsp.analysis.selection import Selection
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.cli.check_command import CheckRun
from cuq_lsp.cli.checker import Checker
from cuq_lsp.cli.terminal import BadUsage


def main(options: Namespace) -> int:
    if options.update_baseline and not options.baseline:
        raise BadUsage("--update-baseline needs --baseline FILE")
    # CI and `timeout` end a run with SIGTERM, and it should print what it has then too.
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _check(options, _settings(options))
    finally:
        signal.signal(signal.SIGTERM, former)


def _check(options: Namespace, settings: Settings) -> int:
    jobs = options.jobs or (1 if options.watch else None)
    # Before a fix is written, it is checked against every crate that reads the file by now.
    with closing(Checker(settings, jobs, reuses_reports=not options.fix)) as checker:
        if options.watch:
            from cuq_lsp.cli.watch import watch

            watch(options.paths, lambda: CheckRun(options, settings.selection, checker).run())
        once = CheckRun(options, settings.selection, checker)
        once.run()
        return once.status


def _settings(options: Namespace) -> Settings:
    defaults = Settings()
    paths = (path.resolve() for path in options.paths)
    places = tuple(path.parent if path.name == "Cargo.toml" else path for path in paths)
    return Settings(
        options.time_limit or defaults.time_limit,
        options.memory_limit or defaults.memory_limit,
        use_cache=not options.no_cache,
        checks=tuple(options.checks or defaults.checks),
        checks_from_flag=bool(options.checks),
        selection=Selection(places, tuple(options.kernel)),
    )
