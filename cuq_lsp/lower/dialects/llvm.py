"""The intrinsics of LLVM that a crate declares for itself with `#[link_name = "llvm.nvvm..."]`."""

from cuq_lsp.lower.dialects.vendor import SHUFFLES, as_ptx
from cuq_lsp.lower.interpreter.primitive import (
    Call,
    Handler,
    Table,
    block_barrier,
    mathematics,
    nothing,
    pure,
    trap,
)
from cuq_lsp.lower.values.model import Value

_MATHEMATICS = (
    "abs add ceil copysign cos div ex2 exp exp2 fabs floor fma fmax fmin fmuladd lg2 log log10 log2 maxnum "
    "minnum mul mulhi pow powi prmt rcp rint round rsqrt saturate sin sqrt tanh trunc"
)


def _special_register(call: Call) -> Value | None:
    register = call.symbol.partition(".sreg.")[2].replace("lanemask.", "lanemask_")
    return as_ptx(f"mov.u{call.result_kind.bits} $0, %{register};")(call)


def _with_predicate(instruction: str, position: int) -> Handler:
    """The instruction tests `p`, which is set from an argument. A result of `q` is a predicate too."""
    result = "selp.u32 $0, 1, 0, q;" if " q," in instruction else ""
    return as_ptx(f"{{ .reg .pred p, q; setp.ne.u32 p, ${position}, 0; {instruction}; {result} }}")


def _aligned_barrier(call: Call) -> Value | None:
    """LLVM renames `barrier0` to this one, and supplies the number itself."""
    return as_ptx("bar.sync $1;" if call.args else "bar.sync 0;")(call)


def _reducing_barrier(call: Call) -> Value | None:
    """Likewise for `barrier0.popc` and its kin."""
    operation, number = call.symbol.split(".")[5], "$1" if len(call.args) > 1 else "0"
    reduction = "popc.u32 $0" if operation == "popc" else f"{operation}.pred q"
    return _with_predicate(f"bar.red.{reduction}, {number}, p", len(call.args))(call)


_NVVM: Table = {
    "read.ptx.sreg.*": _special_register,
    "barrier0": block_barrier,
    "barrier0.popc": _with_predicate("bar.red.popc.u32 $0, 0, p", 1),
    "barrier.cta.red.*.aligned.all": _reducing_barrier,
    **{f"barrier0.{op}": _with_predicate(f"bar.red.{op}.pred q, 0, p", 1) for op in ("and", "or")},
    **dict.fromkeys(("bar.sync", "barrier.cta.sync.aligned.all"), _aligned_barrier),
    **dict.fromkeys(("barrier.sync", "barrier.cta.sync.all"), as_ptx("barrier.sync $1;")),
    "activemask": as_ptx("activemask.b32 $0;"),
    "bar.warp.sync": as_ptx("bar.warp.sync $1;"),
    **{f"membar.{level}": as_ptx(f"membar.{level};") for level in ("cta", "gl", "sys")},
    **{f"shfl.sync.{mode}.[if]32": as_ptx(f"shfl.sync.{mode}.b32 $0, $2, $3, $4, $1;") for mode in SHUFFLES},
    "vote.ballot.sync": _with_predicate("vote.sync.ballot.b32 $0, p, $1", 2),
    **{
        f"vote.{mode}.sync": _with_predicate(f"vote.sync.{mode}.pred q, p, $1", 2)
        for mode in ("all", "any", "uni")
    },
    **{f"match.any.sync.i{bits}": as_ptx(f"match.any.sync.b{bits} $0, $2, $1;") for bits in (32, 64)},
    "nanosleep": nothing,
    **{f"{name}.*": mathematics for name in _MATHEMATICS.split()},
}

LINKED: Table = {
    **{f"llvm.nvvm.{name}": handler for name, handler in _NVVM.items()},
    **{f"llvm.{name}.f*": mathematics for name in _MATHEMATICS.split()},
    "llvm.trap": trap,
    # What `spin_loop` becomes in code that is compiled for the host.
    **dict.fromkeys(("llvm.x86.sse2.pause", "llvm.aarch64.isb"), nothing),
    "vprintf": pure,  # it reads its format and a packed copy of its arguments, which are the thread's own
    "__nv_*": mathematics,
}
