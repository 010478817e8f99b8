"""What each step of a cargo build read and wrote, and whether a step that cargo skipped still holds.

Cargo goes by modification times, so it misses a source that was replaced by an older file.
"""

import contextlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cuq_lsp.base.contents import file_digests
from cuq_lsp.base.text import read_source, write_atomically
from cuq_lsp.rust.cargo.manifest import source_folders
from cuq_lsp.rust.cargo.wrapper import RECORD_SUFFIX, SCRIPT_SUFFIX
from cuq_lsp.rust.depinfo import both_names, parse_dep_info

_RERUN = re.compile(r"^cargo::?rerun-if-(changed|env-changed)=(.*)$", re.MULTILINE)

Message = dict[str, Any]


@dataclass(frozen=True)
class Artifact:
    kind: Literal["library", "script", "script output"]
    package: Path  # its folder
    is_local: bool  # a published package never changes, so it lists no inputs
    inputs: list[str]
    outputs: list[Path]  # the main one first
    variables: list[str]
    log: Path  # written whenever the step runs

    @property
    def record(self) -> Path:
        """Holds the digests of the inputs and outputs as they were when the step ran."""
        return self.log.with_suffix(".digests.json")

    def verify(self, started: int) -> bool:
        """Records a step that has run since `started`. Any other must match its record."""
        ran = self.log.stat().st_mtime_ns if self.log.exists() else 0
        outputs = file_digests(self.outputs)
        current = outputs | file_digests(self.inputs)
        if ran < started and self.record.exists():
            self.record.touch()  # marks it as in use
            return self.record.read_bytes() == _serialised(current)
        # An earlier step has no record if its build was interrupted.
        recorded = outputs | file_digests(self.inputs, min(ran, started))
        write_atomically(self.record, _serialised(recorded))
        return ran >= started or recorded == current

    def delete(self) -> None:
        """Cargo then repeats the step, and those that depend on it."""
        if self.kind == "library":
            self.outputs[0].unlink(missing_ok=True)
        else:
            shutil.rmtree(self.log.parent, ignore_errors=True)


def read_artifacts(cargo_output: str, workspace: Path, is_generated: Callable[[str], bool]) -> list[Artifact]:
    messages = [json.loads(line) for line in cargo_output.split("\n") if line.startswith("{")]
    compiled = [each for each in messages if each["reason"] == "compiler-artifact"]
    packages = {each["package_id"]: Path(each["manifest_path"]).parent for each in compiled}
    executed = (each for each in messages if each["reason"] == "build-script-executed")
    return [
        *(_compiled(each, workspace, is_generated) for each in compiled),
        *(
            _executed(each, packages[each["package_id"]])
            for each in executed
            if each["package_id"] in packages
        ),
    ]


def beside(library: Path, suffix: str) -> Path:
    stem = library.stem if library.suffix == ".dll" else library.stem.removeprefix("lib")
    return library.with_name(stem + suffix)


def _compiled(message: Message, workspace: Path, is_generated: Callable[[str], bool]) -> Artifact:
    outputs = [Path(name) for name in message["filenames"]]
    is_script = "custom-build" in message["target"]["kind"]
    log = beside(outputs[0], ".d")
    if is_script:
        log = next(outputs[0].parent.glob("*.d"), log)
    read = parse_dep_info(_read(log))
    files = (
        {name for file in read.files for name in both_names(workspace / file)} if _is_local(message) else ()
    )
    return Artifact(
        "script" if is_script else "library",
        Path(message["manifest_path"]).parent,
        _is_local(message),
        sorted(file for file in files if not is_generated(file)),
        [*outputs, log.with_suffix(SCRIPT_SUFFIX if is_script else RECORD_SUFFIX)],
        read.variables,
        log,
    )


def _executed(message: Message, package: Path) -> Artifact:
    generated = Path(message["out_dir"])
    log = generated.parent / "output"
    rules = _RERUN.findall(_read(log))
    watched = [value for kind, value in rules if kind == "changed"] if rules else ["."]
    files = (file for name in watched if _is_local(message) for file in _tree(package / name))
    return Artifact(
        "script output",
        package,
        _is_local(message),
        sorted({name for file in files for name in both_names(file)}),
        [log, *sorted(generated.glob("*.rs"))],
        [value for kind, value in rules if kind == "env-changed"],
        log,
    )


def _is_local(message: Message) -> bool:
    return "path+file:" in message["package_id"]


def _tree(path: Path) -> Iterator[Path]:
    yield path
    for folder, names in source_folders(path):
        yield from (folder, *(folder / name for name in names if not name.startswith(".")))


def _serialised(digests: dict[str, str]) -> bytes:
    return json.dumps(digests, sort_keys=True).encode()


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return read_source(path)
    return ""
