"""Finds the installed Coq, which from version 9 on is called Rocq."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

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
    """`program` names `coqc` or `rocq`; by default `CUQ_COQC` does, or else the search path."""
    named = program or os.environ.get("CUQ_COQC")
    found = shutil.which(named) if named else shutil.which("coqc") or shutil.which("rocq")
    if found is None:
        raise CoqUnavailable(f"{named or 'Coq'} was not found; {HOW_TO_INSTALL}")
    path = Path(found).absolute()
    compiler, toplevel = _commands(path)
    version = _version(compiler)
    status = path.stat()
    return Coq(compiler, toplevel, version, f"{version} {path.resolve()} {status.st_size} {status.st_mtime}")


def _commands(path: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if path.stem == "rocq":
        return (str(path), "compile"), (str(path), "repl")
    toplevel = shutil.which("coqtop", path=path.parent) or shutil.which("coqtop", path=path.resolve().parent)
    if toplevel is None:
        raise CoqUnavailable(f"there is no coqtop beside {path}; {HOW_TO_INSTALL}")
    return (str(path),), (toplevel,)


def _version(compiler: tuple[str, ...]) -> str:
    try:
        answer = subprocess.run(
            [*compiler, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CoqUnavailable(f"{compiler[0]} does not run: {error}") from error
    match = re.search(r"version ((\d+)\.(\d+)\S*)", answer.stdout.decode(errors="replace"))
    if match is None:
        raise CoqUnavailable(f"{compiler[0]} does not say its version; {HOW_TO_INSTALL}")
    if (int(match[2]), int(match[3])) < OLDEST:
        raise CoqUnavailable(f"Coq {match[1]} is older than {OLDEST[0]}.{OLDEST[1]}; {HOW_TO_INSTALL}")
    return match[1]
