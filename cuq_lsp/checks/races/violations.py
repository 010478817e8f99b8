"""Reports a kernel's violations: each at once, then again with its fixes and Coq's confirmation."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.base.budget import OutOfTime
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.common.conditions import assumption_fixes, in_words
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.races import conditions
from cuq_lsp.checks.races.blame import causes, likely_causes
from cuq_lsp.checks.races.clauses import Clause, stride_clauses
from cuq_lsp.checks.races.contract import Contract, ContractSearch, separating
from cuq_lsp.checks.races.decide import Bounded, Safe
from cuq_lsp.checks.races.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.checks.races.fix_trials import FixTrials, ValidFix
from cuq_lsp.checks.races.messages import diagnose
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.kernel.asynchrony import gate_waits
from cuq_lsp.repair.cause import Cause
from cuq_lsp.report.findings import Code, Diagnostic, Fix
from cuq_lsp.search.outcome import Condition, Inconclusive, Need

_MOST_REPORTED = 4
_MOST_ALLOWED = 24
_CONTRACTS_SHARE = 0.4  # of the time that is left, so that other fixes are still tried
_SECONDS_FOR_SEVERITY = 10


@dataclass(frozen=True)
class _Finding:
    counterexample: Counterexample
    condition: Condition | None
    causes: list[tuple[Cause, Diagnostic]]


class Violations:
    def __init__(self, context: CheckContext, finder: ViolationFinder, trials: FixTrials) -> None:
        self._context = context
        self._finder = finder
        self._builder = context.builder
        self._trials = trials
        self.allowed = Exclusions()
        # A mistake at a gate often gets a `deadlock` too.
        self._most_reported = _MOST_REPORTED - bool(gate_waits(finder.subject.lowered.kernel.body))

    def preview(self) -> None:
        counterexample = self._finder.quick_search(self.allowed)
        if counterexample and (finding := self._unless_allowed(counterexample)):
            self._builder.diagnostics += [diagnostic for _, diagnostic in finding.causes]
            self._builder.publish()

    def report(self) -> Safe | Bounded | Inconclusive | None:
        """What is known of the kernel if there is nothing to report."""
        while isinstance(outcome := self._finder.next(self.allowed), Counterexample):
            if finding := self._unless_allowed(outcome):
                self._report_from(finding)
                return None
            if len(self.allowed.pairs) > _MOST_ALLOWED:
                return Inconclusive(f"more than {_MOST_ALLOWED} violations are allowed")
        return outcome

    def _report_from(self, first: _Finding) -> None:
        """The verdict is settled by now, so further causes get only a quick search."""
        reported: list[Counterexample] = []
        finding: _Finding | None = first
        while finding and len(reported) < self._most_reported and not self._add(finding):
            reported.append(finding.counterexample)
            finding = self._another(reported)

    def _another(self, reported: list[Counterexample]) -> _Finding | None:
        while len(self.allowed.pairs) <= _MOST_ALLOWED:
            counterexample = self._finder.quick_search(self.allowed.with_same_cause(reported), reported[-1])
            if counterexample is None:
                break
            if finding := self._unless_allowed(counterexample):
                return finding
        return None

    def _unless_allowed(self, counterexample: Counterexample) -> _Finding | None:
        subject, lowered = self._finder.subject, counterexample.scenario.lowered
        witness = counterexample.found.witness
        text = WitnessText(subject.compiled, lowered, witness)
        condition = None if subject.is_one_thread else conditions.condition_of(self._finder, counterexample)
        caveat = in_words(condition, subject, counterexample.found.witness.launch) if condition else ""
        is_warning = subject.is_one_thread or condition is not None
        evidence = subject.compiled, subject.source, lowered, witness, self._finder.budget
        describe = partial(diagnose, text, caveat=caveat, is_warning=is_warning)
        if self._builder.may_publish_early:
            self._builder.publish_early(list(map(describe, likely_causes(*evidence))))
        blamed = [(cause, describe(cause)) for cause in causes(*evidence)]
        if any(self._builder.allows(diagnostic, counterexample.buffer) for _, diagnostic in blamed):
            self.allowed = self.allowed.with_pair(counterexample)
            return None
        said = {(one.code, one.span) for one in self._builder.diagnostics if one.trace}
        new = [
            (cause, self._builder.with_allow_hints(diagnostic, counterexample.buffer))
            for cause, diagnostic in blamed
            if (cause.code, cause.span) not in said
        ]
        return _Finding(counterexample, condition, new[: self._most_reported - len(said)])

    def _add(self, finding: _Finding) -> bool:
        """True if one of its fixes leaves no violation at all."""
        if not finding.causes:
            return False
        claim = finding.counterexample.scenario.lowered.kernel, finding.counterexample.found.witness
        blamed, diagnostics = zip(*finding.causes, strict=True)
        with self._context.replaying(partial(refutation, *claim), *diagnostics) as start:
            stated = self._add_contract(finding, start)
            valid = [self._add_fixes(finding, cause, at, stated) for at, cause in enumerate(blamed, start)]
        return any(valid)

    def _add_contract(self, finding: _Finding, start: int) -> ValidFix | None:
        """Words the finding by the contract that its indices suggest, if that rules it out."""
        subject, found = self._finder.subject, finding.counterexample.found
        if subject.is_one_thread or any(cause.code is not Code.DATA_RACE for cause, _ in finding.causes):
            return None
        sites, launch = [found.witness.events[at].site for at in found.witness.culprits], found.witness.launch
        strides, partial_contract = self._from_strides(finding, sites)
        if partial_contract:
            self._word_by(partial_contract, finding, start)
            self._builder.publish()
        search = ContractSearch(self._finder, _CONTRACTS_SHARE)
        contract = search.against(sites, launch, strides) or partial_contract
        self._builder.is_repeatable &= not search.ran_out
        # Without a proof, only a search that has blamed the contents speaks for a clause about them.
        needs_contents = finding.condition is not None and finding.condition.need is Need.CONTENTS
        if contract is None or (contract.is_about_elements and not (contract.is_proved or needs_contents)):
            return None
        is_too_slow = partial_contract and search.ran_out and not contract.is_proved
        fixes = [] if is_too_slow else [contract.fix]
        valid = self._trials.first_valid(fixes, finding.counterexample, self.allowed)
        if valid is None and partial_contract:
            contract, valid = partial_contract, self._trials.if_harmless(partial_contract.fix)
        if valid is None or not (valid.is_complete or finding.condition or partial_contract):
            return None
        self._word_by(contract, finding, start, valid.fix)
        return valid

    def _from_strides(self, finding: _Finding, sites: list[int]) -> tuple[list[Clause], Contract | None]:
        """The clauses that the indices suggest, and those that make a warning of an error.

        Off the clock, so that the severity does not depend on how much time the search has left.
        """
        subject, counterexample = self._finder.subject, finding.counterexample
        with self._finder.budget.off_the_clock(_SECONDS_FOR_SEVERITY) as budget, suppress(OutOfTime):
            strides = list(stride_clauses(subject.lowered, sites, budget))
            if finding.condition:
                return strides, None
            copies = self._finder.sites_at(counterexample)
            return strides, separating(subject, copies, counterexample.found.witness.launch, strides, budget)
        self._builder.is_repeatable = False
        return list(stride_clauses(subject.lowered, sites, self._finder.budget)), None

    def _word_by(self, contract: Contract, finding: _Finding, start: int, *fixes: Fix) -> None:
        for at, (cause, _) in enumerate(finding.causes, start):
            self._warn(finding, cause, at, contract.needed_by(finding.counterexample.found.witness.launch))
            self._builder.diagnostics[at] = replace(self._builder.diagnostics[at], fixes=fixes)

    def _warn(self, finding: _Finding, cause: Cause, position: int, caveat: str) -> None:
        counterexample, diagnostics = finding.counterexample, self._builder.diagnostics
        lowered, witness = counterexample.scenario.lowered, counterexample.found.witness
        text = WitnessText(self._finder.subject.compiled, lowered, witness)
        warning = diagnose(text, cause, caveat, is_warning=True)
        diagnostics[position] = replace(
            diagnostics[position], severity=warning.severity, message=warning.message
        )

    def _add_fixes(self, finding: _Finding, cause: Cause, position: int, stated: ValidFix | None) -> bool:
        def first_valid(fixes: Iterable[Fix]) -> ValidFix | None:
            return self._trials.first_valid(fixes, finding.counterexample, self.allowed)

        assumptions = assumption_fixes(finding.condition, self._finder.subject) if finding.condition else ()
        in_code, stated = first_valid(cause.candidates()), stated or first_valid(assumptions)
        if finding.condition and finding.condition.need is Need.RELATION and not stated:
            self._warn(finding, cause, position, "This needs particular arguments.")  # and not just that one
        valid = list(filter(None, (in_code, stated)))
        diagnostics = self._builder.diagnostics
        diagnostics[position] = replace(diagnostics[position], fixes=tuple(each.fix for each in valid))
        return any(each.is_complete for each in valid)
