"""Lets cargo build a unit's dependencies, in folders of our own, and keeps the calls that it made."""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.locks import locked
from cuq_lsp.base.process import run, run_watching
from cuq_lsp.base.text import write_atomically
from cuq_lsp.rust import flags
from cuq_lsp.rust.cargo import wrapper
from cuq_lsp.rust.cargo.artifacts import read_artifacts
from cuq_lsp.rust.cargo.errors import cargo_failure
from cuq_lsp.rust.cargo.inputs import make_plan
from cuq_lsp.rust.cargo.options import BuildOptions, build_options
from cuq_lsp.rust.cargo.plan import Call, Plan, load_plan, read_call, save_plan
from cuq_lsp.rust.cargo.storage import LOCK_FILE, is_damaged_lock_file, trim_builds
from cuq_lsp.rust.depinfo import both_names
from cuq_lsp.rust.model import CargoTarget, Progress, Unit
from cuq_lsp.rust.sysroot import device_flags
from cuq_lsp.rust.toolchain import Toolchain, find_toolchain

_BUILD_SECONDS = 3600
_SHARED_CODEGEN_UNITS = 16  # for packages from outside the workspace
# Built without MIR. Inlining host code into launchers, or mathematics into kernels, only takes time.
_NEVER_INLINED = ("cuda_core", "cuda_host", "cuda_async", "cuda_bindings", "anyhow", "libm")
_STATUS = re.compile(r"\s*((?:Compiling|Checking|Downloading|Downloaded|Updating|Blocking) [^(]*)")
_FLAG_VARIABLES = re.compile(r"RUSTFLAGS|CARGO_(HOME|(ENCODED|BUILD|TARGET|PROFILE|UNSTABLE)_.*)")
# Set when Cuq itself runs under cargo. The wrapper must see cargo's own values as new.
_CARGO_VARIABLES = re.compile(r"CARGO|OUT_DIR|CARGO_(PKG|MANIFEST|CRATE|BIN|PRIMARY)_.*")


