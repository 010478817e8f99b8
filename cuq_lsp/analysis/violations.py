"""Reports a kernel's violations: each at once, then again with its fixes and Coq's confirmation."""

from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.analysis import conditions
from cuq_lsp.analysis.decide import Bounded, Safe
from cuq_lsp.analysis.hunt import Hunter, Sighting, Skip
from cuq_lsp.analysis.ledger import Ledger
from cuq_lsp.analysis.messages import diagnose
from cuq_lsp.analysis.narration import Narrator
from cuq_lsp.analysis.referee import Referee
from cuq_lsp.analysis.trial import Trials
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.repair.blame import causes
from cuq_lsp.repair.cause import Cause
from cuq_lsp.report.findings import Diagnostic
from cuq_lsp.search.outcome import Condition, Inconclusive

_MOST_REPORTED = 4
_MOST_ALLOWED = 24


class _Withdrawn(Exception):
    """Coq refused a witness."""


@dataclass(frozen=True)
class _Finding:
    sighting: Sighting
    condition: Condition | None
    causes: list[tuple[Cause, Diagnostic]]


class Violations:
    def __init__(self, hunter: Hunter, referee: Referee, ledger: Ledger) -> None:
        self._hunter = hunter
        self._referee = referee
        self._ledger = ledger
        self.allowed = Skip()

    def preview(self) -> None:
        sighting = self._hunter.glance(self.allowed)
        if sighting and (finding := self._unless_allowed(sighting)):
            self._ledger.diagnostics += [diagnostic for _, diagnostic in finding.causes]
            self._ledger.publish()

    def report(self) -> Safe | Bounded | Inconclusive | None:
        """What is known of the kernel if there is nothing to report."""
        while isinstance(outcome := self._hunter.next(self.allowed), Sighting):
            if finding := self._unless_allowed(outcome):
                try:
                    self._report_from(finding)
                except _Withdrawn as fault:
                    return Inconclusive(
                        f"a fault in Cuq: Coq refused the execution that it found, as {fault}"
                    )
                return None
            if len(self.allowed.pairs) > _MOST_ALLOWED:
                return Inconclusive(f"more than {_MOST_ALLOWED} violations are allowed")
        return outcome

    def _report_from(self, first: _Finding) -> None:
        """The verdict is settled by now, so further causes get only a quick search."""
        reported: list[Sighting] = []
        finding: _Finding | None = first
        while finding and len(reported) < _MOST_REPORTED and not self._add(finding):
            reported.append(finding.sighting)
            finding = self._another(reported)

    def _another(self, reported: list[Sighting]) -> _Finding | None:
        while len(self.allowed.pairs) <= _MOST_ALLOWED:
            sighting = self._hunter.glance(self.allowed.and_kin_of(reported), reported[-1])
            if sighting is None:
                break
            if finding := self._unless_allowed(sighting):
                return finding
        return None

    def _unless_allowed(self, sighting: Sighting) -> _Finding | None:
        subject, lowered, witness = self._hunter.subject, sighting.scenario.lowered, sighting.found.witness
        narrator = Narrator(subject.compiled, lowered, witness)
        condition = None if subject.is_one_thread else conditions.condition_of(self._hunter, sighting)
        caveat = conditions.in_words(condition, subject, sighting) if condition else ""
        is_warning = subject.is_one_thread or condition is not None
        blamed = [
            (cause, diagnose(narrator, cause, caveat, is_warning=is_warning))
            for cause in causes(subject.compiled, subject.source, lowered, witness, self._hunter.budget)
        ]
        if any(self._ledger.allows(diagnostic) for _, diagnostic in blamed):
            self.allowed = self.allowed.and_only(sighting)
            return None
        said = {(one.code, one.span) for one in self._ledger.diagnostics if one.story}
        new = [(cause, diagnostic) for cause, diagnostic in blamed if (cause.code, cause.span) not in said]
        return _Finding(sighting, condition, new[: _MOST_REPORTED - len(said)])

    def _add(self, finding: _Finding) -> bool:
        """True if one of its fixes leaves no violation at all."""
        if not finding.causes:
            return False
        diagnostics, budget = self._ledger.diagnostics, self._hunter.budget
        start = len(diagnostics)
        diagnostics += [diagnostic for _, diagnostic in finding.causes]
        self._ledger.publish()
        claim = finding.sighting.scenario.lowered.kernel, finding.sighting.found.witness
        replay = self._referee.confirm(*claim, budget)
        try:
            cures = [
                self._add_fixes(finding, cause, at) for at, (cause, _) in enumerate(finding.causes, start)
            ]
        finally:  # running out of time on a fix does not cost the confirmation
            outcome = budget.wait_for(replay)
            self._ledger.heard_from_coq(outcome, partial(refutation, *claim))
            kept = [] if isinstance(outcome, Refused) else diagnostics[start:]
            diagnostics[start:] = [replace(one, confirmed=isinstance(outcome, Accepted)) for one in kept]
        if isinstance(outcome, Refused):
            raise _Withdrawn(outcome.reason)
        return any(cures)

    def _add_fixes(self, finding: _Finding, cause: Cause, position: int) -> bool:
        trials, subject = Trials(self._hunter, self.allowed), self._hunter.subject
        assumptions = conditions.assumption_fixes(finding.condition, subject) if finding.condition else ()
        repairs = (replace(fix, preferred=True) for fix in cause.candidates())
        cures = [
            cure for fixes in (repairs, assumptions) if (cure := trials.first_cure(fixes, finding.sighting))
        ]
        diagnostics = self._ledger.diagnostics
        diagnostics[position] = replace(diagnostics[position], fixes=tuple(cure.fix for cure in cures))
        return any(cure.is_complete for cure in cures)
