"""Which crates with kernels a path stands for. Nothing is built, and cargo is not run."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cuq_lsp.rust.cargo.manifest import (
    MANIFEST,
    Manifest,
    package_around,
    packages_under,
    read_manifest,
    source_folders,
)
from cuq_lsp.rust.model import BuildFailed, CargoTarget, Dialect, Unit
from cuq_lsp.rust.modules import crate_sources, marks_kernel, source_text
from cuq_lsp.rust.outline import outline

_DIALECTS = {"cuda-device": Dialect.OXIDE, "cuda_std": Dialect.RUST_CUDA}
_MAX_SIBLINGS = 500


def find_units(path: str | Path) -> list[Unit]:
    """For a file, the units that it is part of or a helper of; for a folder or manifest, those inside."""
    path = Path(path).resolve()
    if path.name == MANIFEST:
        path = path.parent
    return _in_folder(path) if path.is_dir() else _around_file(path)


def may_read(unit: Unit, file: str) -> bool:
    """Whether the file is one of the unit's own, or lies in a package that it depends on by path."""
    if file in _sources(unit.root):
        return True
    package = package_around(Path(file).parent)
    return bool(unit.cargo and package and package.folder in _closure(read_manifest(unit.package_folder)))


def _in_folder(folder: Path) -> list[Unit]:
    units = [unit for package in packages_under(folder) for unit in _package_units(package)]
    if around := package_around(folder):
        inside = (unit for unit in _package_units(around) if unit not in units)
        return [unit for unit in inside if _has_file_under(unit, folder)] + units
    packaged: list[Path] = []
    roots: list[Path] = []
    for inner, names in source_folders(folder):
        if MANIFEST in names and read_manifest(inner).package:
            packaged.append(inner)
        elif not any(inner.is_relative_to(package) for package in packaged):
            roots += [(inner / name).resolve() for name in names if name.endswith(".rs")]
    return _lone_units(roots) + units


def _around_file(file: Path) -> list[Unit]:
    package = package_around(file.parent)
    if package is None:
        owners = [root for root in _declaring_module(file) if str(file) in _sources(root)]
        return _lone_units(owners or [file])
    units = [unit for unit in _package_units(package) if str(file) in _sources(unit.root)]
    libraries = (target for target in package.targets() if target.kind == "lib")
    if any(str(file) in _sources(library.root) for library in libraries):
        users = (
            each for each in packages_under(package.workspace().folder) if package.folder in _closure(each)
        )
        units += [unit for user in users for unit in _package_units(user) if unit not in units]
    elif not units and _is_stray_kernel_file(file, package):
        return [Unit(file)]
    return units


def _package_units(package: Manifest) -> Iterator[Unit]:
    for target in package.targets():
        dialect = _dialect(package, dev=target.kind not in ("lib", "bin"))
        if marks_kernel(_sources(target.root), by_attribute=dialect is not Dialect.STOCK):
            cargo = CargoTarget(
                package.path, package.workspace().folder, package.package, target.kind, target.name
            )
            yield Unit(target.root.resolve(), dialect, cargo, package.settings())


def _dialect(package: Manifest, *, dev: bool) -> Dialect:
    names = {*package.dependencies(dev=dev)}
    names.update(name for folder in _closure(package) for name in read_manifest(folder).dependencies())
    return next((dialect for name, dialect in _DIALECTS.items() if name in names), Dialect.STOCK)


def _closure(package: Manifest) -> set[Path]:
    """The folders of a package and of all that it reaches through path dependencies."""
    reached, pending = set(), [package.folder]
    while pending:
        if (folder := pending.pop()) not in reached:
            reached.add(folder)
            pending += filter(None, read_manifest(folder).dependencies().values())
    return reached


def _lone_units(roots: Iterable[Path]) -> list[Unit]:
    crates = {root: _sources(root) for root in roots}
    modules = {file for sources in crates.values() for file in list(sources)[1:]}
    return [
        Unit(root)
        for root, sources in crates.items()
        if str(root) not in modules and _is_checked(root, sources)
    ]


def _is_checked(root: Path, sources: dict[str, str]) -> bool:
    """A file that is too large has no sources. It counts, so that compiling it says why."""
    if not sources:
        return root.is_file()
    text = sources[str(root)]
    return marks_kernel(sources) or ("no_std" in text and outline(str(root), text).no_std)


def _declaring_module(file: Path) -> Iterator[Path]:
    """The outermost nearby files whose `mod` declarations may lead to this one."""
    name, folder = (file.parent.name, file.parent.parent) if file.stem == "mod" else (file.stem, file.parent)
    text = "".join(list(_sources(file).values())[:1])
    if re.search(r"#!\[\s*(no_std|feature)", text):
        return
    declaration = re.compile(rf"\bmod\s+{re.escape(name)}\s*;")
    for candidate in [*sorted(folder.glob("*.rs"))[:_MAX_SIBLINGS], folder.parent / f"{folder.name}.rs"]:
        if candidate != file and declaration.search(_text(candidate)):
            outer = (
                []
                if candidate.parent == file.parent and candidate.stem != "mod"
                else _declaring_module(candidate)
            )
            yield from list(outer) or [candidate.resolve()]


def _is_stray_kernel_file(file: Path, package: Manifest) -> bool:
    """A whole device crate in one file that lies in a package's folder, outside all its targets."""
    if "ptx-kernel" not in (text := _text(file)) or not outline(str(file), text).no_std:
        return False
    return not any(str(file) in _sources(target.root) for target in package.targets())


def _has_file_under(unit: Unit, folder: Path) -> bool:
    return any(Path(file).is_relative_to(folder) for file in _sources(unit.root))


def _sources(root: Path) -> dict[str, str]:
    try:
        return crate_sources(root, {})
    except BuildFailed:
        return {}


def _text(file: Path) -> str:
    try:
        return source_text(str(file), {})
    except BuildFailed:
        return ""
