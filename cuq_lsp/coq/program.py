"""Finds the installed Coq, which from version 9 on is called Rocq."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base import process
from cuq_lsp.base.budget import Budget, OutOfTime

OLDEST = (8, 16)
HOW_TO_INSTALL = "install it with `sudo apt install coq`, `brew install coq` or `opam install coq`"


class CoqUnavailable(Exception):
    """Coq gave no answer, so nothing is known about what it was asked."""


@dataclass(frozen=True)
class Coq:
    compiler: tuple[str, ...]
    toplevel: tuple[str, ...]
    version: str
    # Changes whenever this installation might stop reading the files that it compiled before.
    identity: str


def find_coq(program: str | None = None) -> Coq:
    """`program` names `coqc`, `coqtop` or `rocq`; by default `CUQ_COQC` does, or else the search path."""
    compiler, toplevel = _commands(program)
    version = _version(compiler)
    return Coq(compiler, toplevel, version, f"{version} {installation_of(program)}")


def installation_of(program: str | None) -> str:
    """Tells installations apart without running one."""
    compiler, _ = _commands(program)
    binary = Path(compiler[0]).resolve()
    status = binary.stat()
    return f"{binary} {status.st_size} {status.st_mtime}"


def environment() -> dict[str, str]:
    """Left alone, Coq takes 256 MB for its youngest objects; a quarter of that is as quick."""
    return {**os.environ, "OCAMLRUNPARAM": "s=8M,o=150"}


def _commands(program: str | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    named = program or os.environ.get("CUQ_COQC")
    found = shutil.which(named) if named else shutil.which("coqc") or shutil.which("rocq")
    if found is None:
        raise CoqUnavailable(f"{named or 'Coq'} was not found; {HOW_TO_INSTALL}")
    path = Path(found).absolute()
    if path.stem == "rocq":
        return (str(path), "compile"), (str(path), "repl")
    return (_beside(path, "coqc"),), (_beside(path, "coqtop"),)


def _beside(path: Path, name: str) -> str:
    found = shutil.which(name, path=path.parent) or shutil.which(name, path=path.resolve().parent)
    if found is None:
        raise CoqUnavailable(f"there is no {name} beside {path}; {HOW_TO_INSTALL}")
    return found


def _version(compiler: tuple[str, ...]) -> str:
    try:
        answer = process.run([*compiler, "--version"], Budget(30))
    except (OSError, OutOfTime, process.ToolMissing) as error:
        raise CoqUnavailable(f"{compiler[0]} does not run: {error}") from error
    match = re.search(r"version ((\d+)\.(\d+)\S*)", answer.stdout)
    if match is None:
        raise CoqUnavailable(f"{compiler[0]} does not say its version; {HOW_TO_INSTALL}")
    if (int(match[2]), int(match[3])) < OLDEST:
        raise CoqUnavailable(f"Coq {match[1]} is older than {OLDEST[0]}.{OLDEST[1]}; {HOW_TO_INSTALL}")
    return match[1]
