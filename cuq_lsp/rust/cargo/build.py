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
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.process import Finished, run, run_watching
from cuq_lsp.base.text import write_atomically
from cuq_lsp.rust import flags
from cuq_lsp.rust.cargo import wrapper
from cuq_lsp.rust.cargo.inputs import make_plan
from cuq_lsp.rust.cargo.manifest import packages_under
from cuq_lsp.rust.cargo.options import BuildOptions
from cuq_lsp.rust.cargo.plan import Call, Plan, load_plan, read_call, save_plan
from cuq_lsp.rust.locks import locked
from cuq_lsp.rust.model import BuildFailed, CargoTarget, CompileError, Progress
from cuq_lsp.rust.rustc import first_error
from cuq_lsp.rust.sysroot import device_flags
from cuq_lsp.rust.toolchain import Toolchain

_BUILD_SECONDS = 3600
# Built without MIR. Inlining host code into launchers, or mathematics into kernels, only takes time.
_NEVER_INLINED = ("cuda_core", "cuda_host", "cuda_async", "cuda_bindings", "anyhow", "libm")
_STATUS = re.compile(r"\s*((?:Compiling|Checking|Downloading|Downloaded|Updating|Blocking) [^(]*)")
_FLAG_VARIABLES = re.compile(r"RUSTFLAGS|CARGO_(ENCODED_RUSTFLAGS|BUILD_RUSTFLAGS|TARGET_.*_RUSTFLAGS|HOME)")
# Set when Cuq itself runs under cargo. The wrapper must see cargo's own values as new.
_CARGO_VARIABLES = re.compile(
    r"CARGO|OUT_DIR|CARGO_(PKG|MANIFEST|CRATE|BIN|PRIMARY)_.*|RUSTC_WORKSPACE_WRAPPER"
)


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
        patience = Budget(_BUILD_SECONDS, budget.cancelled)
        with locked(self._unit_folder(), patience):
            started = time.time_ns()
            plan = self._ask_cargo(patience, progress)
            if not self._edited_since(plan, started):
                with contextlib.suppress(OSError):
                    save_plan(saved, plan)
            return plan

    def environment(self) -> dict[str, str]:
        inherited = self.toolchain.environment().items()
        kept = {name: value for name, value in inherited if not _CARGO_VARIABLES.fullmatch(name)}
        return {**kept, **self.options.variables}

    def target_folder(self) -> Path:
        """Shared by all projects that are built alike, so a dependency is compiled once."""
        alike = (self.toolchain.identity, self.flags, self.options.cpu, self.options.variables)
        return cache_folder("cargo", "targets", _key(*alike))

    def discard(self) -> None:
        shutil.rmtree(self.target_folder(), ignore_errors=True)

    def _unit_folder(self) -> Path:
        variables = sorted(item for item in os.environ.items() if _FLAG_VARIABLES.fullmatch(item[0]))
        return cache_folder("cargo", "units", _key(self.target_folder(), self.options.selection, variables))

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
            raise _failure(finished, self.target.workspace)
        return call.option("-Ctarget-cpu") or f"sm_{self.toolchain.default_sm()}"

    def _ask_cargo(self, budget: Budget, progress: Progress) -> Plan:
        device = self._device_flags(budget, progress)
        record = self._unit_folder() / "call.json"
        record.unlink(missing_ok=True)

        def report(line: str) -> None:
            if status := _STATUS.match(line):
                progress(status[1].strip())

        folder, env = self.target.manifest.parent, self._cargo_environment(record, device)
        finished = run_watching(self._command(), budget, report, cwd=folder, env=env)
        call = read_call(record)
        if call is None:
            raise _failure(finished, self.target.workspace)
        return make_plan(call, finished.stdout, self.target)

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
        # Cargo extends the library path, which procedural macros need.
        inherited = [name for name in env if not name.endswith("LIBRARY_PATH")]
        settings = {
            "flags": self.flags,
            "device_flags": device,
            "opaque_flags": [*self.options.dialect_flags, flags.NO_LINTS],
            "host_flags": [flags.NO_LINTS],
            "never_inlined": _NEVER_INLINED,
            "record": str(record),
            "inherited": inherited,
        }
        return env | {
            wrapper.SETTINGS_VARIABLE: json.dumps(settings),
            "RUSTC": str(self.toolchain.rustc),
            "RUSTC_WRAPPER": str(_install_wrapper()),
            "CARGO_BUILD_BUILD_DIR": str(self.target_folder()),
            "CARGO_TERM_PROGRESS_WHEN": "never",
        }

    def _private_lock_file(self) -> list[str]:
        """Cargo may create or update its lock file, so it gets a copy."""
        original, copy = self.target.workspace / "Cargo.lock", self._unit_folder() / "Cargo.lock"
        if original.is_file():
            shutil.copyfile(original, copy)
        if self.toolchain.minor >= 94:
            return [
                "-Zlockfile-path",
                f"--config=resolver.lockfile-path={json.dumps(str(copy), ensure_ascii=False)}",
            ]
        return (
            ["-Zunstable-options", f"--lockfile-path={copy}"] if self.toolchain.minor >= 82 else ["--locked"]
        )

    def _keep_workspaces_apart(self) -> list[str]:
        """Cargo names a package by its path within the workspace, and would mix up two checkouts.

        It also hashes the profile, so each workspace gets its own value of a setting that is harmless.
        """
        mark = int(_key(self.target.workspace), 16) % (2**31 - 1) + 1
        names = sorted({manifest.package for manifest in packages_under(self.target.workspace)})
        return [f"--config=profile.dev.package.{json.dumps(name)}.codegen-units={mark}" for name in names]

    def _edited_since(self, plan: Plan, started: int) -> bool:
        """Cargo may have read a file before an edit that the plan's stamps already show."""
        ours = str(self.target_folder())
        times = (stamp for path, stamp in plan.stamps.items() if stamp and not path.startswith(ours))
        return any(int(stamp.partition(":")[0]) >= started for stamp in times)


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


def _failure(finished: Finished, workspace: Path) -> CompileError | BuildFailed:
    if finished.status < 0:
        return BuildFailed(f"cargo was killed by signal {-finished.status}")
    if '"level":"error"' in finished.stdout:
        error = first_error(finished.stdout, workspace)
        if (
            isinstance(error, CompileError)
            and error.span
            and not Path(error.span.file).is_relative_to(workspace)
        ):
            return BuildFailed(f"a dependency does not compile: {error.span.file}:{error.span.line}: {error}")
        return error
    report = finished.stderr[max(finished.stderr.find("error"), 0) :]
    lines = [line.strip() for line in report.split("\n") if line.strip()] or ["it gave no reason"]
    # The first line says which step failed, and the reason follows the last marker.
    causes = [lines[i + 1] for i, line in enumerate(lines[:-1]) if line in ("Caused by:", "--- stderr")]
    places = [line.removeprefix("--> ") for line in lines[1:2] if line.startswith("-->")]
    return BuildFailed(": ".join(["cargo failed", *places, lines[0].removeprefix("error: "), *causes[-1:]]))


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode("utf-8", "replace")).hexdigest()[:16]
