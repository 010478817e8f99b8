import json
import shlex
import shutil
import subprocess
from pathlib import PureWindowsPath

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import ToolMissing
from cuq_lsp.rust.probe import probe_cache, probe_rust
from cuq_lsp.rust.rustc import resolve_files
from cuq_lsp.rust.shadow import Shadow
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import OLDEST_MINOR_TRIED, SUPPORTED, SUPPORTED_MINORS, find_toolchain
from tests.support.projects import DEVICE_CRATE, compile_only_unit, kernel, manifest, write_files, zero

KERNELS = DEVICE_CRATE + kernel("k")
WITH_HELPER = {
    "Cargo.toml": manifest("k", '[dependencies]\nhelper.path = "helper"\n'),
    "src/lib.rs": DEVICE_CRATE + kernel("k", "*out = helper::VALUE"),
    "helper/Cargo.toml": manifest("helper"),
    "helper/src/lib.rs": "#![no_std]\npub const VALUE: u32 = 1;",
}


def use_compiler(folder, monkeypatch, script):
    """A shell script runs before each call of the real compiler."""
    real = find_toolchain(folder).rustc
    write_files(folder, {"rustc": f'#!/bin/sh\n{script}\nexec {shlex.quote(str(real))} "$@"\n'})
    (folder / "rustc").chmod(0o755)
    monkeypatch.setenv("CUQ_RUSTC", str(folder / "rustc"))


@pytest.mark.parametrize(
    ("files", "sm"),
    [
        ({"k.rs": KERNELS}, 80),
        ({**WITH_HELPER, ".cargo/config.toml": '[build]\nrustflags = ["-C", "target-cpu=sm_75"]'}, 75),
        (
            {
                **WITH_HELPER,
                ".cargo/config.toml": '[build]\nrustflags = "-Ctarget-cpu=sm_75"',
                "Cargo.toml": WITH_HELPER["Cargo.toml"] + '[package.metadata.cuq]\ntarget-cpu = "sm_90"',
            },
            90,
        ),
    ],
    ids=["lone file", "rustflags", "setting"],
)
def test_every_crate_has_the_cpu_of_its_core(tmp_path, monkeypatch, files, sm):
    """The compiler here refuses a mismatch as recent ones do, and copies `core` to save time."""
    built = nvptx_sysroot(find_toolchain(tmp_path), Budget(), print)
    script = f"""
        for word; do
            case "$previous" in --sysroot) root=$word;; esac
            case "$word" in --sysroot=*) root=${{word#*=}};; -Ctarget-cpu=*) cpu="$cpu$word";; esac
            previous=$word
        done
        case "$*" in *force-unstable*) echo "$cpu" >"$root/cpu"; exec cp -R '{built}/lib' "$root";; esac
        [ -z "$root" ] || [ "$cpu" = "$(cat "$root/cpu")" ] || {{ echo "mixing CPUs" >&2; exit 1; }}
    """
    use_compiler(tmp_path / "tools", monkeypatch, script)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert compile_only_unit(write_files(tmp_path / "project", files)).backend.sm == sm


def claim_release(folder, monkeypatch, minor):
    answer = f"release: 1.{minor}.0\\nhost: x86_64-unknown-linux-gnu\\n"
    use_compiler(folder, monkeypatch, f'[ "$1" != -vV ] || exec printf "{answer}"')


def test_a_compiler_that_is_too_old_is_refused_with_the_supported_range(tmp_path, monkeypatch):
    claim_release(tmp_path, monkeypatch, OLDEST_MINOR_TRIED - 1)
    with pytest.raises(ToolMissing, match=SUPPORTED):
        compile_only_unit(write_files(tmp_path, {"k.rs": KERNELS}))
    assert SUPPORTED in probe_rust(tmp_path)[0].install


@pytest.mark.parametrize("minor", [OLDEST_MINOR_TRIED, SUPPORTED_MINORS[-1] + 1])
def test_a_compiler_just_outside_the_range_gets_a_warning(tmp_path, monkeypatch, minor):
    claim_release(tmp_path, monkeypatch, minor)
    assert SUPPORTED in probe_rust(tmp_path)[0].problem


@pytest.mark.skipif(not shutil.which("rustup"), reason="needs rustup")
def test_a_rustup_override_applies_from_the_moment_that_it_is_set(tmp_path, monkeypatch):
    def rustup(*arguments):
        subprocess.run(["rustup", *arguments], cwd=project, check=True, capture_output=True)

    real = find_toolchain(tmp_path).rustc
    project = write_files(tmp_path / "project", {"src/k.rs": KERNELS})
    for name in ("CUQ_RUSTC", "RUSTC", "RUSTUP_TOOLCHAIN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "rustup"))
    for name in ("usual", "special"):
        script = f'#!/bin/sh\n[ "$1" = -vV ] && exec "{real}" -vV\necho "{tmp_path / name}"'
        write_files(tmp_path / name, {"bin/rustc": script, "lib/empty": ""})
        (tmp_path / name / "bin/rustc").chmod(0o755)
        rustup("toolchain", "link", name, tmp_path / name)
    rustup("default", "usual")
    assert find_toolchain(project / "src").sysroot.name == "usual"
    rustup("override", "set", "special")
    assert [find_toolchain(each).sysroot.name for each in (project / "src", tmp_path)] == ["special", "usual"]


@pytest.mark.slow
def test_a_damaged_core_is_reported_and_rebuilt(tmp_path, monkeypatch):
    built = nvptx_sysroot(find_toolchain(tmp_path), Budget(), print)
    copy = shutil.copytree(built, tmp_path / "cache/cuq/v1/sysroot" / built.name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = write_files(tmp_path / "project", {"k.rs": KERNELS})
    assert probe_cache(folder).problem == ""
    zero(next(copy.rglob("libcore.rmeta")))
    assert str(copy) in probe_cache(folder).problem
    assert compile_only_unit(folder).kernels
    assert probe_cache(folder).problem == ""


@pytest.mark.parametrize("real", [r"C:\Users\é b\k.rs", r"d:\k.rs", r"\\server\share\gpu\k.rs"])
def test_windows_paths_come_back_from_the_shadow_tree(real):
    shadow = Shadow(r"C:\Temp\cuq-1", ("C:", "d:", r"\\server\share"), PureWindowsPath)
    copy = shadow.pure_path(real)
    assert copy.is_relative_to(shadow.prefix)
    mir = shadow.restore_paths(f"// in scope 0 at {copy}:1:2: 3:4")
    assert mir == f"// in scope 0 at {real}:1:2: 3:4"
    assert len(resolve_files(mir)[1]) == 1
    assert json.loads(shadow.restore_paths(json.dumps(str(copy), ensure_ascii=False))) == real
