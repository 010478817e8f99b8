import shlex

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.projects import DEVICE_CRATE, compile_only_unit, kernel, manifest, write_files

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
