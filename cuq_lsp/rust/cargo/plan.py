"""The compiler calls that cargo made for a unit, and how to tell that they still hold."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from cuq_lsp.base.contents import are_current
from cuq_lsp.base.text import write_atomically


@dataclass(frozen=True)
class Call:
    """Each option is one word with its value. Our own flags are not included."""

    arguments: list[str]
    variables: dict[str, str]
    folder: str

    @property
    def root(self) -> Path:
        return Path(next(word for word in self.arguments if word.endswith(".rs") and word[0] != "-"))

    @property
    def libraries(self) -> list[str]:
        return [extern.partition("=")[2] for extern in self.options("--extern")]

    def option(self, name: str) -> str:
        """The last value given, as for rustc."""
        return next(reversed(self.options(name)), "")

    def options(self, name: str) -> list[str]:
        return [word.removeprefix(f"{name}=") for word in self.arguments if word.startswith(f"{name}=")]


@dataclass(frozen=True)
class Dependency:
    call: Call
    metadata: str  # the file that it produces
    files: list[str]  # its Rust sources
    editable: bool


@dataclass(frozen=True)
class Plan:
    call: Call
    dependencies: list[Dependency]  # each after those that it uses
    inputs: dict[str, str]  # the `file_digest` of each file that cargo, a build script or a dependency read
    outputs: dict[str, str]  # the `stamp` of each file that they wrote
    libraries_digest: str  # of the content of the built dependencies and macros
    variables: dict[str, str | None]  # those that build scripts and dependencies read

    def is_current(self) -> bool:
        return (
            all(os.environ.get(name) == value for name, value in self.variables.items())
            and stamps(self.outputs) == self.outputs
            and are_current(self.inputs)
        )


def stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}"


def stamps(paths: Iterable[str | Path]) -> dict[str, str]:
    return {str(path): stamp(str(path)) for path in paths}


def read_call(path: Path) -> Call | None:
    try:
        return Call(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def load_plan(path: Path) -> Plan | None:
    try:
        saved = json.loads(path.read_bytes())
        dependencies = [
            Dependency(**{**each, "call": Call(**each["call"])}) for each in saved["dependencies"]
        ]
        return Plan(**{**saved, "call": Call(**saved["call"]), "dependencies": dependencies})
    except (OSError, ValueError, TypeError, KeyError):
        return None


def save_plan(path: Path, plan: Plan) -> None:
    write_atomically(path, json.dumps(asdict(plan)).encode())
