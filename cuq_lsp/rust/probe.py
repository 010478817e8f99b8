"""What `cuq-lsp doctor` says about the Rust tools."""

from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base.budget import OutOfTime
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.rust.flags import NVPTX
from cuq_lsp.rust.sysroot import INSTALL_SOURCE, existing_sysroot, library_source
from cuq_lsp.rust.toolchain import INSTALL_RUST, Toolchain, find_toolchain


@dataclass(frozen=True)
class Probe:
    tool: str
    found: str  # the version and place, or empty if it is missing
    install: str = ""  # the command that installs it, if it is missing


def probe_rust(folder: Path) -> list[Probe]:
    """The tools that would check the files in a folder. Nothing is built."""
    try:
        toolchain = find_toolchain(folder)
    except (ToolMissing, OutOfTime):
        return [Probe("rustc", "", INSTALL_RUST)]
    rustc = Probe("rustc", f"{toolchain.release} with LLVM {toolchain.llvm}, {toolchain.rustc}")
    return [rustc, _cargo(toolchain), _core(toolchain)]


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
