"""The primitives of cuda-oxide: the functions of `cuda_device` that its backend replaces by PTX."""

import re

from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.expr import (
    BLOCK,
    BLOCK_COUNT,
    LINEAR_BLOCK,
    RANK,
    Binary,
    Const,
    Geometry,
    Op,
    Special,
    Var,
)
from cuq_lsp.kernel.origin import Attribute, OrderingUse
from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Assign, Scope
from cuq_lsp.lower.dialects.vendor import SHUFFLES, as_ptx, elect, fence, shuffle
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.assembly import inline_ptx
from cuq_lsp.lower.interpreter.atomics import atomic
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.primitive import (
    Call,
    Handler,
    Table,
    block_barrier,
    identity,
    nothing,
    pure,
    special,
    trap,
)
from cuq_lsp.lower.output.emitter import FIRST_LASTING
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.ptx import from_llvm_template
from cuq_lsp.lower.values.model import (
    BOOL,
    U32,
    UNDEFINED,
    Int,
    Pointer,
    Value,
    constant,
    record,
)
from cuq_lsp.mir.types import UNKNOWN, ArrayType, Path, TupleType, Type, named

_REGISTERS = {
    "threadIdx": Geometry.THREAD_IDX,
    "blockIdx": Geometry.BLOCK_IDX,
    "blockDim": Geometry.BLOCK_DIM,
    "gridDim": Geometry.GRID_DIM,
}
_SCOPES = {"Block": Scope.CTA, "Device": Scope.GPU, "System": Scope.SYS}
_ATOMIC_METHODS = ("load", "store", "swap", "fetch_*", "compare_exchange_raw")
_NUMERIC_MODULES = ("float", "convert", "f16", "f16x2", "bf16", "bf16x2", "dotprod", "prmt")
_VARYING_REGISTERS = ("clock*", "globaltimer", "*smid", "*warpid", "gridid", "*_smem_size")
_GRID_SYNC = "*grid::sync"
_GRID_ROUNDS = FIRST_LASTING - 2  # the register that counts a thread's calls of it
_FLAT = {Geometry.THREAD_IDX: RANK, Geometry.BLOCK_IDX: LINEAR_BLOCK, Geometry.GRID_DIM: BLOCK_COUNT}
_DYNAMIC_ALIGNMENT = 16  # the default, which MIR leaves out


def static_buffer(machine: Machine, path: Path, subject: Type, size: int) -> tuple[Buffer, Type] | None:
    """The buffer of a static that is not ordinary global memory, and the type of what it holds."""
    if not isinstance(subject, Path) or subject.segments[0].name != "cuda_device":
        return None
    if subject.name == "SharedArray":  # which has no size of its own
        cells = ArrayType(*subject.arguments[:2])
        return Buffer(Space.SHARED, machine.types.size(cells)), cells
    return (Buffer(Space.SHARED, size), named("u64")) if subject.name == "Barrier" else None


def is_stub(instance: Instance) -> bool:
    """A primitive's Rust body only panics. Following it would make its thread look harmless."""
    return instance.crate == "cuda_device" and not re.search(r"^\s+return;", instance.body.text, re.MULTILINE)


def _atomic(scope: Scope) -> Handler:
    def handler(call: Call) -> Value:
        operation = call.name.removesuffix("_raw")
        first_ordering = len(call.args) - (2 if operation == "compare_exchange" else 1)
        operands = [call.number(i) for i in range(1, first_ordering)]
        # The backend takes an ordering that is not a constant for the strongest.
        orderings = [
            call.ordering(i) or OrderingUse("SeqCst", None) for i in range(first_ordering, len(call.args))
        ]
        kind = operands[0].kind if operation == "store" else call.result_kind
        if _is_in_grid_sync(call):
            return _on_grid_barrier(call, operation, orderings, scope)
        return atomic(call.machine, operation, call.pointer(0), kind, operands, orderings, scope)

    return handler


def _is_in_grid_sync(call: Call) -> bool:
    """A function that only has its name reads no address from the driver."""
    return _GRID_ROUNDS in call.out.starts_at_zero and call.inside(_GRID_SYNC)


def _on_grid_barrier(call: Call, operation: str, orderings: list[OrderingUse], scope: Scope) -> Value:
    """`grid::sync` adds to a word of the driver's, whose top bit flips when the last block has come.

    The provers follow a counter that only grows, so the word is one, and the flip is computed from that.
    """
    counter = call.runtime_buffer("grid barrier", 1)
    if operation == "fetch_add":
        atomic(call.machine, operation, counter, U32, [constant(1, U32)], orderings, scope)
        return constant(0, U32)
    if operation != "load":
        raise Unmodelled("this version of `grid::sync`")
    arrived = atomic(call.machine, operation, counter, U32, [], orderings, scope)
    assert isinstance(arrived, Int)
    has_flipped = Binary(Op.LE, Binary(Op.MUL, BLOCK_COUNT, Var(_GRID_ROUNDS)), arrived.expr)
    return call.returning(Binary(Op.MUL, has_flipped, Const(1 << 31)), 0, 1 << 31)


