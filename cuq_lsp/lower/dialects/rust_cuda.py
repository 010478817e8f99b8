"""The primitives of Rust-CUDA: what `cuda_std` leaves to its backend. Its atomics are inline PTX."""

from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.kernel.program import WARP_SIZE, Buffer, Space
from cuq_lsp.kernel.stmt import Scope
from cuq_lsp.lower.dialects.vendor import SHUFFLES, as_ptx, fence
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.assembly import inline_ptx
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.primitive import (
    Call,
    Handler,
    Table,
    block_barrier,
    mathematics,
    special,
    trap,
    unsupported,
)
from cuq_lsp.lower.values.model import U32, Value, constant, record
from cuq_lsp.mir.types import Path, Type, named
from cuq_lsp.rust import Dialect
from cuq_lsp.rust.declarations import ValueDeclaration

_SPACES = {"shared": Space.SHARED, "local": Space.LOCAL}


def static_buffer(machine: Machine, path: Path, subject: Type, size: int) -> tuple[Buffer, Type] | None:
    """The buffer of a static that is not ordinary global memory, and the type of what it holds."""
    if path.segments[0].name == "cuda_std" and path.plain.endswith("dynamic_shared_mem::DYN_SHARED"):
        return Buffer(Space.SHARED), named("u8")
    if machine.program.compiled.backend.dialect is not Dialect.RUST_CUDA:
        return None
    if path.plain.endswith("shared_array::SHARED"):
        return Buffer(Space.SHARED, size), subject
    # MIR does not show the address space, so every declaration that the path may mean must agree.
    spaces = set(map(_space_of, machine.program.static_declarations(path)))
    if len(spaces) > 1:
        raise Unmodelled(f"`{path.name}`, which names statics in several address spaces")
    space = spaces.pop() if spaces else None
    return space and (Buffer(space, size), subject)


def _space_of(declaration: ValueDeclaration) -> Space | None:
    attribute = declaration.attribute("address_space")
    return _SPACES.get(attribute.arguments) if attribute else None


def _with_predicate(call: Call, template: str, predicate: str) -> Value:
    """For an instruction that gives `$0|$1`. The arguments are `$2` and up."""
    outputs = {0: named("u32"), 1: named(predicate)}
    return record(*inline_ptx(call.machine, template, dict(enumerate(call.args, 2)), outputs).values())


def _shuffle(call: Call) -> Value:
    mode = call.number(1).known
    if mode is None or mode >= len(SHUFFLES):
        raise Unmodelled("a shuffle whose direction is not a constant")
    return _with_predicate(call, f"shfl.sync.{SHUFFLES[mode]}.b32 $0|$1, $4, $5, $6, $2;", "u8")


def _match_all(bits: int) -> Handler:
    return lambda call: _with_predicate(call, f"match.all.sync.b{bits} $0|$1, $3, $2;", "bool")


def _reducing_barrier(operation: str) -> Handler:
    return as_ptx(f"{{ .reg .pred p; setp.ne.u32 p, $1, 0; bar.red.{operation} $0, 0, p; }}")


PRIMITIVES: Table = {
    **{
        f"cuda_std::__nvvm_{geometry.value}_{letter}": special(geometry, axis)
        for geometry in Geometry
        for axis, letter in enumerate("xyz")
    },
    "cuda_std::__nvvm_warp_size": lambda _: constant(WARP_SIZE, U32),
    "cuda_std::__nvvm_block_barrier": block_barrier,
    "cuda_std::__nvvm_sync_threads_count": _reducing_barrier("popc.u32"),
    "cuda_std::__nvvm_sync_threads_and": _reducing_barrier("and.pred"),
    "cuda_std::__nvvm_sync_threads_or": _reducing_barrier("or.pred"),
    "cuda_std::__nvvm_grid_fence": fence(Scope.CTA),  # whatever its name and documentation say
    "cuda_std::__nvvm_device_fence": fence(Scope.GPU),
    "cuda_std::__nvvm_system_fence": fence(Scope.SYS),
    "cuda_std::sync_warp::sync": as_ptx("bar.warp.sync $1;"),
    "cuda_std::__nvvm_warp_shuffle": _shuffle,
    **{f"cuda_std::__nvvm_warp_match_any_{n}": as_ptx(f"match.any.sync.b{n} $0, $2, $1;") for n in (32, 64)},
    **{f"cuda_std::__nvvm_warp_match_all_{n}": _match_all(n) for n in (32, 64)},
    "cuda_std::intrinsics::*": mathematics,
    "cuda_std::__assertfail": trap,
    "cuda_std::mem::malloc": unsupported("memory from the device's heap"),
}
