"""`core` and `alloc` for nvptx64: the toolchain's own, or metadata built into the cache once for each CPU."""

import contextlib
import os
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.contents import file_digest
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.locks import locked
from cuq_lsp.base.process import ToolMissing, run
from cuq_lsp.base.text import digest
from cuq_lsp.rust import flags
from cuq_lsp.rust.model import BuildFailed, Progress
from cuq_lsp.rust.toolchain import Toolchain

INSTALL_SOURCE = "rustup component add rust-src"
DEFAULT_SM = 80  # where no build of the user's names a CPU
DEFAULT_CPU = f"sm_{DEFAULT_SM}"
_INVENTORY = "inventory"  # written last, so that an interrupted build is noticed
_LIBRARIES = ("core", "compiler_builtins", "alloc")
_EMPTY_BUILTINS = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n"


def device_flags(
    toolchain: Toolchain, budget: Budget, progress: Progress, cpu: str = DEFAULT_CPU
) -> list[str]:
    """They go together: recent compilers refuse a crate whose CPU is not that of `core`."""
    return [f"-Ctarget-cpu={cpu}", f"--sysroot={nvptx_sysroot(toolchain, budget, progress, cpu)}"]


def nvptx_sysroot(toolchain: Toolchain, budget: Budget, progress: Progress, cpu: str = DEFAULT_CPU) -> Path:
    """The folder to pass as `--sysroot`. The first call may take some seconds to build it."""
    if ready := existing_sysroot(toolchain, cpu):
        return ready
    source = library_source(toolchain)
    if source is None:
        raise ToolMissing(f"Rust {toolchain.release} has no `core` for {flags.NVPTX}. Run `{INSTALL_SOURCE}`")
    _require_known(toolchain, cpu, budget)
    sysroot = _cached_sysroot(toolchain, cpu)
    progress(f"Building core for {flags.NVPTX}, {cpu} (once)")
    with budget.off_the_clock() as set_up, locked(sysroot, set_up):
        if existing_sysroot(toolchain, cpu) is None:
            _build(toolchain, cpu, source, sysroot, set_up)
    return sysroot


def existing_sysroot(toolchain: Toolchain, cpu: str = DEFAULT_CPU) -> Path | None:
    """Ours is preferred: its MIR is the same on every machine, and it is what the tests cover."""
    sysroot = _cached_sysroot(toolchain, cpu)
    with contextlib.suppress(OSError):
        if (sysroot / _INVENTORY).read_bytes().startswith(_sizes(sysroot)):
            return sysroot
    if library_source(toolchain) is None and any(_library_folder(toolchain.sysroot).glob("libcore-*")):
        return toolchain.sysroot
    return None


def damaged_sysroots(toolchain: Toolchain) -> list[Path]:
    """Those that no longer hold what was built. It reads them in full."""
    inventories = cache_folder("sysroot").glob(f"{toolchain.identity}-*/{_INVENTORY}")
    return [each.parent for each in inventories if not _is_intact(each.parent)]


def discard_sysroot(sysroot: Path) -> None:
    (sysroot / _INVENTORY).unlink(missing_ok=True)


def library_source(toolchain: Toolchain) -> Path | None:
    candidates = [toolchain.sysroot / "lib/rustlib/src/rust/library"]
    if named := os.environ.get("RUST_SRC_PATH"):
        candidates += [Path(named), Path(named, "library")]
    return next((folder for folder in candidates if (folder / "core/src/lib.rs").is_file()), None)


def _require_known(toolchain: Toolchain, cpu: str, budget: Budget) -> None:
    """rustc would only warn, and build for the oldest."""
    command: list[str | Path] = [toolchain.rustc, "--print=target-cpus", f"--target={flags.NVPTX}"]
    if cpu not in run(command, budget, env=toolchain.environment()).stdout.split():
        raise BuildFailed(f"Rust {toolchain.release} does not know the target CPU `{cpu}`")


def _cached_sysroot(toolchain: Toolchain, cpu: str) -> Path:
    return cache_folder("sysroot", f"{toolchain.identity}-{digest(repr((flags.EVERY_CRATE, cpu)))[:8]}")


def _library_folder(sysroot: Path) -> Path:
    return sysroot / "lib/rustlib" / flags.NVPTX / "lib"


def _libraries(sysroot: Path) -> list[Path]:
    return [_library_folder(sysroot) / f"lib{name}.rmeta" for name in _LIBRARIES]


def _sizes(sysroot: Path) -> bytes:
    return f"{[file.stat().st_size for file in _libraries(sysroot)]}\n".encode()


def _inventory(sysroot: Path) -> bytes:
    """The sizes are compared on each use, and the digests once the compiler has failed."""
    return _sizes(sysroot) + " ".join(map(file_digest, _libraries(sysroot))).encode()


def _is_intact(sysroot: Path) -> bool:
    try:
        return (sysroot / _INVENTORY).read_bytes() == _inventory(sysroot)
    except OSError:
        return False


def _build(toolchain: Toolchain, cpu: str, source: Path, sysroot: Path, budget: Budget) -> None:
    discard_sysroot(sysroot)
    folder = _library_folder(sysroot)
    folder.mkdir(parents=True, exist_ok=True)
    builtins = sysroot / "compiler_builtins.rs"
    builtins.write_text(_EMPTY_BUILTINS)
    for name in _LIBRARIES:
        root = builtins if name == "compiler_builtins" else source / name / "src/lib.rs"
        command: list[str | Path] = [toolchain.rustc, root, f"--crate-name={name}", "--crate-type=lib"]
        command += [f"--edition={edition_of(source)}", f"--target={flags.NVPTX}", "--sysroot", sysroot]
        command += [
            f"-Ctarget-cpu={cpu}",
            "--emit=metadata",
            "--out-dir",
            folder,
            "-Zforce-unstable-if-unmarked",
            *flags.EVERY_CRATE,
            *flags.AS_IF_LINKED,
        ]
        built = run(command, budget, env=toolchain.environment())
        if built.status != 0:
            raise ToolMissing(f"cannot build `{name}` from {source}: {built.stderr.strip()[:300]}")
        (folder / f"lib{name}.rlib").unlink(missing_ok=True)
    (sysroot / _INVENTORY).write_bytes(_inventory(sysroot))


def edition_of(source: Path) -> str:
    return "2021" if 'edition = "2021"' in (source / "core/Cargo.toml").read_text("utf-8") else "2024"
