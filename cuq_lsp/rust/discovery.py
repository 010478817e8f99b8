"""Which crates with kernels a path stands for. Nothing is built."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cuq_lsp.rust.cargo.manifest import (
    MANIFEST,
    Package,
    Target,
    forget_errors,
    is_template,
    package_around,
    packages_under,
    read_package,
    source_folders,
)
from cuq_lsp.rust.model import BuildFailed, CargoTarget, Dialect, Unit
from cuq_lsp.rust.modules import (
    crate_sources,
    enables_kernel_abi,
    generic_kernels,
    is_no_std,
    marks_kernel,
    source_text,
)

_DIALECTS = {"cuda-device": Dialect.OXIDE, "cuda_std": Dialect.RUST_CUDA}
_MAX_SIBLINGS = 500


def find_units(path: str | Path) -> list[Unit]:
    """For a file, the units that it is part of or a helper of; for a folder or manifest, those inside."""
    forget_errors()
    path = Path(path).resolve()
    if path.name == MANIFEST:
        path = path.parent
    return _in_folder(path) if path.is_dir() else _around_file(path)


def may_read(unit: Unit, file: str) -> bool:
    """Whether the file is one of the unit's own, or lies in a package that it depends on by path."""
    if file in _sources(unit.root):
        return True
    own = read_package(unit.package_folder) if unit.cargo else None
    holder = package_around(Path(file).parent)
    return own is not None and holder is not None and holder in _closure(own)


def likely_inputs(unit: Unit) -> list[str]:
    """The files in which the cause may lie when a unit cannot be built, so that no compiler lists them."""
    own = read_package(unit.package_folder) if unit.cargo else None
    packages = list(_closure(own)) if own else []
    libraries = (target.root for each in packages for target in each.targets if target.kind == "lib")
    folders = {
        folder for each in packages for folder in (each.workspace, each.folder, *_dependency_folders(each))
    }
    if any(each.error for each in packages):  # any manifest of the workspace may be the broken one
        top = min(
            (
                each
                for each in (unit.package_folder, *unit.package_folder.parents)
                if (each / MANIFEST).is_file()
            ),
            default=unit.folder,
        )
        folders.update(inner for inner, names in source_folders(top) if MANIFEST in names)
    return [
        *(file for root in (unit.root, *libraries) for file in _sources(root)),
        *(str(folder / MANIFEST) for folder in folders),
    ]


def _in_folder(folder: Path) -> list[Unit]:
    packages = packages_under(folder)
    units = [unit for package in packages for unit in _package_units(package)]
    units += map(Unit, filter(_is_stray_crate, dict.fromkeys(_rust_files(folder, []))))
    if around := package_around(folder):
        inside = (unit for unit in _package_units(around) if unit not in units)
        return [unit for unit in inside if _has_file_under(unit, folder)] + units
    return _lone_units(_rust_files(folder, [package.folder for package in packages])) + units


def _around_file(file: Path) -> list[Unit]:
    package = package_around(file.parent)
    if package is None:
        owners = [root for root in _declaring_module(file) if str(file) in _sources(root)]
        return _lone_units(owners or [file])
    units = [unit for unit in _package_units(package) if str(file) in _sources(unit.root)]
    libraries = (target for target in package.targets if target.kind == "lib")
    if any(str(file) in _sources(library.root) for library in libraries):
        users = (each for each in packages_under(package.workspace) if package in _closure(each))
        units += [unit for user in users for unit in _package_units(user) if unit not in units]
    elif not units and _is_stray_crate(file):
        return [Unit(file)]
    return units


def _package_units(package: Package) -> Iterator[Unit]:
    if package.error and not is_template(package):
        yield from _unreadable_units(package)
    for target in package.targets:
        if _may_have_kernels(target, package):
            cargo = CargoTarget(
                package.manifest,
                package.workspace,
                package.name,
                target.kind,
                target.name,
                target.required_features,
            )
            yield Unit(target.root.resolve(), _dialect(target, package), cargo, package.settings)


def _may_have_kernels(target: Target, package: Package) -> bool:
    """A crate that enables the ABI counts without a mark: a macro or its build script may write them."""
    sources, text = _sources(target.root), _text(target.root)
    if enables_kernel_abi(str(target.root), text) or marks_kernel(sources, by_attribute=False):
        return True
    if sources and not marks_kernel(sources):
        return _dialect(target, package) is Dialect.OXIDE and _names_generic_kernel(sources, package)
    if not text and target.root.is_file():  # it cannot be read, and compiling it says why
        return True
    # A dependency that cannot be read may be the one that brings `#[kernel]`.
    return _dialect(target, package) is not Dialect.STOCK or any(each.error for each in _closure(package))


def _names_generic_kernel(sources: dict[str, str], package: Package) -> bool:
    libraries = (
        target.root
        for each in _closure(package)
        for target in each.targets
        if target.kind == "lib" and each.name not in _DIALECTS
    )
    names = {kernel.name for root in libraries for kernel in generic_kernels(_sources(root))}
    return any(re.search(rf"\b{re.escape(name)}\b", text) for name in names for text in sources.values())


def _unreadable_units(package: Package) -> Iterator[Unit]:
    """Any file with a kernel may be a target's. Compiling it says what is wrong with the manifest."""
    nested = [inner for inner, names in source_folders(package.folder) if MANIFEST in names][1:]
    for unit in _lone_units(_rust_files(package.folder, nested)):
        if marks_kernel(_sources(unit.root)):
            yield Unit(
                unit.root, cargo=CargoTarget(package.manifest, package.folder, "", "lib", package.folder.name)
            )


def _dialect(target: Target, package: Package) -> Dialect:
    dev = target.kind not in ("lib", "bin")
    names = {each.name for each in package.dependencies if dev and each.kind == "dev"}
    for reached in _closure(package):
        names.update(each.name for each in reached.dependencies if each.kind == "normal")
        if found := [dialect for name, dialect in _DIALECTS.items() if name in names]:
            return found[0]
    return Dialect.STOCK


def _closure(package: Package) -> Iterator[Package]:
    """A package and all that it reaches through path dependencies, nearest first."""
    folders = [package.folder]
    for reached in filter(None, map(read_package, folders)):
        yield reached
        folders += [folder for folder in _dependency_folders(reached) if folder not in folders]


def _dependency_folders(package: Package) -> list[Path]:
    return [each.folder for each in package.dependencies if each.folder and each.kind == "normal"]


def _rust_files(folder: Path, left_out: list[Path]) -> list[Path]:
    return [
        Path(os.path.realpath(inner / name))  # `resolve` fails on a loop of links
        for inner, names in source_folders(folder)
        if not any(map(inner.is_relative_to, left_out))
        for name in names
        if name.endswith(".rs")
    ]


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
    return marks_kernel(sources) or is_no_std(str(root), sources[str(root)])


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


def _is_stray_crate(file: Path) -> bool:
    """The root of a device crate that lies in a package's folder, outside all its targets."""
    if not enables_kernel_abi(str(file), text := _text(file)) or not is_no_std(str(file), text):
        return False
    package = package_around(file.parent)
    if package is None or package.error:
        return False
    roots = [target.root.resolve() for target in package.targets]
    return file not in roots and not any(str(file) in _sources(root) for root in roots)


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
