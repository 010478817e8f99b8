"""Works out from a finished cargo run which files and variables the build depends on."""

import graphlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuq_lsp.rust.cargo.manifest import MANIFEST, source_folders
from cuq_lsp.rust.cargo.plan import Call, Dependency, Plan, read_call, stamps
from cuq_lsp.rust.cargo.wrapper import RECORD_SUFFIX
from cuq_lsp.rust.model import CargoTarget

# Their code is a dialect's definition, even where it is a path dependency.
_RUNTIME_CRATES = (
    "cuda_device",
    "cuda_intrinsics",
    "cuda_host",
    "cuda_core",
    "cuda_async",
    "cuda_bindings",
    "cuda_std",
    "cuda_min",
)
_STANDARD_CRATES = ("core", "alloc", "std", "compiler_builtins", "panic_abort")  # local under `build-std`
_RERUN = re.compile(r"^cargo::?rerun-if-(changed|env-changed)=(.*)$", re.MULTILINE)

Message = dict[str, Any]


def make_plan(call: Call, cargo_output: str, target: CargoTarget) -> Plan:
    messages = [json.loads(line) for line in cargo_output.split("\n") if line.startswith("{")]
    artifacts = [each for each in messages if each["reason"] == "compiler-artifact"]
    packages = {each["package_id"]: Path(each["manifest_path"]).parent for each in artifacts}
    files: set[Path] = set(_configuration(target))
    variables: set[str] = set()
    for artifact in artifacts:
        files.update(map(Path, artifact["filenames"]))
        if _is_local(artifact):
            files.update(_sources(artifact, target.workspace))
            files.update(folder / MANIFEST for folder in _with_parents(packages[artifact["package_id"]]))
    for script in (each for each in messages if each["reason"] == "build-script-executed"):
        rules = _RERUN.findall(_read(Path(script["out_dir"]).parent / "output"))
        variables.update(value for kind, value in rules if kind == "env-changed")
        if _is_local(script):
            watched = [value for kind, value in rules if kind == "changed"] if rules else ["."]
            files.update(file for name in watched for file in _tree(packages[script["package_id"]] / name))
    ordered = _in_build_order(list(_dependencies(artifacts, target.workspace)))
    dependencies = _editable_only_if_reached(call, ordered)
    return Plan(call, dependencies, stamps(files), {name: os.environ.get(name) for name in variables})


def _dependencies(artifacts: list[Message], workspace: Path) -> Iterator[Dependency]:
    for artifact in artifacts:
        metadata = next((name for name in artifact["filenames"] if name.endswith(".rmeta")), None)
        call = read_call(_beside(Path(metadata), RECORD_SUFFIX)) if metadata else None
        if metadata and call:
            files = [str(file) for file in _sources(artifact, workspace) if file.suffix == ".rs"]
            is_runtime = call.option("--crate-name") in (*_RUNTIME_CRATES, *_STANDARD_CRATES)
            yield Dependency(call, metadata, files, editable=_is_local(artifact) and not is_runtime)


def _editable_only_if_reached(root: Call, ordered: list[Dependency]) -> list[Dependency]:
    """The parts of a runtime crate are no more the user's than it is."""
    reached = set(root.libraries)
    for dependency in reversed(ordered):
        if dependency.editable and dependency.metadata in reached:
            reached.update(dependency.call.libraries)
    return [replace(each, editable=each.editable and each.metadata in reached) for each in ordered]


def _in_build_order(dependencies: list[Dependency]) -> list[Dependency]:
    by_file = {dependency.metadata: dependency for dependency in dependencies}
    uses = {file: dependency.call.libraries for file, dependency in sorted(by_file.items())}
    return [by_file[file] for file in graphlib.TopologicalSorter(uses).static_order() if file in by_file]


def _is_local(message: Message) -> bool:
    return "path+file:" in message["package_id"]


def _sources(artifact: Message, workspace: Path) -> list[Path]:
    """Read from the Makefile rules that rustc writes, where each input also has an empty rule."""
    output = Path(artifact["filenames"][0])
    is_script = "custom-build" in artifact["target"]["kind"]
    listings = output.parent.glob("*.d") if is_script else [_beside(output, ".d")]
    lines = [line for listing in listings for line in _read(listing).split("\n")]
    names = [line[:-1].replace("\\ ", " ") for line in lines if line.endswith(":") and line[0] != "#"]
    return [(workspace / name).resolve() for name in names]


def _beside(output: Path, suffix: str) -> Path:
    return output.with_name(output.stem.removeprefix("lib") + suffix)


def _configuration(target: CargoTarget) -> Iterator[Path]:
    """Absent files count too: creating one changes the build."""
    package = target.manifest.parent
    yield from (target.workspace / "Cargo.lock", target.workspace / MANIFEST, package / "build.rs")
    yield Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "config.toml")
    for folder in _with_parents(package):
        yield from (folder / MANIFEST, folder / ".cargo/config.toml", folder / ".cargo/config")


def _with_parents(folder: Path) -> list[Path]:
    return [folder, *folder.parents]


def _tree(path: Path) -> Iterator[Path]:
    yield path
    for folder, names in source_folders(path):
        yield from (folder, *(folder / name for name in names))


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""
