"""Branches on the function that a pointer holds, or on the type that a vtable is for."""

from collections.abc import Callable
from functools import partial

from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine, Outcome
from cuq_lsp.lower.output.graph import OpenPath
from cuq_lsp.lower.values.model import TRUE, Function, Opaque, Pointer, Value
from cuq_lsp.mir.types import Type


def for_each_function(
    machine: Machine, pointer: Value, call: Callable[[Type], list[Outcome]]
) -> list[Outcome]:
    if not isinstance(pointer, Pointer):
        raise Unmodelled(
            f"a call through {pointer.what if isinstance(pointer, Opaque) else 'an unknown pointer'}"
        )

    def call_base(base: object) -> list[Outcome]:
        if not isinstance(base, Function):
            raise Unmodelled("a call through a pointer that is not to a function")
        return call(base.item)

    outcomes: list[Outcome] = []
    targets = machine.storage.cases(pointer)
    rest: OpenPath | None = machine.out.point
    for target in targets:
        if rest:
            machine.out.point = rest
            taken, rest = machine.out.branch(TRUE if target is targets[-1] else target.guard)
            outcomes += machine.attempt(taken, partial(call_base, target.base)) if taken else []
    return outcomes
