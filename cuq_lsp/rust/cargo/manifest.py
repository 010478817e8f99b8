"""What cargo says of each package. Nothing is built, resolved or downloaded."""

import contextlib
import functools
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.base.contents import are_current, file_digests
from cuq_lsp.base.process import ToolMissing, run
from cuq_lsp.base.text import read_source
from cuq_lsp.rust.cargo.errors import cargo_failure
from cuq_lsp.rust.model import CompileError
from cuq_lsp.rust.toolchain import find_toolchain

MANIFEST = "Cargo.toml"
_TARGET_FOLDERS = ("src/bin", "examples", "tests", "benches")
_TEMPLATE_NAME = re.compile(r"^\s*name\s*=.*\{\{", re.MULTILINE)
_OUR_TABLE = re.compile(r"cuq(?:[-_]lsp)?", re.IGNORECASE)
_PROGRAM_KINDS = ("bin", "example", "test", "bench")


@dataclass(frozen=True)
class Target:
    kind: str
    name: str
    root: Path
    required_features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dependency:
    name: str
    kind: str  # "normal", "dev" or "build"
    folder: Path | None  # of a path dependency


@dataclass(frozen=True)
class Package:
    folder: Path
    workspace: Path
    name: str = ""
    targets: tuple[Target, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    settings: Mapping[str, object] = field(default_factory=dict)
    error: str = ""  # why cargo cannot read the manifest; nothing else is then known

    @property
    def manifest(self) -> Path:
        return self.folder / MANIFEST


@dataclass(frozen=True)
class _Answer:
    package: Package | None
    inputs: dict[str, str]
    members: tuple[Path, ...]  # of the workspace whose root this is


_answers: dict[Path, _Answer] = {}


def read_package(folder: Path) -> Package | None:
    """None if the folder has no manifest, or one that only defines a workspace."""
    if not os.path.isfile(folder / MANIFEST):
        return None
    answer = _answers.get(folder)
    if answer and are_current(answer.inputs):
        return answer.package
    started = time.time_ns()
    packages: dict[Path, Package | None] = {folder: None}
    try:
        packages |= {package.folder: package for package in _ask_cargo(folder)}
    except (ToolMissing, CompileError, OutOfTime) as error:
        packages[folder] = Package(folder, folder, error=str(error))
    for each, package in packages.items():
        inputs = _deciding_files(each, package.workspace if package else each)
        members = tuple(one.folder for one in packages.values() if one and one.workspace == each)
        _answers[each] = _Answer(package, file_digests(inputs, started), members)
    return packages[folder]


def forget_errors() -> None:
    """Their cause may lie in any member of a workspace, so they are kept for one search only."""
    for folder, answer in list(_answers.items()):
        if answer.package and answer.package.error:
            _answers.pop(folder, None)


def package_around(path: Path) -> Package | None:
    return next(filter(None, map(read_package, (path, *path.parents))), None)


def packages_under(folder: Path) -> list[Package]:
    """With every member of the workspaces there, even one in a hidden, linked or outer folder."""
    found = {inner: read_package(inner) for inner, files in source_folders(folder) if MANIFEST in files}
    members = [member for answer in map(_answers.get, found) if answer for member in answer.members]
    found |= {member: read_package(member) for member in members if member not in found}
    return list(filter(None, found.values()))


def source_folders(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, leaving out hidden folders and build output."""
    for inner, folders, files in os.walk(folder):
        if "CACHEDIR.TAG" in files or ".cargo-checksum.json" in files:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "node_modules")
        yield Path(inner), sorted(files)


def is_template(package: Package) -> bool:
    """One of cargo-generate's, whose placeholders cargo cannot read."""
    return bool(package.error) and (
        (package.folder / "cargo-generate.toml").is_file()
        or _TEMPLATE_NAME.search(read_source(package.manifest)) is not None
    )


def optimises_release(workspace: Path) -> bool:
    """Cargo does not report profiles."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if "opt-level" in (text := read_source(workspace / MANIFEST)):
            return bool(_parse(text)["profile"]["release"]["opt-level"] != 0)
    return True


def included_configuration(file: Path) -> list[Path]:
    """The files that one of cargo's configuration files names under `include`."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if "include" in (text := read_source(file)):
            names = (each["path"] if isinstance(each, dict) else each for each in _parse(text)["include"])
            return [Path(os.path.abspath(file.parent / name)) for name in names]
    return []


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> dict[str, Any]:
    import tomlkit  # slow to import; unlike tomllib, it reads TOML 1.1

    return tomlkit.parse(text).unwrap()


def _ask_cargo(folder: Path) -> list[Package]:
    """Every member of the folder's workspace."""
    toolchain = find_toolchain(folder)
    command: list[str | Path] = [toolchain.cargo, "metadata", "--no-deps", "--offline", "--format-version=1"]
    env = toolchain.environment() | {"RUSTC": str(toolchain.rustc)}
    finished = run([*command, "--color=never"], Budget(), cwd=folder, env=env)
    if finished.status != 0:
        raise cargo_failure(finished, folder)
    workspace = json.loads(finished.stdout)
    return [_package(each, workspace) for each in workspace["packages"]]


def _package(package: Mapping[str, Any], workspace: Mapping[str, Any]) -> Package:
    targets = (_target(each) for each in package["targets"] if each["kind"] != ["custom-build"])
    dependencies = (
        Dependency(
            each["name"], each["kind"] or "normal", Path(each["path"]).resolve() if "path" in each else None
        )
        for each in package["dependencies"]
    )
    return Package(
        Path(package["manifest_path"]).parent.resolve(),
        Path(workspace["workspace_root"]).resolve(),
        package["name"],
        tuple(targets),
        tuple(dependencies),
        _settings(workspace) | _settings(package),
    )


def _target(target: Mapping[str, Any]) -> Target:
    kind = target["kind"][0] if target["kind"][0] in _PROGRAM_KINDS else "lib"
    return Target(kind, target["name"], Path(target["src_path"]), tuple(target.get("required-features", ())))


def _settings(owner: Mapping[str, Any]) -> dict[str, object]:
    """Anything but a table named `cuq` is kept under that name, for `check_settings` to refuse."""
    settings: dict[str, object] = {}
    for name, table in owner["metadata"].items() if isinstance(owner["metadata"], dict) else ():
        if _OUR_TABLE.fullmatch(name):
            settings |= table if name == "cuq" and isinstance(table, dict) else {"cuq": table}
    return settings


def _deciding_files(folder: Path, workspace: Path) -> Iterator[Path]:
    """The manifests, and the folders in which cargo looks for targets."""
    yield from (each / MANIFEST for each in (workspace, folder, *folder.parents))
    yield folder / "src"
    for name in _TARGET_FOLDERS:
        yield from (folder / name, *(folder / name).glob("*/"))
