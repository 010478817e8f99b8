"""Kernels in which each thread stores, copies and loads a value of a random type in global memory."""

from tests.validation.generator.types import Types
from tests.validation.generator.writer import PRELUDE, Writer

_STORES = ("*p = {v};", "*p = {v};", "p.write_volatile({v});", "p.write_unaligned({v});")
_COPIES = (
    "q.write(p.read());",
    "q.copy_from_nonoverlapping(p, 1);",
    "q.copy_from(p, 1);",
    "q.write(p.read_volatile());",
    "q.write_volatile(p.read());",
    "*q = {v}; _syncthreads(); ptr::swap(p, q);",
    "*q = mem::replace(&mut *p, {v});",
    "q.write_bytes(0, 1); _syncthreads(); q.write_unaligned(p.read_unaligned());",
)


def transfer_kernel(seed):
    """A module with the kernel `transfer_SEED`. Barriers keep the compiler from merging its steps."""
    w = Writer(seed)
    kind = Types(w).any(w.pick(0, 1, 1, 2))
    steps = [w.pick(*_STORES).format(v=kind.value()), w.pick(*_COPIES).format(v=kind.value())]
    if paths := list(kind.paths()):
        path, field = w.pick(*paths)
        steps.append(f"(&raw mut (*q).{path}).write_unaligned({field.value()});")
    steps.append(f"*out.add(t) = {kind.digest('q.read()')};")
    items, body = "\n".join(w.items), "\n_syncthreads();\n".join(steps)
    return f"""pub mod t{seed} {{
{PRELUDE}
use ::core::arch::nvptx::*;
{items}
// cuq: block = 2, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transfer_{seed}(
    from: *mut {kind.text}, to: *mut {kind.text}, out: *mut u32, a: u32, b: u32,
) {{ unsafe {{
let t = _thread_idx_x() as usize;
let (p, q) = (from.add(t), to.add(t));
{body}
}} }}
}}
"""
