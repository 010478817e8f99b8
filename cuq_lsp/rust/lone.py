"""Compiles a file that belongs to no cargo package."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import flags
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.kernels import find_kernels
from cuq_lsp.rust.model import Backend, Compiled, CompileError, Progress, Unit
from cuq_lsp.rust.modules import crate_sources
from cuq_lsp.rust.outline import outline
from cuq_lsp.rust.rustc import resolve_files, run_rustc
from cuq_lsp.rust.shadow import shadow_tree
from cuq_lsp.rust.sysroot import existing_sysroot, nvptx_sysroot
from cuq_lsp.rust.toolchain import Toolchain, find_toolchain

_SM = 80
_EDITIONS = ("2024", "2021")
_NEEDS_DEVICE = re.compile(r"nvptx|\basm!")


def compile_lone(unit: Unit, budget: Budget, overlay: Mapping[str, str], progress: Progress) -> Compiled:
    toolchain = find_toolchain(unit.folder)
    sources = crate_sources(unit.root, overlay)
    if not sources:
        raise CompileError(f"cannot read {unit.root}: no such file")
    plain = not marks_kernel(sources)
    target = _target_flags(toolchain, sources, plain, budget, progress)
    # The compiler reads a copy, so the text that we report on is the text that it saw.
    with shadow_tree(sources, _folder_to_link(unit, sources)) as shadow:
        command = [
            str(toolchain.rustc),
            str(shadow.path(unit.root)),
            "--crate-name=kernels",
            "--crate-type=lib",
        ]
        command += [*target, *flags.EVERY_CRATE, *flags.USER_CRATE, *flags.PRINT_MIR]
        errors: list[CompileError] = []
        for edition in _EDITIONS:
            try:
                printed = run_rustc(
                    [*command, f"--edition={edition}"], budget, unit.folder, toolchain.environment(), shadow
                )
            except CompileError as error:
                errors.append(error)
                continue
            mir, _ = resolve_files(printed)
            kernels = find_kernels(mir, SourceIndex(sources), plain=plain)
            return Compiled(unit, mir, Backend(llvm=toolchain.llvm, sm=_SM), kernels, sources)
    raise min(errors, key=lambda error: error.output.count("\nerror"))


def marks_kernel(sources: Mapping[str, str]) -> bool:
    candidates = (outline(path, text) for path, text in sources.items() if "kernel" in text)
    return any(function.is_marked_kernel for found in candidates for function in found.functions)


def _target_flags(
    toolchain: Toolchain, sources: Mapping[str, str], plain: bool, budget: Budget, progress: Progress
) -> list[str]:
    """Plain functions that use nothing of the device compile for the host, with no set-up."""
    if plain and not any(_NEEDS_DEVICE.search(text) for text in sources.values()):
        sysroot = existing_sysroot(toolchain)
        if sysroot is None:
            return []
    else:
        sysroot = nvptx_sysroot(toolchain, budget, progress)
    return [f"--target={flags.NVPTX}", f"-Ctarget-cpu=sm_{_SM}", f"--sysroot={sysroot}"]


def _folder_to_link(unit: Unit, sources: Mapping[str, str]) -> Path | None:
    if len(sources) == 1 and not re.search(r"\binclude\w*!", *sources.values()):
        return None
    return Path(os.path.commonpath([unit.folder, *sources]))
