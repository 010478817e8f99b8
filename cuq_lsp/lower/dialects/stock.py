"""`core::arch::nvptx`."""

from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.lower.interpreter.primitive import Call, Table, block_barrier, special, trap, unsupported
from cuq_lsp.lower.values.model import Value


def _print(call: Call) -> Value:
    """`vprintf` reads its format and a packed copy of its arguments, which no other thread can reach."""
    return call.havoc()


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
    "*::vprintf": _print,
    "core::nvptx::malloc": unsupported("memory from the device's heap"),
    "core::nvptx::free": unsupported("memory from the device's heap"),
}
