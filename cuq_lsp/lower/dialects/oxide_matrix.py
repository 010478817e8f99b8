"""cuda-oxide's tensor core functions, as the PTX that its backend emits for them."""

import re
from collections.abc import Callable

from cuq_lsp.lower.dialects.vendor import as_ptx
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.assembly import inline_ptx
from cuq_lsp.lower.interpreter.primitive import Call, Handler, Table
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.model import UNDEFINED, Value, record
from cuq_lsp.mir.types import ArrayType, Path, Type

_SHAPE = re.compile(r"m\d+n\d+(k\d+)?")
_DESCRIPTOR = (
    "{ .reg .u64 a; cvta.to.shared.u64 a, $1; shr.u64 a, a, 4; and.b64 a, a, 0x3FFF;"
    " or.b64 $0, a, 0xC000000800080000; }"
)
_KINDS = dict(enumerate(("f16", "tf32", "f8f6f4", "i8")))
_ELEMENT_KINDS = {"f16": "f16", "bf16": "f16", "tf32": "tf32", "e?m?": "f8f6f4"}


def _layout(call: Call, subject: Type) -> tuple[Type, int | None, bool]:
    """The type of its registers, how many it has if it is an array, and whether a `CuSimd` wraps that."""
    types = call.machine.types
    is_wrapped = isinstance(subject, Path) and subject.name == "CuSimd"
    array = ArrayType(*subject.arguments[:2]) if isinstance(subject, Path) and is_wrapped else subject
    return *types.flat(array), is_wrapped


def _vector(numbers: range) -> str:
    return "{" + ", ".join(f"${number}" for number in numbers) + "}"


def _in_vectors(template: Callable[..., str]) -> Handler:
    """`template` gets the call, the registers of its result in braces, and then those of each argument."""

    def handler(call: Call) -> Value:
        unit, count, is_wrapped = _layout(call, call.result)
        outputs = range(count or int(call.machine.types.scalar(unit) is not None))
        inputs, operands = dict[int, Value](), [_vector(outputs)]
        for value, subject in zip(call.args, call.arg_types, strict=True):
            _, length, wraps = _layout(call, subject)
            numbers = range(first := len(outputs) + len(inputs), first + (length or 1))
            whole = part(value, 0) if wraps else value
            inputs |= {number: part(whole, number - first) if length else whole for number in numbers}
            operands.append(_vector(numbers) if length else f"${first}")
        made = inline_ptx(call.machine, template(call, *operands), inputs, dict.fromkeys(outputs, unit))
        result = record(*made.values()) if count else made.get(0, UNDEFINED)
        return record(result) if is_wrapped else result

    return handler


def _rows(call: Call) -> str:
    """The mnemonic of `ldmatrix` or `stmatrix`."""
    opcode, *words = call.name.split("_")
    shape = next(filter(_SHAPE.fullmatch, words), "m8n8")
    options = ".".join(word for word in words if re.fullmatch(r"x\d|trans", word))
    return f"{opcode}.sync.aligned.{shape}.{options}.{'b16' if shape == 'm8n8' else 'b8'}"


def _multiply(call: Call, result: str, c: str, a: str, b: str, *sparsity: str) -> str:
    words = call.name.split("_")
    shape = next(filter(_SHAPE.fullmatch, words), "")
    mnemonic = f"mma{'.sp' * bool(sparsity)}.sync.aligned.{shape}{'.f64' * ('f64' in words)}"
    return f"{mnemonic} {', '.join((result, a, b, c, *sparsity))};"


def _warpgroup_multiply(call: Call) -> None:
    """It accumulates in place."""
    storage, types, element = call.machine.storage, call.machine.types, call.name.rpartition("_")[2]
    if element == "tf32":  # no instruction has the shape in its name
        raise Unmodelled(f"tensor cores (`{call.name}`)")
    subject = types.pointee(call.arg_types[0])
    unit, count = types.flat(subject)
    before, numbers = storage.read(call.pointer(0), subject), range(count or 0)
    inputs = dict(enumerate([*(part(before, number) for number in numbers), *call.args[1:]]))
    template = (
        f"wgmma.mma_async.sync.aligned.m64n64k16.f32.{element}.{element} "
        f"{_vector(numbers)}, ${len(numbers)}, ${len(numbers) + 1}, 1, 1, 1, 0, 0;"
    )
    results = inline_ptx(call.machine, template, inputs, dict.fromkeys(numbers, unit))
    storage.write(call.pointer(0), subject, record(*results.values()))


