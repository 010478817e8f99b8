"""The functions and methods of `core` and cuda-oxide that make or pass on a size."""

import re

from cuq_lsp.kernel.expr import ZERO, Const, Op
from cuq_lsp.rust.host.symbols import Symbols
from cuq_lsp.rust.host.values import (
    DeviceBuffer,
    DevicePointer,
    Number,
    TensorMap,
    Unknown,
    Value,
    binary,
    converted,
    div_ceil,
    item_type_of,
    member,
    primitive,
)

_THREADS_PER_BLOCK = Const(256)  # what cuda-oxide's `LaunchConfig::for_num_elems` picks
_UNWRAPPING = ("unwrap", "expect", "map_err", "context", "with_context")
_FROM_HOST = ("from_host", "from_host_async_unchecked")


def method_result(symbols: Symbols, receiver: Value, method: str, arguments: list[Value]) -> Value | None:
    if method in (*_UNWRAPPING, "clone", "cast_elem"):
        return None if isinstance(receiver, Unknown) else receiver
    if isinstance(receiver, TensorMap):
        return receiver if method in ("assume_init", "cu_deviceptr", "as_slice") else None
    if method == "len":
        count = symbols.length(receiver)
        return Number(count) if count else None
    if isinstance(receiver, DeviceBuffer):
        scalar = primitive(receiver.item_type)
        if scalar is None or method not in ("cu_deviceptr", "num_bytes"):
            return None
        size = binary(Op.MUL, receiver.count, Const(scalar.bits // 8))
        return DevicePointer(size) if method == "cu_deviceptr" else Number(size)
    if method in ("into", "try_into") and isinstance(receiver, Number) and receiver.is_integer:
        return Number(converted(receiver.expr))
    if method in ("min", "max") and len(arguments) == 1:
        return symbols.arithmetic(Op(method), receiver, arguments[0])
    if method in ("div_ceil", "next_multiple_of") and len(arguments) == 1:
        value, step = symbols.number(receiver), symbols.number(arguments[0])
        if value is None or step is None or step == ZERO:
            return None
        steps = div_ceil(value, step)
        return Number(steps if method == "div_ceil" else binary(Op.MUL, steps, step))
    return None


def function_result(symbols: Symbols, path: str, generics: str, arguments: list[Value]) -> Value | None:
    owner_generics = re.search(r"::<(.*)>", path)
    *_, owner, name = ["", *re.sub(r"::<.*>", "", path).split("::")]
    if path == "Ok" and len(arguments) == 1:
        return arguments[0]
    if name == "size_of" and (scalar := primitive(generics)):
        return Number(Const(scalar.bits // 8))
    item_type = owner_generics[1] if owner_generics else ""
    match owner, name, arguments:
        case _, "transmute" | "transmute_copy", [TensorMap() as data]:
            return data
        case "DeviceBuffer", _, [_, TensorMap() as data] if name in _FROM_HOST:
            return data
        case "DeviceBuffer", "zeroed" | "uninitialized_async", [_, count] if length := symbols.number(count):
            return DeviceBuffer(length, item_type)
        case "DeviceBuffer", _, [_, data] if name in _FROM_HOST and (length := symbols.length(data)):
            return DeviceBuffer(length, item_type or item_type_of(data))
        case "RowWidth" | "RowWidthOwned", "new", [buffer, width] if length := symbols.length(buffer):
            return {"len()": Number(length), "space": width}  # as the kernel's `DisjointSlice` has them
        case "LaunchConfig", "for_num_elems", [count] if length := symbols.number(count):
            return _config(
                Number(div_ceil(length, _THREADS_PER_BLOCK)), Number(_THREADS_PER_BLOCK), Number(ZERO), 1
            )
        case "LaunchConfig1D" | "LaunchConfig2D" | "LaunchConfig3D", "new", [grid, block, shared_bytes]:
            return _config(grid, block, shared_bytes, int(owner[-2]))
        case _, "from" | "try_from", [value] if re.fullmatch(r"[iu](\d+|size)", owner) and (
            number := symbols.number(value)
        ):
            return Number(converted(number))
    return None


def _config(grid: Value, block: Value, shared_bytes: Value, axes: int) -> Value:
    def extents(given: Value) -> Value:
        named = {"0": given} if axes == 1 else {str(at): member(given, str(at)) for at in range(axes)}
        filled = dict.fromkeys("012", Number(Const(1))) | named
        return {axis: extent for axis, extent in filled.items() if extent is not None}

    return {"grid_dim": extents(grid), "block_dim": extents(block), "shared_mem_bytes": shared_bytes}
