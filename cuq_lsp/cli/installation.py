"""The commands that install Coq and the source of `core` on this machine."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.rust.sysroot import INSTALL_SOURCE, library_source
from cuq_lsp.rust.toolchain import Toolchain, find_program

_Commands = list[list[str]]


@dataclass(frozen=True)
class Installation:
    tool: str
    ways: list[_Commands]  # each is tried if the one before it fails
    problem: Callable[[], str | None]  # None once the tool is there

    def plan(self) -> Iterator[str]:
        for position, commands in enumerate(self.ways):
            yield "or, if that fails:" if position else f"{self.tool} is missing. This will run:"
            yield from (f"    {shlex.join(command)}" for command in commands)

    def run(self) -> None:
        """The commands keep the terminal, on which `sudo` may ask for a password."""
        for commands in self.ways:
            if all(subprocess.run(command).returncode == 0 for command in commands) and not self.problem():
                return
        raise ToolMissing(f"{self.tool} could not be installed: {self.problem()}")


def missing_tools(toolchain: Toolchain) -> list[Installation]:
    """Raises `ToolMissing` for one that no installer on this machine has."""

    def source_problem() -> str | None:
        return None if library_source(toolchain) else f"Rust has no source of `core`; run `{INSTALL_SOURCE}`"

    known = [
        Installation("rust-src", list(_ways_to_rust_source(toolchain)), source_problem),
        Installation("Coq", list(_ways_to_coq()), _coq_problem),
    ]
    missing = [each for each in known if each.problem()]
    if hopeless := [each.problem() or "" for each in missing if not each.ways]:
        raise ToolMissing("; ".join(hopeless))
    return missing


def _coq_problem() -> str | None:
    try:
        find_coq()
    except CoqUnavailable as error:
        return str(error)
    return None


def _ways_to_coq() -> Iterator[_Commands]:
    if os.environ.get("CUQ_COQC"):
        return  # whatever was installed, the variable would still name the other
    yield from _debian("coq")
    if shutil.which("dnf"):
        yield from _as_root([["dnf", "install", "--assumeyes", "coq"]])
    if shutil.which("brew"):
        yield [["brew", "install", "coq"]]
    if shutil.which("opam"):
        yield [["opam", "install", "--yes", "coq"]]


def _ways_to_rust_source(toolchain: Toolchain) -> Iterator[_Commands]:
    if toolchain.sysroot.parent.name == "toolchains" and (rustup := find_program("rustup")):
        yield [[rustup, "component", "add", "rust-src", "--toolchain", toolchain.sysroot.name]]
    if toolchain.sysroot == Path("/usr"):
        yield from _debian("rust-src")
    elif conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        # For machines where rustup cannot download. The files go where rustup would put them.
        prefix, rustlib = cache_folder("downloads") / "rust-src", toolchain.sysroot / "lib/rustlib"
        options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"]
        yield [
            ["rm", "-rf", str(prefix), f"{rustlib}/src.partial"],
            [conda, "create", *options, "--prefix", str(prefix), f"rust-src={toolchain.release}"],
            ["cp", "-RL", f"{prefix}/lib/rustlib/src", f"{rustlib}/src.partial"],
            ["mkdir", "-p", f"{rustlib}/src"],
            ["mv", f"{rustlib}/src.partial/rust", f"{rustlib}/src/"],
            ["rm", "-rf", str(prefix), f"{rustlib}/src.partial"],
        ]


def _debian(package: str) -> Iterator[_Commands]:
    if shutil.which("apt-get"):
        apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120"]
        install = [
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            *apt,
            "install",
            "--no-install-recommends",
            package,
        ]
        yield from _as_root([[*apt, "update"], install])


def _as_root(commands: _Commands) -> Iterator[_Commands]:
    if os.geteuid() == 0:
        yield commands
    elif shutil.which("sudo"):
        yield [["sudo", *command] for command in commands]
