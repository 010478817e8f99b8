"""Small Rust projects written into a temporary folder."""

import json
import os
import textwrap
from collections.abc import Mapping
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import Compiled, compile_unit, find_units

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
DEVICE_CRATE = "#![no_std]\n#![feature(abi_ptx, stdarch_nvptx)]\n"


def write_files(folder: Path, files: Mapping[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), "utf-8")
    return folder.resolve()


def zero(path: Path) -> None:
    """Keeps the size and the modification time."""
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def manifest(name: str, rest: str = "") -> str:
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2024"\n{textwrap.dedent(rest)}'


def kernel(name: str, body: str = "*out = 1") -> str:
    header = f'pub unsafe extern "ptx-kernel" fn {name}(out: *mut u32)'
    return f"#[unsafe(no_mangle)]\n{header} {{ unsafe {{ {body} }} }}\n"


def dialect_package(folder: Path, double: str, source: str, root: str = "src/lib.rs") -> Path:
    """A package that depends on one of the test doubles."""
    path = json.dumps(str(SAMPLES / "doubles" / double), ensure_ascii=False)
    dependency = f"[dependencies]\n{double} = {{ path = {path} }}\n[workspace]\n"
    return write_files(folder, {"Cargo.toml": manifest("kernels", dependency), root: source})


def holds(mir: str, number: int) -> bool:
    """Whether it has this `u32` literal."""
    return f"Scalar({number:#010x})" in mir


def compile_only_unit(path: Path, **options: object) -> Compiled:
    (unit,) = find_units(path)
    return compile_unit(unit, Budget(), **options)
