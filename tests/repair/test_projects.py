"""Fixes that depend on the dialect, the target CPU or the crate's settings."""

from dataclasses import replace

import pytest

from cuq_lsp.base.text import apply_edits, excerpt
from cuq_lsp.cli import main
from cuq_lsp.repair.cargo_config import rustflag_patch
from cuq_lsp.rust.model import CargoTarget, Dialect, Unit
from tests.support.checking import alarms, check_file, kernel_text
from tests.support.projects import dialect_package, manifest, write_files

OXIDE_HEADER = """\
#![no_std]
use cuda_device::atomic::{AtomicOrdering::*, BlockAtomicU32};
use cuda_device::{kernel, thread, threadfence_block};
"""


def repaired(root):
    """What the one kernel's last alarm blames, the title of its fix, and the file after that fix."""
    [kernel] = check_file(root / "src/lib.rs").kernels
    alarm = alarms(kernel)[-1]
    fix = alarm.fixes[0]
    [file] = {edit.span.file for edit in fix.edits}
    blamed = excerpt((root / alarm.span.file).read_text(), alarm.span)
    return blamed, fix.title, apply_edits((root / file).read_text(), fix.edits)


def stock_package(folder, source, flags):
    config = f'[build]\ntarget = "nvptx64-nvidia-cuda"\nrustflags = [{flags}]\n'
    files = {
        "Cargo.toml": manifest("kernels", "[workspace]"),
        ".cargo/config.toml": config,
        "src/lib.rs": source,
    }
    return write_files(folder, files)


@pytest.mark.slow
def test_a_scoped_type_changes_along_its_calls_and_nowhere_else(tmp_path):
    source = f"""{OXIDE_HEADER}
fn bump(counter: &BlockAtomicU32) {{ counter.fetch_add(1, Relaxed); }}

#[kernel]
pub unsafe fn count(all: *const BlockAtomicU32, per_block: *const BlockAtomicU32) {{
    let total = unsafe {{ &*all }};
    bump(total);
    unsafe {{ (*per_block.add(thread::blockIdx_x() as usize)).fetch_add(1, Relaxed) }};
}}
"""
    expected = (
        source.replace("BlockAtomicU32}", "BlockAtomicU32, DeviceAtomicU32}")
        .replace("all: *const Block", "all: *const Device")
        .replace("&Block", "&Device")
    )
    root = dialect_package(tmp_path, "cuda-device", source)
    assert repaired(root) == ("BlockAtomicU32", "Widen to device scope", expected)


@pytest.mark.slow
def test_both_block_fences_and_their_import_change_together(tmp_path):
    source = f"""{OXIDE_HEADER}
// cuq: block = 1, grid = 2
#[kernel]
pub unsafe fn relay(data: *mut u32, flag: *mut u32) {{
    if thread::blockIdx_x() == 0 {{
        unsafe {{ *data = 1; threadfence_block(); flag.write_volatile(1) }};
    }} else {{
        unsafe {{ while flag.read_volatile() == 0 {{}} threadfence_block(); *data = 2 }};
    }}
}}
"""
    root = dialect_package(tmp_path, "cuda-device", source)
    expected = source.replace("threadfence_block", "threadfence")
    assert repaired(root) == ("threadfence_block", "Widen to device scope", expected)


@pytest.mark.slow
def test_below_sm_70_a_load_acquires_through_a_fence(tmp_path):
    body = """if b == 0 { *data = 1; fence(Ordering::Release); flag.store(1, Ordering::Relaxed); }
        else { while flag.load(Ordering::Relaxed) == 0 {} *data = 2; }"""
    source = kernel_text("data: *mut u32, flag: &AtomicU32", body, "// cuq: block = 1, grid = 2")
    _, title, text = repaired(stock_package(tmp_path, source, '"-Ctarget-cpu=sm_61"'))
    assert (title, text) == (
        "Insert acquire fence",
        source.replace("{} *data", "{} fence(Ordering::Acquire); *data"),
    )


