"""How each dialect, and the project's settings, want a package built."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cuq_lsp.base.text import read_source
from cuq_lsp.rust import flags
from cuq_lsp.rust.cargo.manifest import MANIFEST, forget_errors, read_package, source_folders
from cuq_lsp.rust.cargo.settings import CPU, check_settings
from cuq_lsp.rust.model import BuildFailed, CargoTarget, Dialect, Unit
from cuq_lsp.rust.sysroot import DEFAULT_CPU
from cuq_lsp.rust.toolchain import Toolchain

OXIDE_SM = 80
# Revisions of cuda_std that read a variable default to the first, those that read a cfg to the second.
_RUST_CUDA_DEFAULTS = (61, 75)
_COMPUTE_FEATURES = (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 120)
_RUST_CUDA_FLAGS = (
    "-Zcrate-attr=feature(register_tool)",
    "-Zcrate-attr=register_tool(nvvm_internal)",
    "-Zcrate-attr=no_std",
    "-Aexplicit_builtin_cfgs_in_flags",
)


@dataclass(frozen=True)
class BuildOptions:
    triple: str
    dialect_flags: tuple[str, ...]  # for every crate that is compiled for `triple`
    variables: Mapping[str, str]
    selection: tuple[str, ...]  # cargo's options for the package, the target and the features
    sm: int | None  # None where the project's own compiler flags decide
    cpu: str | None = None  # what rustc is told, for nvptx64; None likewise


def build_options(unit: Unit, target: CargoTarget, toolchain: Toolchain) -> BuildOptions:
    if not target.package:  # cargo could not read the manifest, so the rest of the unit is a guess
        forget_errors()
        package = read_package(unit.package_folder)
        raise BuildFailed((package and package.error) or f"{target.manifest} has changed: check again")
    check_settings(unit.settings, target.manifest)
    selection, sm = _selection(target, unit.settings), _stated_sm(unit.settings)
    if unit.dialect is Dialect.OXIDE:
        return BuildOptions(toolchain.host, (), {}, selection, sm or OXIDE_SM)
    if unit.dialect is Dialect.STOCK:
        return BuildOptions(flags.NVPTX, (), {}, selection, sm, f"sm_{sm}" if sm else None)
    sm = sm or _builder_sm(target)
    by_variable, by_cfg = (sm, sm) if sm else _RUST_CUDA_DEFAULTS
    features = [f'--cfg=target_feature="compute_{n}"' for n in _COMPUTE_FEATURES if n <= by_cfg]
    variables = {"CUDA_ARCH": f"{min(by_variable, 80)}0"}
    # On the host, cuda_std's functions are panics, and every kernel would look harmless.
    return BuildOptions(
        flags.NVPTX, (*_RUST_CUDA_FLAGS, *features), variables, selection, by_variable, DEFAULT_CPU
    )


def _selection(target: CargoTarget, settings: Mapping[str, Any]) -> tuple[str, ...]:
    return (
        f"--manifest-path={target.manifest}",
        "--lib" if target.kind == "lib" else f"--{target.kind}={target.name}",
        *(f"--features={name}" for name in (*settings.get("features", ()), *target.required_features)),
        *(f"--{key}" for key in ("all-features", "no-default-features") if settings.get(key)),
    )


def _stated_sm(settings: Mapping[str, object]) -> int | None:
    number = CPU.fullmatch(str(settings.get("target-cpu")))
    return int(number[1]) if number else None


def _builder_sm(target: CargoTarget) -> int | None:
    """The architecture that a host crate's build script asks of `CudaBuilder` for this package."""
    folder = target.manifest.parent
    hosts = [folder.parent, *(each for each, files in source_folders(target.workspace) if MANIFEST in files)]
    scripts = (read_source(host / "build.rs") for host in hosts if (host / "build.rs").is_file())
    for script in scripts:
        if f'{folder.name}"' in script and "CudaBuilder" in script:
            arch = re.search(r"NvvmArch::Compute(\d+)", script)
            return int(arch[1]) if arch else None
    return None
