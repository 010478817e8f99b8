"""Kernels in any number and of any length. No two are the same, so none is answered from a cache."""

from pathlib import Path

from tests.support.editor import write
from tests.support.programs import HEADER, manifest

KERNELS_IN_A_MODULE = 20

_SCALE = """
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scale_{number}(x: *const f32, y: *mut f32, n: usize) {{
    unsafe {{
        let mut i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        while i < n {{
            *y.add(i + {offset}) += 2.0 * *x.add(i);
            i += (_grid_dim_x() * _block_dim_x()) as usize;
        }}
    }}
}}
"""
_ROTATE = """
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rotate_{number}(ring: *mut u32, out: *mut u32) {{
    unsafe {{
        let t = _thread_idx_x() as usize;
        let base = _block_idx_x() as usize * 64 + {offset};
        *ring.add(base + t) = t as u32;
        {barrier}
        *out.add(base + t) = *ring.add(base + (t + 1) % 64);
    }}
}}
"""
_STAGE = """
        *ring.add(base + t) = value;
        _syncthreads();
        value ^= *ring.add(base + (t + {shift}) % 64);
        _syncthreads();
"""
# The real `#[kernel]` exports its function, which the test double's does not.
_OXIDE_KERNEL = """use cuda_device::{{DisjointSlice, kernel, thread}};

#[kernel]
#[unsafe(no_mangle)]
pub fn shift(input: &[u32], mut out: DisjointSlice<u32>) {{
    let index = thread::index_1d();
    let from = index.get() + {offset};
    if let Some(slot) = out.get_mut(index) {{
        *slot = input[from];
    }}
}}
"""
_HOST_FUNCTION = """
pub fn host_{number}(input: &[f32], log: &mut Vec<String>) -> f32 {{
    let scaled: Vec<f32> = input.iter().map(|x| x * {number}.5).collect();
    log.push(format!("step {number}: {{}}", scaled.len()));
    scaled.iter().filter(|x| **x > 1.0).sum()
}}
"""


def write_crate(folder: Path, kernels: int) -> Path:
    """Returns the crate's root."""
    modules = range(kernels // KERNELS_IN_A_MODULE)
    write(folder / "Cargo.toml", manifest("kernels"))
    write(folder / "src/lib.rs", HEADER + "".join(f"pub mod part_{number};\n" for number in modules))
    for number in modules:
        write(folder / f"src/part_{number}.rs", module(number))
    return folder / "src/lib.rs"


def module(number: int, revision: int = 0) -> str:
    """Each revision changes the meaning of the first kernel only. One kernel in twenty has a race."""
    first = number * KERNELS_IN_A_MODULE
    kernels = [
        _kernel(each, each + 1000 * revision * (each == first))
        for each in range(first, first + KERNELS_IN_A_MODULE)
    ]
    return "use super::*;\n" + "".join(kernels)


def _kernel(number: int, offset: int) -> str:
    if number % 2 == 0:
        return _SCALE.format(number=number, offset=offset)
    barrier = "" if number % KERNELS_IN_A_MODULE == 9 else "_syncthreads();"
    return _ROTATE.format(number=number, offset=offset, barrier=barrier)


def long_kernel(stages: int, offset: int) -> str:
    """Each stage is an exchange between two barriers."""
    body = "".join(_STAGE.format(shift=1 + stage) for stage in range(stages))
    return f"""{HEADER}
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn mix(ring: *mut u32) {{
    unsafe {{
        let t = _thread_idx_x() as usize;
        let base = _block_idx_x() as usize * 64 + {offset};
        let mut value = t as u32;
{body}
        *ring.add(base + t) = value;
    }}
}}
"""


def many_stores(count: int) -> str:
    """Each thread fills its column of a matrix, in straight-line code."""
    stores = "".join(f"            *out.add({row} * n + i) = {row};\n" for row in range(count))
    return f"""{HEADER}
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn columns(out: *mut u32, n: usize) {{
    unsafe {{
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i < n {{
{stores}        }}
    }}
}}
"""


def with_host_code(functions: int, offset: int) -> str:
    host = (_HOST_FUNCTION.format(number=number) for number in range(functions))
    return _OXIDE_KERNEL.format(offset=offset) + "".join(host)
