"""Searches for executions that break the open claims, and reports each cause once, with its fixes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.checks.bounds.faults import ClaimKey, Fault, FaultSearch
from cuq_lsp.checks.bounds.fixes import code_fixes
from cuq_lsp.checks.bounds.masks import masking_sizes
from cuq_lsp.checks.bounds.messages import FaultText
from cuq_lsp.checks.bounds.obligations import Obligations
from cuq_lsp.checks.bounds.outcome import REAL_MEMORY, Analysis, OpenClaim, at_most
from cuq_lsp.checks.bounds.versions import open_places
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.common.comment_fixes import require
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.common.validation.version import Version, places_by_site
from cuq_lsp.coq.theorems import bounds_refutation
from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.stmt import Assert, MemoryStmt
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.report.findings import Code, Diagnostic, Fix, Severity
from cuq_lsp.search.outcome import Effort, Explored, Inconclusive

_MOST_REPORTED = 4
_MOST_ALLOWED = 24
_ORDINARY_MEMORY = 1 << 30  # an overflow within this much is an error
_TABLE_SIZE = 256
_MASKED = "the mask of an index suits only some sizes, which no need can say (state the size with `requires`)"


class Findings:
    def __init__(self, context: CheckContext, obligations: Obligations, analysis: Analysis) -> None:
        self._context, self._obligations, self._analysis = context, obligations, analysis
        self._builder, self._subject = context.builder, context.subject
        self._open = {(claim.stmt.site, claim.aspect): claim for claim in analysis.open}
        self._realistic = (*at_most(REAL_MEMORY, obligations.known_layout.values()), *_modest(obligations))
        self._doubt: Inconclusive | None = None
        self.allowed = 0

    def report(self) -> Explored | Inconclusive | None:
        """What the search saw, if it had something to look for."""
        reportable = {key for key, claim in self._open.items() if claim.is_reportable}
        searched = self._search(self._fault_search(), reportable, Effort.THOROUGH) if reportable else None
        if (wrapped := self._analysis.wrapped) and not self._builder.diagnostics:
            keys = {(stmt.site, aspect) for stmt in wrapped for aspect in (Aspect.END, Aspect.ASSERTION)}
            self._search(FaultSearch(self._obligations, self._context.cache, (), wrapped), keys, Effort.QUICK)
        return self._doubt or searched

    def explored(self) -> Explored | Inconclusive:
        outcome = self._fault_search().find((), self._context.budget, Effort.QUICK)
        assert not isinstance(outcome, Fault)
        return outcome

    def report_fault(self, fault: Fault, diagnostic: Diagnostic, fixes: Iterable[Fix] = ()) -> None:
        refutation = partial(bounds_refutation, fault.kernel, fault.layout, fault.witness)
        with self._context.replaying(refutation, diagnostic) as position:
            self._builder.diagnostics[position] = replace(diagnostic, fixes=tuple(fixes))

    def _fault_search(self) -> FaultSearch:
        unproved = [claim.stmt for claim in self._open.values()]
        return FaultSearch(self._obligations, self._context.cache, self._realistic, must_run=unproved)

    def _search(
        self, search: FaultSearch, keys: set[ClaimKey], effort: Effort
    ) -> Explored | Inconclusive | None:
        while keys and len(self._builder.diagnostics) < _MOST_REPORTED and self.allowed <= _MOST_ALLOWED:
            outcome = search.find(keys, self._context.budget, effort)
            if not isinstance(outcome, Fault):
                return outcome
            if self._needs_an_unusual_size(outcome):
                self._doubt = Inconclusive(_MASKED, outcome.stmt.site)
                keys = {key for key in keys if not self._shares_cause(key, outcome, False)}
                continue
            is_reported = self._report(outcome)
            effort = Effort.QUICK if is_reported else effort
            keys = {key for key in keys if not self._shares_cause(key, outcome, is_reported)}
        return None

    def _shares_cause(self, key: ClaimKey, fault: Fault, is_reported: bool) -> bool:
        """An `allow` covers only its line, and a finding every access to its buffer."""
        stmt, origins = self._obligations.statements[key[0]], self._obligations.lowered.origins
        same_buffer = self._obligations.owner(stmt) == self._obligations.owner(fault.stmt)
        same_place = origins[stmt.site].frames[-1:] == origins[fault.stmt.site].frames[-1:]
        return same_buffer and (same_place or is_reported)

    def _report(self, fault: Fault) -> bool:
        text = FaultText(self._subject, self._obligations, fault)
        claim = None if fault.is_wrapped else self._open[fault.stmt.site, fault.aspect]
        cure = [condition_text(each, self._analysis.lowered) for each in claim.cure] if claim else []
        severity, caveat = self._severity(fault, text, cure)
        if claim and claim.by_contents:
            severity, caveat = Severity.WARNING, "This needs particular contents of a buffer."
        diagnostic = text.diagnostic(severity, caveat)
        if self._builder.allows(diagnostic, text.buffer):
            self.allowed += 1
            return False
        fixes = self._fixes(fault, claim, cure) if claim else ()
        self.report_fault(fault, self._builder.with_allow_hints(diagnostic, text.buffer), fixes)
        return True

    def _severity(self, fault: Fault, text: FaultText, cure: list[str]) -> tuple[Severity, str]:
        unless = f"That breaks `{' && '.join(cure)}`, which nothing requires." if cure else ""
        if text.code is Code.INDEX_OVERFLOW:
            is_ordinary = text.stated_bytes < _ORDINARY_MEMORY and not (cure and fault.value < 0)
            return Severity.ERROR if is_ordinary else Severity.WARNING, unless
        if cure:
            return Severity.WARNING, unless
        is_guessed = bool(self._subject.preconditions.guessed)
        if is_guessed and self._is_fixed_size(fault) and fault.witness.events[-1].thread.rank:
            return Severity.WARNING, "The size of the block is inferred, not declared."
        return Severity.ERROR, ""

    def _needs_an_unusual_size(self, fault: Fault) -> bool:
        """The size in a mask is meant to be a power of two and not tiny, unless it is stated."""
        stmt = fault.stmt
        index = stmt.access.offset if isinstance(stmt, MemoryStmt) else stmt.value
        sizes = masking_sizes(self._obligations.lowered.kernel, index)
        if not sizes:
            return False
        usual = (*self._realistic, *(Binary(Op.EQ, size, Const(_TABLE_SIZE)) for size in sizes))
        search = FaultSearch(self._obligations, self._context.cache, usual, must_run=[stmt])
        outcome = search.find({(stmt.site, fault.aspect)}, self._context.budget, Effort.QUICK)
        return not isinstance(outcome, Fault)

    def _is_fixed_size(self, fault: Fault) -> bool:
        stmt = fault.stmt
        if isinstance(stmt, MemoryStmt):
            return fault.aspect is Aspect.END and isinstance(fault.layout[stmt.access.buffer].length, Const)
        return isinstance(stmt, Assert) and isinstance(self._obligations.limit_of(stmt), Const)

    def _fixes(self, fault: Fault, claim: OpenClaim, cure: list[str]) -> Iterator[Fix]:
        version = self._context.version
        place = places_by_site(self._subject.compiled, self._obligations.lowered, version.line_before)

        def cures(after: Version) -> bool:
            return (place[claim.stmt.site], True) not in open_places(after)

        validator = FixValidator(self._context)
        stated = [require(self._subject, *cure)] if cure else []
        # No change to a guard cures an access that always fails.
        edits = () if self._obligations.always_fails(claim.stmt) else code_fixes(self._subject, fault)
        for candidates in (edits, stated):
            if fix := validator.first_valid(candidates, cures):
                yield fix


def _modest(obligations: Obligations) -> Iterator[Expr]:
    """No argument that an offset is computed from is larger than memory."""
    lowered = obligations.lowered
    offsets = (stmt.access.offset for stmt in obligations.statements.values() if isinstance(stmt, MemoryStmt))
    used = DataFlow(lowered.kernel.body).behind(*offsets)
    for index, scalar in enumerate(lowered.kernel.params):
        if Param(index) in used and scalar.highest > REAL_MEMORY and not scalar.is_float:
            yield Binary(Op.LE, Param(index), Const(REAL_MEMORY))
