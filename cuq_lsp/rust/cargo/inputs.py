"""Works out from a finished cargo run which files and variables the build depends on."""

import graphlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cuq_lsp.base.contents import file_digests
from cuq_lsp.base.text import digest
from cuq_lsp.rust.cargo.artifacts import Artifact, beside
from cuq_lsp.rust.cargo.manifest import MANIFEST, included_configuration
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


def make_plan(call: Call, artifacts: list[Artifact], target: CargoTarget, started: int) -> Plan:
    folders = {folder for each in artifacts if each.is_local for folder in _with_parents(each.package)}
    inputs = {file for each in artifacts for file in each.inputs}
    inputs |= {str(file) for file in (*_configuration(target), *(folder / MANIFEST for folder in folders))}
    libraries = sorted(str(each.outputs[0]) for each in artifacts if each.kind == "library")
    # Cargo's `[env]` table gives way to the user's own variables, so those that it set count too.
    variables = {*call.variables, *(name for each in artifacts for name in each.variables)}
    return Plan(
        call,
        _editable_only_if_reached(call, _in_build_order(list(_dependencies(artifacts)))),
        file_digests(sorted(inputs), started),
        stamps(file for each in artifacts for file in each.outputs),
        digest(repr(file_digests(libraries))),
        {name: os.environ.get(name) for name in variables},
    )


def _dependencies(artifacts: list[Artifact]) -> Iterator[Dependency]:
    for artifact in artifacts:
        metadata = next((file for file in artifact.outputs if file.suffix == ".rmeta"), None)
        call = read_call(beside(metadata, RECORD_SUFFIX)) if metadata else None
        if call:
            files = sorted({os.path.realpath(file) for file in artifact.inputs if file.endswith(".rs")})
            is_runtime = call.option("--crate-name") in (*_RUNTIME_CRATES, *_STANDARD_CRATES)
            yield Dependency(call, str(metadata), files, editable=artifact.is_local and not is_runtime)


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


def _configuration(target: CargoTarget) -> Iterator[Path]:
    """Absent files count too: creating one changes the build."""
    package = target.manifest.parent
    yield from (target.workspace / "Cargo.lock", target.workspace / MANIFEST, package / "build.rs")
    yield from (folder / MANIFEST for folder in _with_parents(package))
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    folders = (home, *(folder / ".cargo" for folder in _with_parents(package)))
    files = [folder / name for folder in folders for name in ("config.toml", "config")]
    for file in files:
        files += [each for each in included_configuration(file) if each not in files]
    yield from files


def _with_parents(folder: Path) -> list[Path]:
    return [folder, *folder.parents]
