"""Searches a kernel with the values of one of the crate's launches, and reports a fault at that launch."""

from dataclasses import replace

from cuq_lsp.assume.slices import lengths_of
from cuq_lsp.checks.bounds.faults import HUGE_INDEX, Fault, FaultSearch
from cuq_lsp.checks.bounds.findings import Findings
from cuq_lsp.checks.bounds.launch_sites import Site, joined
from cuq_lsp.checks.bounds.messages import FaultText
from cuq_lsp.checks.bounds.obligations import Obligations, obligations
from cuq_lsp.checks.bounds.outcome import Analysis
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.kernel.dataflow import BufferValue, DataFlow, Source
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Param, Special
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Assert, Exit, Return
from cuq_lsp.kernel.walk import by_site, statements
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.report.findings import Diagnostic, Related, Severity
from cuq_lsp.search.outcome import Effort

_MOST_SEARCHED = 4
_SIZE_OF = {Geometry.THREAD_IDX: Geometry.BLOCK_DIM, Geometry.BLOCK_IDX: Geometry.GRID_DIM}
_UNTOLD = "The fault also needs particular contents, or values that the source does not tell."


class LaunchFaults:
    def __init__(
        self, context: CheckContext, found: Obligations, analysis: Analysis, findings: Findings
    ) -> None:
        self._context, self._subject, self._builder = context, context.subject, context.builder
        self._obligations, self._analysis, self._findings = found, analysis, findings

    def report(self, sites: list[Site]) -> None:
        """A launch that breaks no condition may still fault at an access that no need covers."""
        breaking = [site for site in sites if site.broken]
        others = [site for site in sites if not site.broken and self._has_unproved_access()]
        for position, site in enumerate((*breaking, *others)):
            if not (position < _MOST_SEARCHED and self._report(site)) and site.broken:
                self._builder.assumptions.append(site.as_assumption())
                self._builder.is_repeatable = False  # its text has a line, which an edit may move

    def _has_unproved_access(self) -> bool:
        """The analysis leaves it open, or lets its failed index check stay a panic."""
        before, after = (
            sum(isinstance(stmt, Assert) for stmt in statements(each.lowered.kernel.body))
            for each in (self._obligations, self._analysis)
        )
        return bool(self._analysis.open) or after < before

    def _report(self, site: Site) -> bool:
        unbroken = [condition for condition, answer in site.answers.items() if answer is not False]
        stated = [condition.expr for condition in unbroken if condition.reason]
        values = site.facts.example([condition.expr for condition in unbroken]) or site.facts.example(stated)
        if values is None:
            return False
        found = self._obligations_at(site)
        fault = self._search(found, values)
        if fault is None or not (site.broken or _rests_on_the_site(fault, site)):
            return False
        text = FaultText(self._subject, found, fault)
        diagnostic = _at_the_launch(text, site, is_certain=_rests_on_the_site(fault, site))
        if self._builder.allows(diagnostic, text.buffer):
            self._findings.allowed += 1
        else:
            self._findings.report_fault(fault, diagnostic)
        return True

    def _obligations_at(self, site: Site) -> Obligations:
        """With every length, and without what the site breaks, on which the simplifier may have relied."""
        found, facts, widest = self._obligations, self._subject.preconditions, self._analysis.lowered
        if dropped := {each.expr for each in site.broken if each.reason}:
            loosened = replace(
                facts,
                sizes={
                    axis: size for axis, size in facts.sizes.items() if _pin(axis, size.value) not in dropped
                },
                requires=[expr for expr in facts.requires if expr not in dropped],
                limits=[expr for expr in facts.limits if expr not in dropped],
            )
            found = obligations(replace(self._subject, preconditions=loosened), self._context.budget)
        kernel = replace(found.lowered.kernel, params=widest.kernel.params)
        return replace(found, lowered=replace(found.lowered, kernel=kernel, param_names=widest.param_names))

    def _search(self, found: Obligations, values: dict[Expr, int]) -> Fault | None:
        """A buffer that the site says nothing of is as long as it needs to be."""
        ample: dict[Expr, int] = dict.fromkeys(lengths_of(found.lowered).values(), HUGE_INDEX)
        search = FaultSearch(found, self._context.cache, [_pin(*each) for each in (ample | values).items()])
        keys = {(site, aspect) for site in found.statements for aspect in Aspect}
        outcome = search.find(keys, self._context.budget, Effort.THOROUGH)
        return outcome if isinstance(outcome, Fault) else None


def _pin(leaf: Expr, value: int) -> Expr:
    return Binary(Op.EQ, leaf, Const(value))


def _rests_on_the_site(fault: Fault, site: Site) -> bool:
    """Whether nothing else decides it. A symbol counts only if a condition fails for all its values."""
    body, given = fault.searched.kernel.body, site.facts.given
    jumps = (stmt for stmt in statements(body) if isinstance(stmt, Exit | Return))
    sources = DataFlow(body).slice([by_site(body)[fault.witness.events[-1].site], *jumps]).values

    def is_told(source: Source) -> bool:
        if isinstance(source, BufferValue):
            return fault.kernel.buffers[source.buffer].space is not Space.GLOBAL
        if isinstance(source, Special):
            source = Special(_SIZE_OF.get(source.geometry, source.geometry), source.axis)
        if isinstance(source, Param | Special):
            return source in given and (bool(site.broken) or isinstance(given[source], Const))
        return True

    return all(map(is_told, sources))


def _at_the_launch(text: FaultText, site: Site, *, is_certain: bool) -> Diagnostic:
    is_fixed = all(isinstance(value, Const) for value in site.facts.given.values())
    breaks = (
        f"This launch breaks `{joined(site.broken)}`{'' if is_fixed else ', whatever values the host has'}."
    )
    caveat = " ".join([breaks] * bool(site.broken) + [_UNTOLD] * (not is_certain))
    inside = text.diagnostic(Severity.ERROR if is_certain else Severity.WARNING, caveat)
    related = (Related(inside.span, "the kernel faults here"), *inside.related)
    return replace(inside, span=site.facts.launch.span, related=related)