def copied_barrier():
    body = """let mut inside = false;
        if t < n { *out.add(t) = 1; inside = true; }
        _syncthreads();
        if inside { *out.add(64 + t) = *out; }"""
    return kernel_text("out: *mut u32, n: usize", body, "// cuq: block = 64, grid = 1")


@pytest.mark.slow
def test_a_copied_barrier_is_cured_by_a_flag(tmp_path):
    root = stock_package(tmp_path, copied_barrier(), '"-Ctarget-cpu=sm_80"')
    blamed, title, config = repaired(root)
    assert (blamed, title) == ("_syncthreads()", "Turn off jump threading")
    (root / ".cargo/config.toml").write_text(config)
    assert not alarms(check_file(root / "src/lib.rs").kernels[0])


@pytest.mark.slow
def test_without_cargo_settings_a_copied_barrier_is_cured_in_the_source(tmp_path):
    source = copied_barrier()
    root = write_files(tmp_path, {"Cargo.toml": manifest("kernels", "[workspace]"), "src/lib.rs": source})
    assert repaired(root)[2] == source.replace("if inside", "if core::hint::black_box(inside)")


FLAG = "-Zmir-enable-passes=-JumpThreading"
TARGET = "[target.nvptx64-nvidia-cuda]\n"
HOST = '[target.x86_64-unknown-linux-gnu]\nrustflags = ["-Cdebuginfo=0"]\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[build] # ours\nrustflags = ['-a']\n", f"[build] # ours\nrustflags = ['-a', \"{FLAG}\"]\n"),
        ('build.rustflags = "-a"\n', f'build.rustflags = "-a {FLAG}"\n'),
        (HOST, f'{HOST}\n{TARGET}rustflags = ["{FLAG}"]\n'),
        (
            f'[build]\nrustflags = ["-a"]\n{TARGET}rustflags = []\n',
            f'[build]\nrustflags = ["-a"]\n{TARGET}rustflags = ["{FLAG}"]\n',
        ),
        ('[build]\nrustflags = ["-a"]\n[target."cfg(unix)"]\nrustflags = ["-b"]\n', None),
    ],
)
def test_a_flag_goes_where_cargo_reads_it(tmp_path, monkeypatch, before, after):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    root = write_files(tmp_path, {".cargo/config.toml": before})
    unit = Unit(root / "lib.rs", cargo=CargoTarget(root / "Cargo.toml", root, "kernels", "lib", "kernels"))
    assert apply_edits(before, rustflag_patch(unit, FLAG).edits) == (after or before)
    assert not rustflag_patch(replace(unit, dialect=Dialect.RUST_CUDA), FLAG).edits
    monkeypatch.setenv("RUSTFLAGS", "-c")
    assert not rustflag_patch(unit, FLAG).edits


@pytest.mark.slow
def test_rust_cuda_ignores_the_flag_so_a_copied_barrier_is_cured_in_the_source(tmp_path):
    source = """use cuda_std::{kernel, thread::*};
// cuq: block = 64, grid = 1
#[kernel]
pub unsafe fn copied(out: *mut u32, n: usize) {
    let (t, mut inside) = (thread_idx_x() as usize, false);
    if t < n { *out.add(t) = 1; inside = true; }
    sync_threads();
    if inside { *out.add(64 + t) = *out; }
}
"""
    root = dialect_package(tmp_path, "cuda_std", source)
    write_files(root, {".cargo/config.toml": f'{TARGET}rustflags = ["{FLAG}"]\n'})
    assert repaired(root)[2] == source.replace("if inside", "if core::hint::black_box(inside)")


@pytest.mark.slow
def test_a_new_barrier_is_kept_from_being_copied_in_the_source(tmp_path):
    source = copied_barrier().replace("_syncthreads();", "")
    _, title, text = repaired(stock_package(tmp_path, source, ""))
    assert (title, text.count("_syncthreads"), text.count("black_box")) == ("Insert block barrier", 1, 1)


@pytest.mark.slow
def test_fix_writes_the_flag(tmp_path):
    root = stock_package(tmp_path, copied_barrier(), '"-Ctarget-cpu=sm_80"')
    assert main(["check", "--fix", str(root)]) == 0
    assert FLAG in (root / ".cargo/config.toml").read_text()