def _driver_register(call: Call) -> Value:
    """Every thread starts `grid::sync` by reading the two halves of the word's address."""
    if not call.inside(_GRID_SYNC):
        return call.havoc()
    if call.name == "envreg1":
        call.out.starts_at_zero.add(_GRID_ROUNDS)
        call.out.emit(Assign(_GRID_ROUNDS, Binary(Op.ADD, Var(_GRID_ROUNDS), Const(1))))
    return constant(1, call.result_kind)


def _geometry(geometry: Geometry, axis: int) -> Handler:
    """`grid::sync` sees the launch as 1-D: it suits any shape, so it says nothing of the kernel's."""

    def handler(call: Call) -> Value | None:
        if geometry not in _FLAT or not _is_in_grid_sync(call):
            return special(geometry, axis)(call)
        if axis:
            return constant(int(geometry is Geometry.GRID_DIM), U32)
        return call.returning(_FLAT[geometry], 0, U32.highest)

    return handler


def _shared_start(call: Call) -> Pointer:
    array = call.pointer(0)
    if not call.machine.storage.pointers.is_shared(array):
        raise Unmodelled("a `SharedArray` that is not a static of its own")
    return array


def _shared_element(call: Call) -> Value:
    return call.machine.storage.pointers.advance(_shared_start(call), call.number(1), call.generics[0])


def _dynamic_shared(call: Call) -> Value:
    start = call.dynamic_shared(call.generics[0])
    alignment = call.amount(1) if call.generics[1:] else _DYNAMIC_ALIGNMENT
    call.machine.pointers.alignments.setdefault(call.machine.storage.buffer_of(start.targets[0]), alignment)
    return call.machine.storage.pointers.advance(start, call.number(0), named("u8")) if call.args else start


def _ptx_asm(call: Call) -> Value:
    """The arguments are the template, LLVM's constraints, options, and then each input."""
    template = from_llvm_template(call.text(0))
    constraints = [each for each in call.text(1).split(",") if each and each[0] != "~"]
    count = sum(each[0] == "=" for each in constraints)
    types = call.result.elements if count > 1 and isinstance(call.result, TupleType) else (call.result,)
    inputs = {}
    for argument, constraint in enumerate(constraints[count:], 3):
        operand = count + argument - 3
        if constraint in ("C", "n"):  # a piece of the template
            piece = _piece(call, argument, constraint).replace("\\", r"\\")
            template = re.sub(rf"\${operand}(?!\d)", piece, template)
        else:  # a number ties the input to that output
            inputs[int(constraint) if constraint.isdigit() else operand] = call.args[argument]
    outputs = dict(enumerate(types[:count]))
    results = list(inline_ptx(call.machine, template, inputs, outputs, _asm_options(call)).values())
    return record(*results) if count > 1 else results[0] if results else UNDEFINED


def _piece(call: Call, argument: int, constraint: str) -> str:
    """LLVM prints every immediate as signed."""
    if constraint == "C":
        return call.text(argument).rstrip("\0")
    number = call.number(argument)
    if number.known is None:
        raise Unmodelled("inline PTX with a constant that Cuq cannot evaluate")
    return str(wrap(number.kind.bits, number.kind != BOOL, number.known))


def _asm_options(call: Call) -> Attribute:
    options = call.text(2)
    convergence = Attribute.NONE if "may_diverge" in options else Attribute.CONVERGENT
    if "register_only" in options:
        return Attribute.PURE | Attribute.NOMEM | convergence
    return convergence if "~{memory}" in call.text(1) else Attribute.NO_CLOBBER | convergence


def _at_most_threads(call: Call) -> None:
    if call.generics[0] == UNKNOWN:  # it depends on a generic parameter, and rustc prints no value
        return
    x, y, z = BLOCK
    call.promise(Binary(Op.LE, Binary(Op.MUL, Binary(Op.MUL, x, y), z), Const(call.amount(0))))


def _block_is(call: Call) -> None:
    for axis in range(3):
        call.promise(Binary(Op.EQ, Special(Geometry.BLOCK_DIM, axis), Const(call.amount(axis))))


def _domain_is(call: Call) -> None:
    for axis in range(call.amount(0) or 3, 3):
        for size in (Geometry.BLOCK_DIM, Geometry.GRID_DIM):
            call.promise(Binary(Op.EQ, Special(size, axis), Const(1)))