@dataclass(frozen=True)
class Build:
    target: CargoTarget
    toolchain: Toolchain
    options: BuildOptions

    @property
    def flags(self) -> list[str]:
        return [*self.options.dialect_flags, *flags.ANALYSABLE]

    def plan(self, budget: Budget, progress: Progress) -> Plan:
        """Runs cargo only if something other than the unit's own sources has changed."""
        saved = self._unit_folder() / "plan.json"
        plan = load_plan(saved)
        if plan and plan.is_current() and self._has_core(plan.call, budget, progress):
            return plan
        with budget.off_the_clock(_BUILD_SECONDS) as set_up, locked(self.target_folder(), set_up):
            plan = self._ask_cargo(set_up, progress)
            with contextlib.suppress(OSError):
                save_plan(saved, plan)
            return plan

    def forget_plan(self) -> None:
        """The next one checks the content of all that was built."""
        (self._unit_folder() / "plan.json").unlink(missing_ok=True)

    def owns(self, file: str) -> bool:
        """Whether the build itself wrote the file."""
        return file.startswith(self._own_prefixes)

    def environment(self) -> dict[str, str]:
        inherited = self.toolchain.environment().items()
        kept = {name: value for name, value in inherited if not _CARGO_VARIABLES.fullmatch(name)}
        return {**kept, **self.options.variables}

    def target_folder(self) -> Path:
        """Shared by all projects that are built alike, so a dependency is compiled once."""
        alike = (
            self.toolchain.identity,
            self.options.triple,
            self.options.cpu,
            self.flags,
            self.options.variables,
        )
        return cache_folder("cargo", "targets", _key(*alike))

    @cached_property
    def _own_prefixes(self) -> tuple[str, ...]:
        return tuple(folder + os.sep for folder in both_names(self.target_folder()))

    def _unit_folder(self) -> Path:
        variables = sorted(item for item in os.environ.items() if _FLAG_VARIABLES.fullmatch(item[0]))
        key = _key(self.target_folder(), self.options.selection, variables, wrapper.AS_RELEASED)
        return cache_folder("cargo", "units", key)

    def _has_core(self, call: Call, budget: Budget, progress: Progress) -> bool:
        """Builds it again if it was deleted."""
        return self.options.triple != flags.NVPTX or set(call.arguments).issuperset(
            device_flags(self.toolchain, budget, progress, call.option("-Ctarget-cpu"))
        )

    def _device_flags(self, budget: Budget, progress: Progress) -> list[str]:
        if self.options.triple != flags.NVPTX:
            return []
        return device_flags(
            self.toolchain, budget, progress, self.options.cpu or self._configured_cpu(budget)
        )

    def _configured_cpu(self, budget: Budget) -> str:
        """Only cargo knows which of its sources of flags applies, so it makes one call for us to read."""
        record = self._unit_folder() / "flags.json"
        record.unlink(missing_ok=True)
        command: list[str | Path] = [self.toolchain.cargo, "rustc", "-Zunstable-options", "--print=cfg"]
        command += [f"--target={self.options.triple}", f"--target-dir={self.target_folder()}"]
        command += ["--color=never", "--", wrapper.STOP_FLAG]
        finished = run(command, budget, cwd=self.target.manifest.parent, env=self._cargo_environment(record))
        call = read_call(record)
        if call is None:
            raise cargo_failure(finished, self.target.workspace)
        return call.option("-Ctarget-cpu") or f"sm_{self.toolchain.default_sm()}"

    def _ask_cargo(self, budget: Budget, progress: Progress) -> Plan:
        started, record = time.time_ns(), self._unit_folder() / "call.json"
        env = self._cargo_environment(record, self._device_flags(budget, progress))

        def report(line: str) -> None:
            if status := _STATUS.match(line):
                progress(status[1].strip())

        deleted: set[Path] = set()
        while True:
            record.unlink(missing_ok=True)
            finished = run_watching(self._command(), budget, report, cwd=self.target.manifest.parent, env=env)
            artifacts = read_artifacts(finished.stdout, self.target.workspace, self.owns)
            outdated = [each for each in artifacts if not each.verify(started) and each.record not in deleted]
            if not outdated:
                break
            for artifact in outdated:
                artifact.delete()
                deleted.add(artifact.record)
        if '"fresh":false' in finished.stdout:
            trim_builds()
        call = read_call(record)
        if call is None:
            raise cargo_failure(finished, self.target.workspace)
        return make_plan(call, artifacts, self.target, started)

    def _command(self) -> list[str]:
        return [
            *(
                str(self.toolchain.cargo),
                "rustc",
                "--profile=check",
                "--message-format=json",
                "--color=never",
            ),
            *self.options.selection,
            f"--target={self.options.triple}",
            f"--target-dir={self.target_folder()}",
            *("--config=profile.dev.debug=false", "--config=profile.dev.incremental=false"),
            *self._private_lock_file(),
            *self._keep_workspaces_apart(),
            *("--", wrapper.STOP_FLAG),
        ]

    def _cargo_environment(self, record: Path, device: Sequence[str] = ()) -> dict[str, str]:
        env = self.environment()
        settings = {
            "flags": self.flags,
            "device_flags": device,
            "opaque_flags": [*self.options.dialect_flags, flags.NO_LINTS, *flags.AS_IF_LINKED],
            "host_flags": [flags.NO_LINTS],
            "never_inlined": _NEVER_INLINED,
            "record": str(record),
            "inherited": {name: wrapper.checksum(value) for name, value in env.items()},
        }
        return env | {
            wrapper.SETTINGS_VARIABLE: json.dumps(settings),
            "RUSTC": str(self.toolchain.rustc),
            "RUSTC_WRAPPER": str(_install_wrapper()),
            "RUSTC_WORKSPACE_WRAPPER": "",  # overrides the project's, such as clippy
            "CARGO_BUILD_BUILD_DIR": str(self.target_folder()),
            "CARGO_TERM_PROGRESS_WHEN": "never",
        }

    def _private_lock_file(self) -> list[str]:
        """Cargo may create or update its lock file, so it gets a copy."""
        original, copy = self.target.workspace / LOCK_FILE, self._unit_folder() / LOCK_FILE
        if original.is_file():
            shutil.copyfile(original, copy)
        elif is_damaged_lock_file(copy):
            copy.unlink()
        if self.toolchain.minor >= 94:
            return [
                "-Zlockfile-path",
                f"--config=resolver.lockfile-path={json.dumps(str(copy), ensure_ascii=False)}",
            ]
        return ["-Zunstable-options", f"--lockfile-path={copy}"]

    def _keep_workspaces_apart(self) -> list[str]:
        """Cargo names a package by its path within the workspace, and would mix up two checkouts.

        It also hashes the profile, so each workspace gets its own value of a setting that is harmless.
        """
        mark = int(_key(self.target.workspace, wrapper.AS_RELEASED), 16) % (2**31 - 1) + 1
        units = {"dev": mark, "dev.build-override": mark, 'dev.package."*"': _SHARED_CODEGEN_UNITS}
        return [f"--config=profile.{profile}.codegen-units={count}" for profile, count in units.items()]


def build_for(unit: Unit) -> Build:
    assert unit.cargo is not None
    toolchain = find_toolchain(unit.package_folder)
    return Build(unit.cargo, toolchain, build_options(unit, unit.cargo, toolchain))


def _install_wrapper() -> Path:
    """Cargo needs one executable file."""
    python = [sys.executable, "-IS"]
    source = Path(wrapper.__file__).read_text("utf-8")
    folder = cache_folder("cargo", "wrappers", _key(python, source))
    launcher = script = folder / "wrapper.py"
    is_plain = " " not in sys.executable and len(sys.executable) < 120
    first_line = " ".join(python) if is_plain else f"/usr/bin/env -S {shlex.join(python)}"
    write_atomically(script, f"#!{first_line}\n{source}".encode())
    script.chmod(0o755)
    if sys.platform == "win32":
        launcher = folder / "wrapper.cmd"
        write_atomically(launcher, f'@"{sys.executable}" -IS "{script}" %*\n'.encode())
    return launcher


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode("utf-8", "replace")).hexdigest()[:16]
