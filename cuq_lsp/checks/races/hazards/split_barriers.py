"""Barriers in `asm!` that LLVM copies into the arms of a branch, since rustc does not mark them convergent.

The copies exist only in the emitted PTX, so its branches are followed here. No execution is searched for.
"""

import re
from collections.abc import Iterator
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.checks.races.hazards.ptx_flow import BRANCH, PtxFlow, emitted_functions
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.kernel.stmt import If, Meet
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Code, Fix
from cuq_lsp.rust import Dialect

_MESSAGE = (
    "an optimised build copies this barrier into both arms of a branch that depends on the thread, where "
    "threads may wait for each other for ever; use `_syncthreads`, or `barrier.sync` from sm_70"
)
_ALIGNED = re.compile(r"\bbar(?:\.cta)?\.(?:sync|red)|\bbarrier[\w.]*\.aligned")
_REGISTER = re.compile(r"%\w+")
_DIFFERS = re.compile(r"%tid|%laneid|\batom\.|\bshfl\.")


def split_barriers(context: KernelContext, budget: Budget) -> Iterator[Cause]:
    compiled, suspects = context.compiled, _between_varying_branches(context)
    if compiled.backend.dialect is not Dialect.STOCK or not suspects:
        return
    if any(map(_parts_threads, emitted_functions(context, budget) or ())):
        span, in_package = context.span(suspects[0]), bool(compiled.unit.cargo)
        candidates = partial(_as_unaligned, context, span)
        yield Cause(
            Code.COMPILER_HAZARD,
            span,
            _MESSAGE,
            None,
            candidates,
            spoils_proof=in_package,
            is_advice=not in_package,
        )


def _between_varying_branches(context: KernelContext) -> list[int]:
    """The aligned block barriers in inline PTX, whose origins name an instruction without its operands."""
    origins = context.lowered.origins
    meets = (
        stmt.site for stmt in context.statements.values() if isinstance(stmt, Meet) and stmt.mask is None
    )
    aligned = (site for site in meets if Attribute.UNALIGNED not in origins[site].attributes)
    barriers = [site for site in aligned if " " not in origins[site].ptx]
    branches = (stmt for stmt in context.statements.values() if barriers and isinstance(stmt, If))
    varying = [stmt.site for stmt in branches if context.uniformity.varies(stmt.condition)]
    return [site for site in barriers if varying and varying[0] < site < varying[-1]]


def _parts_threads(function: PtxFlow) -> bool:
    """Whether the two ways out of a branch that depends on the thread lead to different barriers."""
    labels, varying = function.labels, _varying_registers(function.code)
    for position, text in enumerate(function.code):
        if (branch := BRANCH.match(text)) and branch[1] in varying and branch[2] in labels:
            taken, skipped = (function.first(_ALIGNED, at) for at in (labels[branch[2]], position + 1))
            if taken and skipped and taken.isdisjoint(skipped):
                return True
    return False


def _varying_registers(code: list[str]) -> set[str]:
    """An instruction's first register is taken for its result."""
    varying: set[str] = set()
    computing = [
        (text, _REGISTER.findall(text)) for text in code if not text.startswith(("@", "st.", "red."))
    ]
    while True:
        found = {
            registers[0]
            for text, registers in computing
            if registers and (_DIFFERS.search(text) or not varying.isdisjoint(registers[1:]))
        }
        if found <= varying:
            return varying
        varying |= found


def _as_unaligned(context: KernelContext, span: Span) -> Iterator[Fix]:
    old = context.text(span)
    new = re.sub(r"\bbar\.(?!warp)", "barrier.", old).replace(".aligned", "")
    return fixes([("Use an unaligned barrier", Patch((Edit(span, new),)))] if new != old else [])
