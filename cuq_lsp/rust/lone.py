"""Compiles a file that belongs to no cargo package."""

import re
from collections.abc import Mapping, Sequence

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import flags
from cuq_lsp.rust.comments import stated_sms
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import Backend, BuildFailed, CompileError, Progress, Unit
from cuq_lsp.rust.modules import crate_files, link_digests, marks_kernel, texts
from cuq_lsp.rust.rustc import Printed, run_rustc
from cuq_lsp.rust.shadow import shadow_tree
from cuq_lsp.rust.sysroot import DEFAULT_SM, device_flags, existing_sysroot
from cuq_lsp.rust.toolchain import Toolchain, find_toolchain

_EDITIONS = ("2024", "2021")
_NEEDS_DEVICE = re.compile(r"nvptx|\basm!")


def print_lone_file(
    unit: Unit, printing: Sequence[str], budget: Budget, overlay: Mapping[str, str], progress: Progress
) -> Printed:
    toolchain = find_toolchain(unit.package_folder)
    files = crate_files(unit.root, overlay)
    sources, links = texts(files), link_digests(files)
    if not sources:
        raise BuildFailed(f"cannot read {unit.root}: no such file")
    stated = next((sm for comment in SourceIndex(sources).comments() for sm in stated_sms(comment)), None)
    target = _target_flags(toolchain, sources, stated, budget, progress)
    # A file's name need not be a valid crate name.
    naming = [] if any("#![crate_name" in text for text in sources.values()) else ["--crate-name=kernels"]
    backend = Backend(llvm=toolchain.llvm, sm=stated or DEFAULT_SM)
    errors: list[CompileError] = []
    with shadow_tree(sources, unit.folder) as shadow:
        root = str(shadow.path(next(iter(sources))))
        # A further run names the edition that the first one found.
        for edition in [each for each in _EDITIONS if f"--edition={each}" in printing] or _EDITIONS:
            command = [str(toolchain.rustc), root, *naming, "--crate-type=lib"]
            command += [*target, *dict.fromkeys([f"--edition={edition}", *printing])]
            try:
                run = run_rustc(command, budget, unit.folder, toolchain.environment(), shadow)
                inputs_digest = toolchain.identity + run.digest
                return Printed(
                    run.text, run.ir, backend, sources, toolchain, links | run.inputs, inputs_digest, edition
                )
            except CompileError as error:
                errors.append(error)
    raise min(errors, key=lambda error: len(error.records))


def _target_flags(
    toolchain: Toolchain, sources: Mapping[str, str], sm: int | None, budget: Budget, progress: Progress
) -> list[str]:
    """Plain functions that use nothing of the device need no set-up: the host target will do."""
    needs_device = marks_kernel(sources) or any(_NEEDS_DEVICE.search(text) for text in sources.values())
    if needs_device or existing_sysroot(toolchain):
        return [
            f"--target={flags.NVPTX}",
            *device_flags(toolchain, budget, progress, f"sm_{sm or DEFAULT_SM}"),
        ]
    return []
