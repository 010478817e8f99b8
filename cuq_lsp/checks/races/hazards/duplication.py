"""Barriers that an optimised build copies into the arms of a branch that threads take differently."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import If, Meet
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.mir.crate import Crate
from cuq_lsp.repair.branches import constructs
from cuq_lsp.repair.cargo_config import rustflag_patch
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.rust import Compiled, CompileError, Dialect, Unit, compile_optimised
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Found, Ignore, Inconclusive, Outcome
from cuq_lsp.search.witness import Violation

_FLAG = "-Zmir-enable-passes=-JumpThreading"
_MESSAGE = (
    "an optimised build copies this barrier into both arms of a branch, where threads then wait for each "
    "other for ever"
)
_ADVICE = f"build with `{_FLAG}`"
_RUST_CUDA_ADVICE = (
    "`CudaBuilder` overrides rustflags, so hide the next condition with `core::hint::black_box`"
)
_CALL = re.compile(r"-> \[return: .*; +// \S+ scope (\d+) at (.*)")
_latest: dict[tuple[Unit, str], Compiled] = {}  # the kernels of one crate are checked in a row


def duplicated_barriers(context: KernelContext, budget: Budget) -> Iterator[Cause]:
    """Asks rustc for the optimised code, and searches that for threads at two copies of one barrier."""
    stmts = context.statements.values()
    meets = (stmt.site for stmt in stmts if isinstance(stmt, Meet) and stmt.mask is None)
    barriers = [site for site in meets if Attribute.UNALIGNED not in context.lowered.origins[site].attributes]
    if not context.compiled.backend.jump_threading or not barriers:
        return
    try:
        released = _released(context.compiled, budget)
    except CompileError:
        return
    unit = context.compiled.unit
    message = f"{_MESSAGE}; {_RUST_CUDA_ADVICE if unit.dialect is Dialect.RUST_CUDA else _ADVICE}"
    repeated = _repeated_calls(released.mir)
    copied = [site for site in barriers if repeated & {*map(_location, context.lowered.origins[site].frames)}]
    for span, branches in _harmful(context, released, copied, budget) if copied else ():
        related = tuple(Related(branch, "the threads part here") for branch in branches)
        candidates = partial(_candidates, context, span)
        # A file outside any package has no settings that say how it is built.
        cause = Cause(Code.COMPILER_HAZARD, span, message, None, candidates, related)
        yield replace(cause, spoils_proof=bool(unit.cargo), is_advice=not unit.cargo)


def _harmful(
    context: KernelContext, released: Compiled, copied: list[int], budget: Budget
) -> Iterator[tuple[Span, list[Span]]]:
    """Barriers, with the branch at fault. If the optimised code cannot be followed, the next test decides."""
    with suppress(CannotLower):
        optimised = _optimised_context(context, released, budget)
        outcome = _search_copies(optimised, budget)
        if isinstance(outcome, Found) and outcome.witness.violation is Violation.DIVERGENCE:
            site = outcome.witness.events[outcome.witness.culprits[0]].site
            dividers = optimised.uniformity.dividers(site)
            yield optimised.span(site), [optimised.span(branch.site) for branch in dividers[-1:]]
        if not isinstance(outcome, Inconclusive):
            return
    for site in copied:
        later = (stmt for at, stmt in context.statements.items() if at > site and isinstance(stmt, If))
        if (test := next(later, None)) and context.uniformity.varies(test.condition):
            yield context.span(site), [context.span(test.site)]


def _released(compiled: Compiled, budget: Budget) -> Compiled:
    key = compiled.unit, compiled.mir
    if key not in _latest:
        _latest.clear()
        _latest[key] = compile_optimised(compiled, budget)
    return _latest[key]


def _location(span: Span) -> str:
    return f"{span.file}:{span.line}:{span.column}: {span.end_line}:{span.end_column}"


def _repeated_calls(mir: str) -> set[str]:
    counts = (Counter(_CALL.findall(body.text)) for body in Crate(mir).items)
    return {location for each in counts for (_, location), copies in each.items() if copies > 1}


def _optimised_context(context: KernelContext, released: Compiled, budget: Budget) -> KernelContext:
    checked, wanted = context.lowered, (context.source.name, context.source.mir_path)
    source = next((each for each in released.kernels if (each.name, each.mir_path) == wanted), context.source)
    lowered = Lowerer(released).lower(source, budget)
    same_arguments = checked.param_names[: len(lowered.param_names)] == lowered.param_names
    requires = tuple(
        condition
        for condition in checked.kernel.requires
        if all(
            same_arguments and part.index < len(lowered.param_names)
            for part in subexpressions(condition)
            if isinstance(part, Param)
        )
    )
    launched = replace(lowered, kernel=replace(lowered.kernel, requires=requires))
    return KernelContext(released, source, simplify(launched, budget))


def _search_copies(optimised: KernelContext, budget: Budget) -> Outcome:
    meets = [site for site, stmt in optimised.statements.items() if isinstance(stmt, Meet)]
    distinct = frozenset((a, b) for a in meets for b in meets if optimised.frames(a) != optimised.frames(b))
    ignore = Ignore(frozenset(optimised.statements.keys() - {*meets}), distinct)
    return find_violation(optimised.lowered.kernel, budget, ignore=ignore)


def _candidates(context: KernelContext, barrier: Span) -> Iterator[Fix]:
    yield from fixes([("Turn off jump threading", rustflag_patch(context.compiled.unit, _FLAG))])
    yield from fixes(_hidden_conditions(context, barrier))


def _hidden_conditions(context: KernelContext, barrier: Span) -> Iterator[tuple[str, Patch]]:
    """The optimiser copies the barrier because it foresees a test that follows it."""
    first = min((site for site in context.statements if context.span(site) == barrier), default=0)
    for site, stmt in context.statements.items():
        if site > first and isinstance(stmt, If) and context.uniformity.varies(stmt.condition):
            for construct in constructs(context, stmt)[:1]:
                if construct.kind == "if_expression" and (test := construct.field("condition")):
                    parts = [part for part in (test.field("left"), test.field("right")) if part]
                    is_chain = (operator := test.field("operator")) and operator.text in ("&&", "||")
                    hidden = (
                        part.replaced(f"core::hint::black_box({part.text})")
                        for part in (parts if is_chain else [test])
                    )
                    yield "Hide the next condition from the optimiser", Patch(tuple(hidden))
