"""The `cuq-lsp` command. Each subcommand imports what it needs, so that all start quickly."""

import argparse
import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from cuq_lsp.base.version import version
from cuq_lsp.cli.requirements import Requirement
from cuq_lsp.report.findings import CheckName, Code

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.stderr is None:  # else the next file to be opened would get the log of every child process
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        os.set_inheritable(sys.stderr.fileno(), True)
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.version:
        print(f"cuq-lsp {version()}")
        parser.exit()
    if options.stdio:
        from cuq_lsp.server.app import serve

        serve()
        return 0
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    # Looking for cycles, during imports and at exit, would be a sixth of a check from stored reports.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    from cuq_lsp.cli.terminal import BadUsage, CannotWrite, note

    try:
        status: int = import_module(f"cuq_lsp.cli.{options.command}").main(options)
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except CannotWrite as error:
        note(f"error: cannot write the output: {error}")
    except (BadUsage, OSError) as error:
        note(f"error: {error}")
    except Exception:  # Python would exit with 1, which here means a finding
        note(f"{traceback.format_exc()}error: a fault in Cuq stopped the command")
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cuq-lsp",
        description="Finds races in Rust GPU kernels under the PTX memory model, checked by Coq.",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("--stdio", action="store_true", help="run the language server")
    # VS Code's client library may add this to a server's command line.
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    check = commands.add_parser(
        "check",
        help="check files, folders, cargo packages or workspaces",
        epilog="Exits 0 if clean, 1 on an error, a warning or an unmet --require, 2 if it could not check.",
    )
    check.add_argument("paths", nargs="*", type=Path, default=[Path()], metavar="PATH", help="by default, .")
    check.add_argument("--format", choices=["text", "json", "sarif", "html", "github"], default="text")
    check.add_argument("--verbose", "-v", action="store_true", help="list every kernel, with what it assumes")
    check.add_argument(
        "--kernel", action="append", default=[], metavar="GLOB", help="only the kernels that match"
    )
    check.add_argument("--baseline", type=Path, metavar="FILE", help="fail only on what is new or got worse")
    check.add_argument("--update-baseline", action="store_true", help="record these results in the baseline")
    check.add_argument("--fix", action="store_true", help="apply the preferred fixes that change code")
    check.add_argument("--watch", action="store_true", help="check again whenever a file changes")
    check.add_argument("--jobs", "-j", type=_positive, metavar="N", help="worker processes to use")
    check.add_argument("--no-cache", action="store_true", help="neither read nor write stored results")
    check.add_argument(
        "--require",
        type=Requirement.read,
        action="append",
        default=[],
        metavar="[CHECK=]LEVEL",
        help="fail unless every kernel is proved, passed or bounded, or better; CHECK may be `all`",
    )
    check.add_argument(
        "--checks", type=_checks, action="extend", metavar="LIST", help=f"some of {','.join(CheckName)}"
    )
    check.add_argument("--time-limit", type=_positive, metavar="SECONDS", help="for each kernel")
    check.add_argument("--memory-limit", type=_positive, metavar="MB", help="for each kernel")

    export = commands.add_parser("export", help="write theorems that plain coqc re-checks")
    export.add_argument("path", type=Path, metavar="PATH")
    export.add_argument("--out", type=Path, required=True, metavar="DIR")

    litmus = commands.add_parser("litmus", help="decide PTX litmus tests with the Coq model")
    litmus.add_argument("files", nargs="+", metavar="FILE")

    explain = commands.add_parser("explain", help="show the page of a diagnostic")
    explain.add_argument("code", type=str.lower, choices=[code.value for code in Code], metavar="CODE")

    commands.add_parser("doctor", help="show what was found, what is missing and how to install it")

    setup = commands.add_parser("setup", help="install what is missing, and build the Coq theory")
    setup.add_argument("--yes", "-y", action="store_true", help="do not ask before installing")
    return parser


def _checks(text: str) -> list[CheckName]:
    try:
        return [CheckName(name) for name in text.lower().replace(",", " ").split() or [text]]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected some of {','.join(CheckName)}, not {text!r}") from None


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)
