"""Blames one of the two racing accesses, and says what is missing between them."""

from collections.abc import Iterator

from cuq_lsp.checks.common.control_flow import ControlFlow
from cuq_lsp.checks.races.data_race.atomic_add import atomic_adds
from cuq_lsp.checks.races.data_race.barriers import barrier_insertions, is_within_warp
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import fixes
from cuq_lsp.report.findings import Code, Fix
from cuq_lsp.search.witness import Act, Witness


def data_race_cause(context: KernelContext, witness: Witness) -> Cause:
    def candidates() -> Iterator[Fix]:
        yield from atomic_adds(context, witness)
        yield from fixes(barrier_insertions(context, witness))

    events = [witness.events[position] for position in sorted(witness.culprits, reverse=True)]
    blamed = min(events, key=lambda event: (context.is_synthetic(event.site), event.act is Act.LOAD))
    return Cause(Code.DATA_RACE, context.span(blamed.site), _missing_link(context, witness), None, candidates)


def _missing_link(context: KernelContext, witness: Witness) -> str:
    first, second = (witness.events[position] for position in witness.culprits)
    accesses = [access_of(context.statements[event.site]) for event in (first, second)]
    atomics = sum(access is not None and access.strong is not None for access in accesses)
    if any(context.lowered.origins[event.site].is_on_tensor_memory for event in (first, second)):
        return "nothing orders the two"
    if atomics == 2:
        return "atomics of different sizes do not protect each other"
    if atomics == 1:
        return "only one of the two is atomic, and nothing orders them"
    if first.thread.block != second.thread.block:
        meets = any(event.act is Act.ARRIVE for event in witness.events)
        return "a barrier orders only the threads of one block" if meets else "nothing orders the two"
    gap = f"no barrier lies between {_ends(context, witness)}"
    in_warp = is_within_warp(context, witness)
    return f"{gap}, and the lanes of a warp do not run in lock-step" if in_warp else gap


def _ends(context: KernelContext, witness: Witness) -> str:
    """Across rounds of a loop, a barrier may well stand between the two lines."""
    flow = ControlFlow(context.compiled, context.lowered, witness)
    one, other = map(flow.round_of, witness.culprits)
    if not (one and other and one.loop == other.loop and abs(one.number - other.number) == 1):
        return "the two"
    earlier, later = (
        "read" if witness.events[position].act is Act.LOAD else "write"
        for position in (witness.culprits if one < other else witness.culprits[::-1])
    )
    return f"the {earlier} in one round of the loop and the {later} in the next"
