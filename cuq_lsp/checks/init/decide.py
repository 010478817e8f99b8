"""Runs the prover and the search on one lowered kernel. Every answer is cached by that kernel."""

from collections.abc import Collection
from dataclasses import replace

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.checks.common.launch_arguments import unread_arguments
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.origin import UNINITIALISED, Lowered
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.simplify.selects import as_selects
from cuq_lsp.kernel.stmt import Havoc
from cuq_lsp.kernel.walk import statements, target_of, variables
from cuq_lsp.prove.init.outcome import InitProof, Unsupplied, origins
from cuq_lsp.prove.outcome import SolverOnly
from cuq_lsp.search.outcome import Effort, Explored, Found, Hint, Inconclusive
from cuq_lsp.search.undefined.find import Unordered, brief_search_finds_use, find_use, first_origin

OUT_OF_TIME = Unsupplied("the prover ran out of time")
_PROVERS_SHARE = 0.25  # of the time that is left; the rest is the search's


def has_unmodelled(lowered: Lowered) -> bool:
    """Such a computation has no operands, so a value that it uses seems to be discarded."""
    sites = (stmt.site for stmt in statements(lowered.kernel.body) if isinstance(stmt, Havoc))
    return any(lowered.origins[site].operation != UNINITIALISED for site in sites)


def with_selects(lowered: Lowered) -> Lowered:
    """A branch that only picks a value, as in an argmax, passes an undefined one on without using it."""
    kernel, flow = lowered.kernel, DataFlow(lowered.kernel.body)
    doubtful = flow.ahead(filter(None, map(target_of, origins(kernel).values())))
    body = as_selects(kernel.body, lambda condition: not doubtful.isdisjoint(variables(condition)))
    return replace(lowered, kernel=replace(kernel, body=body))


def proof(version: Version, lowered: Lowered) -> InitProof | SolverOnly | Unsupplied:
    kernel, may_discard = lowered.kernel, not has_unmodelled(lowered)

    def attempt() -> InitProof | SolverOnly | Unsupplied:
        with version.budget.off_the_clock():
            from cuq_lsp.prove.init.prover import prove_init

        return prove_init(
            kernel, Budget(version.budget.remaining() * _PROVERS_SHARE, version.budget.cancelled), may_discard
        )

    try:
        return version.cache.remember(("init proof", kernel, may_discard), attempt)
    except OutOfTime:
        return OUT_OF_TIME


def search(
    version: Version, kernel: Kernel, sites: Collection[int], effort: Effort, hints: tuple[Hint, ...] = ()
) -> Found | Unordered | Explored | Inconclusive:
    unread = unread_arguments(version)  # the host may well pass whole tiles
    key = "init search", kernel, sorted(sites), effort, hints, unread
    return version.cache.remember(
        key, lambda: find_use(kernel, sites, version.budget, hints, effort, may_be_multiples=unread)
    )


def is_suspect(version: Version) -> bool:
    kernel = with_selects(version.subject.lowered).kernel
    sites = origins(kernel).keys()
    return bool(sites) and version.cache.remember(
        ("brief init search", kernel), lambda: brief_search_finds_use(kernel, sites, version.budget)
    )


def quick_origin(version: Version) -> int | None:
    kernel = with_selects(version.subject.lowered).kernel
    if not (sites := origins(kernel).keys()) or version.subject.source.plain:
        return None
    found = version.cache.remember(
        ("init origin", kernel), lambda: (first_origin(kernel, sites, version.budget),)
    )
    return found[0]
