"""Finds accesses that leave their buffer or are misaligned, and indices that overflow, or proves none do."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial

from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.implicit import IN_BOUNDS, NO_OVERFLOW, one_thread_assumptions
from cuq_lsp.checks.bounds.findings import Findings
from cuq_lsp.checks.bounds.launch_faults import LaunchFaults
from cuq_lsp.checks.bounds.launch_sites import (
    analysed_for_its_launches,
    broken_need,
    decided_sites,
    launch_assumptions,
    left_to_the_caller,
)
from cuq_lsp.checks.bounds.messages import why_open
from cuq_lsp.checks.bounds.obligations import CALLERS_ALIGNMENT, misaligned_local
from cuq_lsp.checks.bounds.outcome import Analysis
from cuq_lsp.checks.bounds.versions import has_same_indices, open_places
from cuq_lsp.checks.check import Check
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.checks.common.wording import site_span
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.checks.proof_verdict import proof_verdict
from cuq_lsp.checks.races.decide import Decider, Question
from cuq_lsp.coq.data import Data
from cuq_lsp.coq.theorems import memory_safety
from cuq_lsp.kernel.stmt import Assume, Because, MemoryStmt
from cuq_lsp.kernel.walk import by_site, statements, unsupported
from cuq_lsp.report.findings import Assumption, CheckName, Code, Verdict
from cuq_lsp.search.outcome import Explored, Inconclusive

_ALIGNED = Assumption(f"pointer arguments are aligned to {CALLERS_ALIGNMENT} bytes", "as CUDA allocates them")
_LIMITED = Assumption("a buffer has fewer than 2^48 bytes", "no GPU addresses more")


class BoundsCheck(Check):
    name = CheckName.BOUNDS
    codes = frozenset([Code.OUT_OF_BOUNDS, Code.MISALIGNED_ACCESS, Code.INDEX_OVERFLOW])

    @classmethod
    def quick_findings(cls, version: Version) -> Iterable[Hashable]:
        return open_places(version)

    @classmethod
    def is_no_worse(cls, before: Version, after: Version) -> bool:
        return has_same_indices(before, after) or super().is_no_worse(before, after)

    def preview(self) -> None:
        """Only if every run of the search for races has stopped at an index, which costs nothing to ask."""
        context, kernel = self._context, self._context.subject.lowered.kernel
        if CheckName.RACES in context.earlier and not context.subject.is_one_thread:
            seen = Decider(context.cache).locate(Question(kernel), context.budget)
            stop = by_site(kernel.body).get(seen.site or 0) if isinstance(seen, Inconclusive) else None
            if isinstance(stop, Assume) and stop.because is Because.BOUNDS:
                self.run()

    def run(self) -> tuple[Verdict, str]:
        context, builder = self._context, self._context.builder
        obligations, analysis = analysed_for_its_launches(context.version)
        findings = Findings(context, obligations, analysis)
        searched = findings.report()
        sites = (
            [] if builder.violation() else decided_sites(context.version, analysis.lowered, analysis.needs)
        )
        LaunchFaults(context, obligations, analysis, findings).report(sites)
        if violation := builder.violation():
            return violation
        if gaps := unsupported(context.subject.lowered.kernel.body):
            return unknown(context, Inconclusive("", gaps[0].site))
        if name := misaligned_local(context.subject.general):
            return Verdict.UNKNOWN, f"the local `{name}` is accessed with more alignment than it has"
        origins = (analysis.lowered.buffer_origins[buffer] for buffer in obligations.accessed)
        if array := next((each.name for each in origins if each.has_allocations), None):
            return Verdict.UNKNOWN, f"the allocations behind `{array}` have no known size"
        needs = left_to_the_caller(analysis.needs, sites)
        builder.needs += (condition_text(need, analysis.lowered) for need in needs)
        builder.assumptions += launch_assumptions(sites)
        assumptions = list(self._assumptions(analysis))
        builder.assumptions += assumptions
        if not findings.allowed and (doubt := broken_need(sites)):
            return unknown(context, Inconclusive(doubt))
        if analysis.proof is None or findings.allowed:
            return self._unproved(analysis, searched or findings.explored(), findings.allowed)
        builder.discharges += {IN_BOUNDS, NO_OVERFLOW} - {each.text for each in assumptions}
        return self._proved(analysis, *analysis.proof)

    def _assumptions(self, analysis: Analysis) -> Iterator[Assumption]:
        lowered = analysis.lowered
        yield from one_thread_assumptions(self._context.subject, lowered)
        if analysis.limits_sizes:
            yield _LIMITED
        accesses = (stmt.access for stmt in statements(lowered.kernel.body) if isinstance(stmt, MemoryStmt))
        for access in accesses:
            origin = lowered.buffer_origins[access.buffer]
            if origin.alignment is None and access.alignment > 1:
                yield _ALIGNED
                break

    def _unproved(
        self, analysis: Analysis, searched: Explored | Inconclusive, allowed: int
    ) -> tuple[Verdict, str]:
        missing = (
            "apart from what is allowed" if allowed else "no proof: could not follow the values in a loop"
        )
        if analysis.open and not allowed:
            claim = analysis.open[0]
            self._context.builder.place = site_span(
                self._context.subject.compiled, analysis.lowered, claim.stmt.site
            )
            missing = f"no proof: {why_open(analysis.lowered, claim)}"
        if isinstance(searched, Inconclusive):
            return Verdict.UNKNOWN, f"{missing}; {searched.reason}"
        return Verdict.BOUNDED, f"{searched.bound}; {missing}"

    def _proved(self, analysis: Analysis, view: Data, refutations: Data) -> tuple[Verdict, str]:
        context, kernel = self._context, analysis.lowered.kernel
        given = ", given its needs" if context.builder.needs else ""
        given += ", as the crate launches it" if len(context.builder.needs) < len(analysis.needs) else ""
        claim = (
            f"every access in bounds and aligned, and no index overflow, for {context.subject.launch}{given}"
        )
        theorem = partial(memory_safety, kernel, analysis.layout, view, refutations)
        return proof_verdict(context, claim, theorem, kernel)
