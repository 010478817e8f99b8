"""Small Rust programs for the tests of the server."""

from pathlib import Path

ROOT = Path(__file__).parents[2]

RACY = (ROOT / "tests/editors/message_passing.rs").read_text()
FIXED = RACY.replace("Ordering::Relaxed", "Ordering::Release")
TWO_FINDINGS = (ROOT / "samples/flag_relaxed.rs").read_text()

HEADER = """#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
use core::arch::nvptx::*;
"""


def fill(index: str = "i", name: str = "fill") -> str:
    """A kernel in which thread `i` of the grid writes `out[index]`."""
    return f"""
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn {name}(out: *mut u32) {{
    unsafe {{
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        *out.add(({index}) as usize) = i;
    }}
}}
"""


def manifest(name: str, rest: str = "") -> str:
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2024"\n{rest}'


SAFE_FILL = HEADER + fill()
RACY_FILL = HEADER + fill("i / 2")
