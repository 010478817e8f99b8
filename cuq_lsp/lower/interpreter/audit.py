"""Checks that a call which lowering replaces by its own statements loses no barrier or atomic of the IR."""

import re
from collections.abc import Callable, Sequence

from cuq_lsp.ir.module import Effect, Kind, Module
from cuq_lsp.kernel.stmt import Fence, Meet, Stmt, Unsupported
from cuq_lsp.kernel.walk import access_of, statements
from cuq_lsp.lower.errors import Disagreement

_MEETING = re.compile(r"llvm\.nvvm\.(bar|barrier\d*|shfl|vote|match|redux)(\..*)?")
_FENCE = re.compile(r"llvm\.nvvm\.(membar|fence)\..*")


def audit(module: Module, name: str, call: Effect, emitted: Sequence[Stmt]) -> None:
    replaced = module.functions.get(call.symbol)
    for effect in replaced.effects if replaced else [call]:
        is_it = _test_for(effect)
        if is_it and not any(
            is_it(each) or isinstance(each, Unsupported) for each in statements(tuple(emitted))
        ):
            raise Disagreement(f"`{name}` synchronises in the IR and not as it was lowered")


def _test_for(effect: Effect) -> Callable[[Stmt], bool] | None:
    if _MEETING.fullmatch(effect.symbol):
        return lambda stmt: isinstance(stmt, Meet)
    if effect.kind is Kind.ATOMIC or _FENCE.fullmatch(effect.symbol):
        return lambda stmt: isinstance(stmt, Fence) or bool((access := access_of(stmt)) and access.strong)
    return None
