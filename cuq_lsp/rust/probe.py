"""What `cuq-lsp doctor` says about the Rust tools."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base.budget import OutOfTime
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.rust.cargo.storage import damaged_lock_files
from cuq_lsp.rust.flags import NVPTX
from cuq_lsp.rust.sysroot import INSTALL_SOURCE, damaged_sysroots, existing_sysroot, library_source
from cuq_lsp.rust.toolchain import INSTALL_RUST, Toolchain, find_toolchain


@dataclass(frozen=True)
class Probe:
    tool: str
    found: str  # the version and place, or empty if it is missing
    install: str = ""  # the command that installs it, if it is missing
    problem: str = ""  # one that does not stop a check


def probe_rust(folder: Path) -> list[Probe]:
    """The tools that would check the files in a folder. Nothing is built."""
    try:
        toolchain = find_toolchain(folder)
    except (ToolMissing, OutOfTime) as error:
        return [Probe("rustc", "", str(error))]
    rustc = Probe(
        "rustc",
        f"{toolchain.release} with LLVM {toolchain.llvm}, {toolchain.rustc}",
        problem=toolchain.caveat or "",
    )
    return [rustc, _cargo(toolchain), _core(toolchain)]


def probe_cache(folder: Path) -> Probe:
    damaged = damaged_lock_files()
    with contextlib.suppress(ToolMissing, OutOfTime):
        damaged += damaged_sysroots(find_toolchain(folder))
    problem = "; ".join(f"{path} is damaged, and will be rebuilt when it is needed" for path in damaged)
    return Probe("cache", f"{cache_folder()} (safe to delete)", problem=problem)


def _cargo(toolchain: Toolchain) -> Probe:
    try:
        return Probe("cargo", str(toolchain.cargo))
    except ToolMissing:
        return Probe("cargo", "", INSTALL_RUST)


def _core(toolchain: Toolchain) -> Probe:
    tool = f"core for {NVPTX}"
    if sysroot := existing_sysroot(toolchain):
        return Probe(tool, str(sysroot))
    if source := library_source(toolchain):
        return Probe(tool, f"to be built on first use from {source}")
    return Probe(tool, "", INSTALL_SOURCE)
