"""Finding the Rust compiler that applies in a folder."""

import functools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.process import ToolMissing, run

INSTALL_RUST = "curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh"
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

    def default_sm(self) -> int:
        """The target CPU of nvptx64 builds that name none."""
        return 70 if self.minor >= 97 else 30

    @property
    def cargo(self) -> Path:
        found = shutil.which("cargo", path=self.rustc.parent) or _find_program("cargo")
        if found is None:
            raise ToolMissing(f"cargo was not found. Install Rust with `{INSTALL_RUST}`")
        return Path(found)

    def environment(self) -> dict[str, str]:
        """A stable compiler prints MIR only if it believes that it is building itself."""
        return {**os.environ, "RUSTC_BOOTSTRAP": "1"}


def find_toolchain(folder: Path) -> Toolchain:
    """The toolchain that the folder pins if that is installed, else the default one."""
    rustc = os.environ.get("CUQ_RUSTC") or os.environ.get("RUSTC") or _find_program("rustc")
    if rustc is None:
        raise ToolMissing(f"rustc was not found. Install Rust with `{INSTALL_RUST}`")
    pin = _pin_file(folder)
    toolchain = _ask(rustc, pin, pin.stat().st_mtime_ns if pin else 0)
    if not toolchain.rustc.exists():
        _ask.cache_clear()
        toolchain = _ask(rustc, pin, 0)
    return toolchain


def _find_program(name: str) -> str | None:
    """Editors started from a desktop often lack cargo's folder in their PATH."""
    cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    return shutil.which(name) or shutil.which(name, path=cargo_home / "bin")


def _pin_file(folder: Path) -> Path | None:
    candidates = (parent / name for parent in (folder, *folder.parents) for name in _PIN_FILES)
    return next((path for path in candidates if path.is_file()), None)


@functools.lru_cache(maxsize=32)
def _ask(rustc: str, pin: Path | None, _pin_version: int) -> Toolchain:
    budget = Budget(_QUERY_SECONDS)
    env = {**os.environ, "RUSTUP_AUTO_INSTALL": "0"}
    folder = pin.parent if pin else Path(Path.home().anchor)
    answer = run([rustc, "--print", "sysroot"], budget, cwd=folder, env=env)
    if answer.status != 0 and pin:
        return _ask(rustc, None, 0)
    if answer.status != 0:
        raise ToolMissing(f"{rustc} does not work: {answer.stderr.strip()[-300:]}")
    sysroot = Path(answer.stdout.strip())
    real = Path(shutil.which(rustc) or rustc)
    if shutil.which("rustup", path=real.parent):
        real = Path(shutil.which("rustc", path=sysroot / "bin") or real)
    version = run([real, "-vV"], budget, cwd=folder, env=env).stdout
    facts = dict(line.split(": ", 1) for line in version.splitlines() if ": " in line)
    if not {"release", "host"} <= facts.keys():
        raise ToolMissing(f"{rustc} does not answer like a Rust compiler")
    llvm = int(facts.get("LLVM version", "0").split(".")[0])
    return Toolchain(real, sysroot, facts["release"], facts.get("commit-hash", ""), facts["host"], llvm)