def _transfer(call: Call, result: str, address: str, *rest: str) -> str:
    """`tcgen05.ld` and `st`. The rest is the distance between the halves, if it has two, and the data."""
    _, action, shape, *words = call.name.strip("_").split("_")
    repeats = next((word for word in words if word[0] == "x"), "x1")
    packing = {"pack16": ".pack::16b", "unpack16": ".unpack::16b"}.get(words[-1], "")
    place = f"[{address}], {call.amount(0)}" if call.generics else f"[{address}]"
    operands = (result, place, *rest) if action == "ld" else (place, *rest)
    return f"tcgen05.{action}.sync.aligned.{shape}.{repeats}{packing}.b32 {', '.join(operands)};"


def _selected(call: Call) -> Value | None:
    """A multiplication whose last arguments, or const arguments, give its kind and then its group."""
    kind, group = (call.amount(at) if call.generics else call.number(5 + at).known for at in range(2))
    if kind is None or kind not in _KINDS:
        raise Unmodelled(f"tensor cores (`{call.name}`)")
    options = "ws.cta_group::1" if "_ws_" in call.name else f"cta_group::{group}"
    a = "$2" if call.name.endswith("shared") else "[$2]"
    return as_ptx(f"tcgen05.mma.{options}.kind::{_KINDS[kind]} [$1], {a}, $3, $4, $5;")(call)


_IN_GROUP = {
    "alloc": "alloc.{}.sync.aligned.shared::cta.b32 [$1], $2",
    "dealloc": "dealloc.{}.sync.aligned.b32 $1, $2",
    "relinquish_alloc_permit": "relinquish_alloc_permit.{}.sync.aligned",
    "commit": "commit.{}.mbarrier::arrive::one.shared::cluster.b64 [$1]",
    "commit_shared_cluster": "commit.{}.mbarrier::arrive::one.shared::cluster.b64 [$1]",
    "commit_multicast": "commit.{}.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [$1], $2",
    "cp_smem_to_tmem": "cp.{}.128x256b [$1], $2",
    "mma_f16": "mma.{}.kind::f16 [$1], $2, $3, $4, $5",
}
_ENTRIES: Table = {
    "ldmatrix_*": _in_vectors(lambda call, result, row: f"{_rows(call)} {result}, [{row}];"),
    "stmatrix_*": _in_vectors(
        lambda call, _, row, *data: (
            f"{_rows(call)} [{row}], {{{', '.join(each.strip('{}') for each in data)}}};"
        )
    ),
    "movmatrix_trans_b16": as_ptx("movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;"),
    **dict.fromkeys(("mma_m*", "mma_sp_*"), _in_vectors(_multiply)),
    "make_smem_desc": as_ptx(_DESCRIPTOR),
    "wgmma_fence": as_ptx("wgmma.fence.sync.aligned;"),
    "wgmma_commit_group": as_ptx("wgmma.commit_group.sync.aligned;"),
    "*wgmma_wait_group": lambda call: as_ptx(
        f"wgmma.wait_group.sync.aligned {'$1' if call.args else call.amount(0)};"
    )(call),
    "wgmma_mma_m64n64k16_f32_*": _warpgroup_multiply,
    **{
        f"tcgen05_{name}{suffix}": as_ptx(f"tcgen05.{template.format(f'cta_group::{group}')};")
        for name, template in _IN_GROUP.items()
        for group, suffix in ((1, ""), (2, "_cg2"))
    },
    **{
        f"tcgen05_fence_{side}_thread_sync": as_ptx(f"tcgen05.fence::{side}_thread_sync;")
        for side in ("before", "after")
    },
    **dict.fromkeys(("*tcgen05_ld_*", "*tcgen05_st_*"), _in_vectors(_transfer)),
    "tcgen05_load_wait": as_ptx("tcgen05.wait::ld.sync.aligned;"),
    "tcgen05_store_wait": as_ptx("tcgen05.wait::st.sync.aligned;"),
    **{
        f"tcgen05_mma_ws_{element}": as_ptx(
            f"tcgen05.mma.ws.cta_group::1.kind::{kind} [$1], [$2], $4, $5, $6;"
        )
        for element, kind in _ELEMENT_KINDS.items()
    },
    **{f"*tcgen05_mma_{name}": _selected for name in ("shared", "tensor", "ws_shared", "ws_tensor")},
}
PRIMITIVES: Table = {f"cuda_device::{name}": handler for name, handler in _ENTRIES.items()}
