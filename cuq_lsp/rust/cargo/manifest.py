"""Reads `Cargo.toml` files. Asking cargo would be slower, and could start a download."""

import functools
import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MANIFEST = "Cargo.toml"
_TARGET_FOLDERS = {"bin": "src/bin", "example": "examples", "test": "tests", "bench": "benches"}
_AUTO_KEYS = {"bin": "autobins", "example": "autoexamples", "test": "autotests", "bench": "autobenches"}


@dataclass(frozen=True)
class Target:
    kind: str
    name: str
    root: Path
    required_features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    folder: Path
    table: Mapping[str, Any]  # empty if the folder has no manifest

    @property
    def path(self) -> Path:
        return self.folder / MANIFEST

    @property
    def package(self) -> str:
        """Empty for a manifest that only defines a workspace."""
        return str(self.section("package").get("name", ""))

    def section(self, *keys: str) -> Mapping[str, Any]:
        table: Any = self.table
        for key in keys:
            table = table.get(key) if isinstance(table, dict) else None
        return table if isinstance(table, dict) else {}

    def workspace(self) -> "Manifest":
        if "workspace" in self.table:
            return self
        if isinstance(named := self.section("package").get("workspace"), str):
            return read_manifest((self.folder / named).resolve())
        for outer in map(read_manifest, self.folder.parents):
            if "workspace" in outer.table and not outer._excludes(self.folder):
                return outer
        return self

    def settings(self) -> dict[str, object]:
        shared = self.workspace().section("workspace", "metadata", "cuq")
        return {**shared, **self.section("package", "metadata", "cuq")}

    def dependencies(self, *, dev: bool = False) -> dict[str, Path | None]:
        """The name of each package, with its folder if it is a path dependency."""
        kinds = ("dependencies", "dev-dependencies") if dev else ("dependencies",)
        scopes = [(), *(("target", cfg) for cfg in self.section("target"))]
        entries = (
            entry for scope in scopes for kind in kinds for entry in self.section(*scope, kind).items()
        )
        return dict(self._dependency(key, entry) for key, entry in entries)

    def targets(self) -> list[Target]:
        library = self.section("lib")
        name = str(library.get("name", self.package.replace("-", "_")))
        targets = [Target("lib", name, self.folder / str(library.get("path", "src/lib.rs")))]
        for kind in _TARGET_FOLDERS:
            targets += self._targets_of(kind)
        return [target for target in targets if target.root.is_file()]

    def _dependency(self, key: str, entry: object) -> tuple[str, Path | None]:
        base, details = self.folder, entry if isinstance(entry, dict) else {}
        if details.get("workspace"):
            workspace = self.workspace()
            base, details = workspace.folder, dict(workspace.section("workspace", "dependencies", key))
        path = (base / str(details["path"])).resolve() if "path" in details else None
        return str(details.get("package", key)), path

    def _targets_of(self, kind: str) -> list[Target]:
        folder = self.folder / _TARGET_FOLDERS[kind]
        roots = {root.stem: root for root in sorted(folder.glob("*.rs"))}
        roots |= {root.parent.name: root for root in sorted(folder.glob("*/main.rs"))}
        if kind == "bin":
            roots[self.package] = self.folder / "src/main.rs"
        declared = []
        for entry in _list(self.table.get(kind)):
            if isinstance(entry, dict) and (name := str(entry.get("name", ""))):
                default = roots.get(name, self.folder / "src/main.rs")
                root = self.folder / str(entry["path"]) if "path" in entry else default
                declared.append(Target(kind, name, root, tuple(_list(entry.get("required-features")))))
        if self.section("package").get(_AUTO_KEYS[kind]) is False:
            return declared
        taken = {target.name for target in declared} | {target.root for target in declared}
        return declared + [
            Target(kind, name, root) for name, root in roots.items() if not {name, root} & taken
        ]

    def _excludes(self, folder: Path) -> bool:
        def listed(key: str) -> bool:
            entries = _list(self.section("workspace").get(key))
            return any(folder.is_relative_to(self.folder / str(entry)) for entry in entries)

        return listed("exclude") and not listed("members")


def read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest(folder, _parse((folder / MANIFEST).read_bytes()))
    except OSError:
        return Manifest(folder, {})


def package_around(path: Path) -> Manifest | None:
    manifests = map(read_manifest, (path, *path.parents))
    return next((manifest for manifest in manifests if manifest.package), None)


def packages_under(folder: Path) -> list[Manifest]:
    manifests = (read_manifest(inner) for inner, files in source_folders(folder) if MANIFEST in files)
    return [manifest for manifest in manifests if manifest.package]


def source_folders(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, leaving out hidden folders and build output."""
    for inner, folders, files in os.walk(folder):
        if "CACHEDIR.TAG" in files or ".cargo-checksum.json" in files:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "node_modules")
        yield Path(inner), sorted(files)


@functools.lru_cache(maxsize=512)
def _parse(content: bytes) -> Mapping[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError:
        return {"package": {"name": "unreadable"}}  # cargo will say what is wrong with it


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def optimises_release(workspace: Path) -> bool:
    return read_manifest(workspace).section("profile", "release").get("opt-level") != 0
