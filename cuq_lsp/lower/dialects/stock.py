"""`core::arch::nvptx`."""

from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.lower.interpreter.primitive import Table, block_barrier, special, trap, unsupported

PRIMITIVES: Table = {
    **{
        f"core::nvptx::{prefix}{geometry.value}_{letter}": special(geometry, axis)
        for geometry in Geometry
        for axis, letter in enumerate("xyz")
        for prefix in ("", "_")
    },
    "core::nvptx::syncthreads": block_barrier,
    "core::nvptx::_syncthreads": block_barrier,
    "core::nvptx::trap": trap,
    "core::nvptx::__assert_fail": trap,
    "core::nvptx::malloc": unsupported("memory from the device's heap"),
    "core::nvptx::free": unsupported("memory from the device's heap"),
}
