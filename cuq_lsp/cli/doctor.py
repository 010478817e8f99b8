"""`cuq-lsp doctor`: lists the external tools that were found, and how to install the others."""

import platform
import sys
from argparse import Namespace
from importlib import metadata
from pathlib import Path

from cuq_lsp.base.version import version
from cuq_lsp.cli.terminal import Terminal
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.rust.probe import Probe, probe_cache, probe_rust


def main(options: Namespace) -> int:
    probes = [
        Probe("cuq-lsp", f"{version()} on Python {platform.python_version()}, {sys.executable}"),
        Probe("z3", metadata.version("z3-solver")),
        *probe_rust(Path.cwd()),
        _coq(),
        probe_cache(Path.cwd()),
    ]
    width = max(len(probe.tool) for probe in probes)
    terminal = Terminal()
    for probe in probes:
        terminal.print(
            f"{'found  ' if probe.found else 'MISSING'}  {probe.tool:{width}}  {probe.found or probe.install}"
        )
        if probe.problem:
            terminal.print(f"WARNING  {probe.tool:{width}}  {probe.problem}")
    if all(probe.found for probe in probes):
        return 0
    terminal.print("`cuq-lsp setup` installs Coq and the source of `core`, once Rust is there.")
    return 2


def _coq() -> Probe:
    try:
        coq = find_coq()
    except CoqUnavailable as error:
        return Probe("Coq", "", str(error))
    return Probe("Coq", f"{coq.version}, {coq.compiler[0]}")
