"""Looks up a call or a static in the tables of the crate's dialect."""

import functools
from dataclasses import replace
from fnmatch import fnmatchcase

from cuq_lsp.kernel.program import Buffer
from cuq_lsp.lower.dialects import (
    intrinsics,
    llvm,
    oxide,
    oxide_async,
    oxide_matrix,
    oxide_raw,
    rust_cuda,
    stock,
)
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.interpreter.primitive import Call, Handler
from cuq_lsp.lower.values.model import Value
from cuq_lsp.mir.types import Path, Type, named


def _raw_intrinsic(call: Call) -> Value | None:
    """Most have a twin in `cuda_device`."""
    name = oxide_raw.public_name(call)
    for path in (f"cuda_intrinsics::{name}", f"cuda_device::{name}"):
        if handler := _look_up(path):
            return handler(replace(call, path=named(path)))
    raise Unmodelled(f"cuda-oxide's `{name}`")


_PRIMITIVES: list[tuple[list[str], Handler]] = [
    (["cuda_intrinsics", "i[0-9][0-9][0-9][0-9]"], _raw_intrinsic),
    *(
        (key.split("::"), handler)
        for module in (oxide_async, oxide_matrix, oxide, rust_cuda, stock, intrinsics)
        for key, handler in module.PRIMITIVES.items()
    ),
]


def primitive_for(path: Path) -> Handler | None:
    owners = [each.plain + "::" for each in (path.owner, path.trait) if isinstance(each, Path)]
    names = [owner + path.plain for owner in (owners if path.owner else [""])]
    return next(filter(None, map(_look_up, names)), None)


def linked_primitive(symbol: str) -> Handler | None:
    return next((handler for pattern, handler in llvm.LINKED.items() if fnmatchcase(symbol, pattern)), None)


def static_buffer(machine: Machine, path: Path, subject: Type, size: int) -> tuple[Buffer, Type] | None:
    """Where a static lives and what it holds, if a dialect says that it is not ordinary global memory."""
    found = (module.static_buffer(machine, path, subject, size) for module in (oxide, rust_cuda))
    return next(filter(None, found), None)


@functools.lru_cache(maxsize=4096)
def _look_up(name: str) -> Handler | None:
    """The first entry that fits."""
    segments = name.split("::")
    for (crate, *tail), handler in _PRIMITIVES:
        long_enough = len(segments) > len(tail) or crate == "*"
        if long_enough and crate in ("*", segments[0]) and all(map(fnmatchcase, segments[::-1], tail[::-1])):
            return handler
    return None


def requested_alignment(machine: Machine, subject: Type) -> int:
    """cuda-oxide's `SharedArray<T, N, ALIGN>` is aligned by the backend, and not by its type."""
    if isinstance(subject, Path) and subject.segments[0].name == "cuda_device" and subject.arguments[2:]:
        return machine.types.amount(subject.arguments[2])
    return 1
