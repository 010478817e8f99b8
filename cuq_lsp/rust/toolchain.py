"""Finding the Rust compiler that applies in a folder."""

import functools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.contents import file_digest
from cuq_lsp.base.process import ToolMissing, run

INSTALL_RUST = "curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh"
SUPPORTED_MINORS = range(90, 96 + 1)
SUPPORTED = f"1.{SUPPORTED_MINORS[0]} to 1.{SUPPORTED_MINORS[-1]}"
OLDEST_MINOR_TRIED = 89  # it does not print the bytes of string constants, so some kernels are `unknown`
_PIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
_QUERY_SECONDS = 30


@dataclass(frozen=True)
class Toolchain:
    rustc: Path  # the compiler itself: rustup's proxy would add 10 ms to every save
    sysroot: Path
    release: str
    commit: str
    host: str
    llvm: int

    @property
    def identity(self) -> str:
        return f"{self.release}-{self.commit[:9]}-{self.host}"

    @property
    def minor(self) -> int:
        return int(self.release.split(".")[1])

    @property
    def caveat(self) -> str | None:
        """A later compiler is tried all the same: refusing it would break Cuq every six weeks."""
        if self.minor in SUPPORTED_MINORS:
            return None
        return (
            f"Cuq supports Rust {SUPPORTED}, and this is {self.release}. If kernels are not checked, "
            "set CUQ_RUSTC to a supported compiler, or look for a later Cuq"
        )

    def default_sm(self) -> int:
        """The target CPU of nvptx64 builds that name none."""
        return 70 if self.minor >= 97 else 30

    @property
    def cargo(self) -> Path:
        found = shutil.which("cargo", path=self.rustc.parent) or find_program("cargo")
        if found is None:
            raise ToolMissing(f"cargo was not found. Install Rust with `{INSTALL_RUST}`")
        return Path(found)

    def environment(self) -> dict[str, str]:
        """A stable compiler prints MIR only if it believes that it is building itself."""
        return {**os.environ, "RUSTC_BOOTSTRAP": "1"}


def find_toolchain(folder: Path) -> Toolchain:
    """The one that rustup chooses in the folder if that is installed, else the default one."""
    rustc = named_rustc()
    if rustc is None:
        raise ToolMissing(f"rustc was not found. Install Rust with `{INSTALL_RUST}`")
    choice = (os.environ.get("RUSTUP_TOOLCHAIN"), *map(file_digest, selecting_files(folder)))
    real, sysroot = _locate(rustc, folder, choice)
    if not real.exists():
        _locate.cache_clear()
        real, sysroot = _locate(rustc, folder, choice)
    status = real.stat()  # `rustup update` replaces the compiler in place
    toolchain = _describe(real, sysroot, (status.st_mtime_ns, status.st_ctime_ns))
    if toolchain.minor < OLDEST_MINOR_TRIED:
        raise ToolMissing(
            f"{real} is Rust {toolchain.release}, and Cuq supports {SUPPORTED}. "
            "Run `rustup update`, or set CUQ_RUSTC to a later compiler"
        )
    return toolchain


def named_rustc() -> str | None:
    """It may be rustup's proxy."""
    return os.environ.get("CUQ_RUSTC") or os.environ.get("RUSTC") or find_program("rustc")


def selecting_files(folder: Path) -> list[Path]:
    """Those that exist and tell rustup which toolchain to use: pins, overrides and the default."""
    settings = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup", "settings.toml")
    pins = (parent / name for parent in (folder, *folder.parents) for name in _PIN_FILES)
    return [path for path in (settings, *pins) if os.path.isfile(path)]


def find_program(name: str) -> str | None:
    """Editors started from a desktop often lack cargo's folder in their PATH."""
    cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    return shutil.which(name) or shutil.which(name, path=cargo_home / "bin")


@functools.lru_cache(maxsize=256)
def _locate(rustc: str, folder: Path, _choice: object) -> tuple[Path, Path]:
    """The compiler behind rustup's proxy, and its sysroot."""
    env = {**os.environ, "RUSTUP_AUTO_INSTALL": "0"}
    for place in filter(os.path.isdir, (folder, Path(Path.home().anchor))):
        answer = run([rustc, "--print", "sysroot"], Budget(_QUERY_SECONDS), cwd=place, env=env)
        if answer.status == 0:
            break
    else:
        raise ToolMissing(f"{rustc} does not work: {answer.stderr.strip()[-300:]}")
    sysroot = Path(answer.stdout.strip())
    real = Path(shutil.which(rustc) or rustc)
    if shutil.which("rustup", path=real.parent):
        real = Path(shutil.which("rustc", path=sysroot / "bin") or real)
    return real, sysroot


@functools.lru_cache(maxsize=32)
def _describe(rustc: Path, sysroot: Path, _version: object) -> Toolchain:
    version = run([rustc, "-vV"], Budget(_QUERY_SECONDS)).stdout
    facts = dict(line.split(": ", 1) for line in version.splitlines() if ": " in line)
    if not {"release", "host"} <= facts.keys():
        raise ToolMissing(f"{rustc} does not answer like a Rust compiler")
    llvm = int(facts.get("LLVM version", "0").split(".")[0])
    return Toolchain(rustc, sysroot, facts["release"], facts.get("commit-hash", ""), facts["host"], llvm)
