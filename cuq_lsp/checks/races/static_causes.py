"""Runs the detectors that need no race in the kernel as written: invalid orderings, hazards, lock-step."""

from collections.abc import Callable, Iterator

from cuq_lsp.assume.split_warps import split_barrier
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.common.wording import line_note, site_span
from cuq_lsp.checks.races.hazards.assembly import assembly_suspects
from cuq_lsp.checks.races.hazards.duplication import duplicated_barriers
from cuq_lsp.checks.races.hazards.non_coherent import non_coherent_suspects
from cuq_lsp.checks.races.hazards.references import reference_suspects
from cuq_lsp.checks.races.hazards.reordering import Suspect
from cuq_lsp.checks.races.hazards.split_barriers import split_barriers
from cuq_lsp.checks.races.hazards.sunk_loads import sunk_load_suspects
from cuq_lsp.checks.races.lockstep.suspects import lockstep_suspects
from cuq_lsp.checks.races.ordering.invalid import invalid_orderings
from cuq_lsp.kernel.expr import ZERO, Const
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import LARGEST_COUNT, Kernel
from cuq_lsp.kernel.stmt import Open, Operate, Queue, Signal
from cuq_lsp.kernel.walk import statements
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.rust import Compiled, KernelSource


def static_causes(compiled: Compiled, source: KernelSource, lowered: Lowered, budget: Budget) -> list[Cause]:
    """Invalid orderings and the hazards that can be shown, each place once."""
    context = KernelContext(compiled, source, lowered)
    found = [
        *invalid_orderings(context),
        *duplicated_barriers(context, budget),
        *split_barriers(context, budget),
        *filter(None, (suspect.demonstrate(budget) for suspect in _suspects(context, budget))),
    ]
    return list({(cause.code, cause.span): cause for cause in found}.values())


def remaining_doubt(context: KernelContext, proves: Callable[[Kernel], bool], budget: Budget) -> str | None:
    """Why a proof of the kernel may not hold of its compiled code. That no harm was found is not enough."""
    suspects = _suspects(context, budget)
    doubtful = (each for each in suspects if not (each.worst_case and proves(each.worst_case())))
    return next((each.doubt for each in doubtful), None)


def unmodelled_rule(subject: Subject) -> str | None:
    """One of PTX that the kernel may break, and that no proof speaks of."""
    lowered = subject.lowered
    if _may_overfill(lowered):
        return "`cp.async.mbarrier.arrive` may take an mbarrier's pending count out of range"
    if lowered.doubt or (site := split_barrier(lowered, subject.preconditions)) is None:
        return lowered.doubt or None
    line = line_note(site_span(subject.compiled, lowered, site))
    return f"only some lanes of a warp may come to a barrier that counts warps{line}"


def _may_overfill(lowered: Lowered) -> bool:
    """The model counts what that adds as bytes, apart from the arrivals."""
    operations = [stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, Operate)]
    counts = (each.operands[2] for each in operations if isinstance(each.operation, Open))
    return any(
        isinstance(each.operation, Signal)
        and each.operation.after is Queue.COPIES
        and each.operands[2] == ZERO
        for each in operations
    ) and not all(isinstance(count, Const) and count.value <= LARGEST_COUNT // 2 for count in counts)


def _suspects(context: KernelContext, budget: Budget) -> Iterator[Suspect]:
    yield from reference_suspects(context)
    yield from assembly_suspects(context)
    yield from non_coherent_suspects(context)
    yield from sunk_load_suspects(context, budget)
    yield from lockstep_suspects(context, budget)