def _unchecked_indexing(call: Call) -> None:
    call.machine.checks_indices = False


def _on_numbers(call: Call) -> Value:
    if all(map(call.machine.types.scalar, call.arg_types)):
        return pure(call)
    raise Unmodelled(f"`{call.name}`, which takes more than numbers")


_ENTRIES: Table = {
    **{
        f"{register}_{letter}": _geometry(geometry, axis)
        for register, geometry in _REGISTERS.items()
        for axis, letter in enumerate("xyz")
    },
    "sync_threads": block_barrier,
    "threadfence_block": fence(Scope.CTA),
    "threadfence": fence(Scope.GPU),
    "threadfence_system": fence(Scope.SYS),
    **{
        f"{prefix}Atomic*::{method}": _atomic(scope)
        for prefix, scope in _SCOPES.items()
        for method in _ATOMIC_METHODS
    },
    "atom_add_f16x2": as_ptx("atom.global.add.noftz.f16x2 $0, [$1], $2;"),
    "atom_add_bf16x2": as_ptx("atom.global.add.noftz.bf16x2 $0, [$1], $2;"),
    "envreg[12]": _driver_register,
    "SharedArray::index*": _shared_element,
    "SharedArray::as_*ptr": _shared_start,
    "DynamicSharedArray::get*": _dynamic_shared,
    "DynamicSharedArray::offset": _dynamic_shared,
    "cvta_generic_to_shared_offset": as_ptx("cvta.to.shared.u64 $0, $1;"),
    "lane_id": as_ptx("mov.u32 $0, %laneid;"),
    **{
        f"lanemask_{side}": as_ptx(f"mov.u32 $0, %lanemask_{side};")
        for side in ("eq", "lt", "le", "gt", "ge")
    },
    "active_mask": as_ptx("activemask.b32 $0;"),
    "sync_mask": as_ptx("bar.warp.sync $1;"),
    **{
        f"shuffle{direction}{kind}_sync": shuffle(mode)
        for direction, mode in zip(("", "_up", "_down", "_xor"), SHUFFLES, strict=True)
        for kind in ("", "_f32", "_u64")
    },
    "all_sync": as_ptx("vote.sync.all.pred $0, $2, $1;"),
    "any_sync": as_ptx("vote.sync.any.pred $0, $2, $1;"),
    "uni_sync": as_ptx("vote.sync.uni.pred $0, $2, $1;"),
    "ballot_sync": as_ptx("vote.sync.ballot.b32 $0, $2, $1;"),
    **{
        f"match_{mode}{kind}_sync": as_ptx(f"match.{mode}.sync.{bits} $0, $2, $1;")
        for mode in ("any", "all")
        for kind, bits in (("", "b32"), ("_i64", "b64"))
    },
    "redux_sync_add": as_ptx("redux.sync.add.u32 $0, $2, $1;"),
    **{f"redux_sync_{op}": as_ptx(f"redux.sync.{op}.b32 $0, $2, $1;") for op in ("and", "or", "xor")},
    **{f"redux_sync_{op}_u32": as_ptx(f"redux.sync.{op}.u32 $0, $2, $1;") for op in ("min", "max")},
    **{f"redux_sync_{op}_i32": as_ptx(f"redux.sync.{op}.s32 $0, $2, $1;") for op in ("min", "max")},
    "elect_sync": elect,
    "__ptx_asm_c": identity,
    "__ptx_asm_out_*": _ptx_asm,
    "__ptx_asm_void_*": _ptx_asm,
    "__launch_bounds_config": _at_most_threads,
    "__launch_contract_block_config": _block_is,
    "__launch_contract_config": _domain_is,
    "__unchecked_indexing_config": _unchecked_indexing,
    **dict.fromkeys(("__unroll_config", "__dynamic_shared_alignment"), nothing),
    **dict.fromkeys(("nanosleep", "breakpoint", "__prof_trigger", "pmevent"), nothing),
    **dict.fromkeys(("trap", "__gpu_assertfail"), trap),
    **dict.fromkeys(("__gpu_vprintf", *_VARYING_REGISTERS), pure),
    **{f"{module}::*": _on_numbers for module in _NUMERIC_MODULES},
    "cvt_*": _on_numbers,
}
PRIMITIVES: Table = {
    **{f"cuda_device::{key}": handler for key, handler in _ENTRIES.items()},
    **{
        f"cuda_intrinsics::sreg::{geometry.value}_{letter}": _geometry(geometry, axis)
        for geometry in Geometry
        for axis, letter in enumerate("xyz")
    },
    **{f"cuda_intrinsics::{module}::*": _on_numbers for module in _NUMERIC_MODULES},
    "*::cuda_oxide_device_extern_*___nv_*": _on_numbers,
}
