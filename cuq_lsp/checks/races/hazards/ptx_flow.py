"""Follows the branches in the PTX that stock rustc emits for a kernel."""

import re
from functools import cached_property

from cuq_lsp.base.budget import Budget
from cuq_lsp.lower.ptx import NotModelled
from cuq_lsp.lower.ptx.module import functions_reached
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.rust import BuildFailed, CompileError, emit_ptx

BRANCH = re.compile(r"(?:@!?(%\w+)\s+)?bra(?:\.uni)?\s+([\w$]+)")
_STATEMENT = re.compile(r"[\w$]+:(?!:)|[^;\s][^;]*;")


class PtxFlow:
    """One function."""

    def __init__(self, text: str) -> None:
        self.code: list[str] = _STATEMENT.findall(text)

    @cached_property
    def labels(self) -> dict[str, int]:
        return {text[:-1]: position for position, text in enumerate(self.code) if text.endswith(":")}

    def first(self, pattern: re.Pattern[str], start: int) -> set[int]:
        """The position of the first match on each path from `start`."""
        found, seen, pending = set[int](), set[int](), [start]
        while pending:
            position = pending.pop()
            if position in seen or position >= len(self.code):
                continue
            seen.add(position)
            text = self.code[position]
            if pattern.search(text):
                found.add(position)
            elif (branch := BRANCH.match(text)) and branch[2] in self.labels:
                pending += [self.labels[branch[2]], position + 1] if branch[1] else [self.labels[branch[2]]]
            elif text not in ("ret;", "exit;", "trap;"):
                pending.append(position + 1)
        return found


def emitted_functions(context: KernelContext, budget: Budget) -> list[PtxFlow] | None:
    """The kernel and all that it calls in a release build, if that can be had."""
    try:
        functions = functions_reached(emit_ptx(context.compiled, budget), context.source.mir_path)
    except (CompileError, BuildFailed, NotModelled):
        return None
    return [PtxFlow(function.text) for function in functions]
