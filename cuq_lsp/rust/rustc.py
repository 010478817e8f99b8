"""One run of the compiler, with its errors read."""

import json
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.contents import file_digests
from cuq_lsp.base.process import run
from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import digest, read_source
from cuq_lsp.rust import flags
from cuq_lsp.rust.depinfo import both_names, parse_dep_info
from cuq_lsp.rust.model import Backend, BuildFailed, CompileError, Library
from cuq_lsp.rust.numbering import number_impls
from cuq_lsp.rust.shadow import Shadow
from cuq_lsp.rust.toolchain import Toolchain

MAX_MIR_CHARACTERS = 512 << 20
_FILE_IN_SPAN = re.compile(r" at ((?:/|[A-Za-z]:[\\/]|\\\\)[^\n:]*):\d")


@dataclass(frozen=True)
class Printed:
    text: str
    ir: str
    backend: Backend
    sources: dict[str, str]
    toolchain: Toolchain
    inputs: dict[str, str]
    dependencies_digest: str
    edition: str = ""
    crates: Mapping[str, Library] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    text: str  # what the compiler printed, naming the user's real files
    ir: str  # if it was asked for
    inputs: dict[str, str]  # the `file_digest` of each file that it read from outside the shadow tree
    digest: str  # of the command, those files, and the variables that it read


def run_rustc(
    command: Sequence[str | Path], budget: Budget, cwd: Path, env: Mapping[str, str], shadow: Shadow
) -> Run:
    listing, started = Path(shadow.prefix, "cuq-inputs.d"), time.time_ns()
    output = Path(tempfile.mkdtemp(dir=shadow.prefix))
    filled = (str(word).replace(flags.OUTPUT, str(output)) for word in command)
    finished = run([*filled, "--error-format=json", f"--emit=dep-info={listing}"], budget, cwd=cwd, env=env)
    if finished.status < 0:
        raise BuildFailed(f"rustc was killed by signal {-finished.status}")
    if finished.status != 0:
        raise first_error(shadow.restore_paths(finished.stderr), cwd)
    mir = output / flags.MIR_FILE
    if (mir.stat().st_size if mir.exists() else len(finished.stdout)) > MAX_MIR_CHARACTERS:
        raise BuildFailed(f"the crate's MIR is larger than the limit of {MAX_MIR_CHARACTERS >> 20} MB")
    read = parse_dep_info(read_source(listing))
    files = (cwd / file for file in read.files if not (cwd / file).resolve().is_relative_to(shadow.prefix))
    names = {name for file in files for name in both_names(shadow.restore_paths(str(file)))}
    inputs = file_digests(sorted(names), started)
    words = [shadow.restore_paths(str(word)) for word in command]
    variables = [(name, env.get(name)) for name in read.variables]
    printed = mir.read_bytes().decode("utf-8", "replace") if mir.exists() else finished.stdout
    text = shadow.restore_paths(number_impls(printed, output / flags.DUMP_FOLDER))
    ir = read_source(output / flags.IR_FILE) if (output / flags.IR_FILE).exists() else ""
    return Run(text, ir, inputs, digest(repr((words, inputs, variables))))


def resolve_files(mir: str) -> str:
    """The MIR with each file under its one real name."""
    files = {file: os.path.realpath(file) for file in set(_FILE_IN_SPAN.findall(mir))}
    for file, real in files.items():
        if file != real:
            mir = mir.replace(f" {file}:", f" {real}:")
    return mir


def first_error(output: str, cwd: Path) -> CompileError | BuildFailed:
    """Reads the JSON diagnostics of rustc, or those that cargo passes on."""
    errors = [each for each in map(_diagnostic, output.split("\n")) if each.get("level") == "error"]
    if not errors:
        lines = [line for line in output.split("\n") if line.strip() and not line.startswith("{")]
        return BuildFailed(f"rustc failed: {lines[0] if lines else 'it gave no reason'}")
    places = [place for place in errors[0].get("spans", ()) if place["is_primary"]]
    return CompileError(errors[0]["message"], _span(places[0], cwd) if places else None, errors)


def _diagnostic(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line) if line.startswith("{") else {}
    except ValueError:
        return {}
    return dict(record["message"] if record.get("reason") == "compiler-message" else record)


def _span(place: Mapping[str, Any], cwd: Path) -> Span:
    file = os.path.realpath(cwd / place["file_name"])
    return Span(file, place["line_start"], place["column_start"], place["line_end"], place["column_end"])
