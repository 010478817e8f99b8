"""Takes one prepared kernel to its verdict."""

from dataclasses import replace
from functools import partial

from cuq_lsp.analysis import conditions
from cuq_lsp.analysis.decide import Bounded, Safe
from cuq_lsp.analysis.hunt import Hunter
from cuq_lsp.analysis.ledger import Examined, Ledger
from cuq_lsp.analysis.messages import not_checked, sentence
from cuq_lsp.analysis.narration import user_span
from cuq_lsp.analysis.referee import Referee
from cuq_lsp.analysis.trial import Trials
from cuq_lsp.analysis.violations import Violations
from cuq_lsp.base.budget import OutOfMemory, OutOfTime
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import safety
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.references import sharing_only, suspect_references
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.static import static_causes
from cuq_lsp.report.findings import Assumption, Code, Diagnostic, Severity, Verdict
from cuq_lsp.search.outcome import Inconclusive

_LUCKY = {
    "grid": "Race-free only as one block: the kernel never reads a block index.",
    "block": "Race-free only with one thread in each block: the kernel never reads a thread index.",
}


class Examination:
    def __init__(self, hunter: Hunter, referee: Referee, ledger: Ledger) -> None:
        self._hunter = hunter
        self._subject = hunter.subject
        self._referee = referee
        self._ledger = ledger
        self._violations = Violations(hunter, referee, ledger)

    def preview(self) -> None:
        """Publishes what a quick search finds, so that no kernel waits for the fixes of another."""
        self._violations.preview()

    def run(self) -> Examined:
        for complaint in self._subject.facts.complaints:
            message = sentence(complaint.message)
            self._ledger.add(Diagnostic(Code.INVALID_COMMENT, Severity.WARNING, message, complaint.span))
        try:
            return self._ledger.close(*self._verdict())
        except (OutOfTime, OutOfMemory) as error:
            self._ledger.is_repeatable = False
            return self._ledger.close(*(self._ledger.violation() or self._unknown(Inconclusive(str(error)))))

    def _verdict(self) -> tuple[Verdict, str]:
        subject = self._subject
        decision = self._violations.report()
        static = static_causes(subject.compiled, subject.source, subject.lowered, self._hunter.budget)
        for cause in static:
            self._add_static(cause)
        if violation := self._ledger.violation():
            return violation
        assert decision is not None
        if isinstance(decision, Inconclusive):
            return self._unknown(decision)
        if not subject.is_one_thread:
            self._add_lucky_inferences()
        if isinstance(decision, Bounded):
            return self._bounded(decision)
        if any(cause.spoils_proof or cause.code is Code.INVALID_ORDERING for cause in static):
            return Verdict.BOUNDED, "no violation as written, but the compiled kernel may behave otherwise"
        if name := self._doubtful_reference():
            return (
                Verdict.BOUNDED,
                f"no violation as written, but threads may share data through the reference `{name}`",
            )
        return self._safe(decision)

    def _doubtful_reference(self) -> str | None:
        """That the search saw no hand-over through it is not enough for a proof."""
        subject = self._subject
        for buffer, unordered in suspect_references(Scene(subject.compiled, subject.source, subject.lowered)):
            if not self._hunter.decider.proves(sharing_only(unordered, buffer), self._hunter.budget):
                return subject.lowered.buffer_origins[buffer].name
        return None

    def _add_static(self, cause: Cause) -> None:
        severity = Severity.WARNING if cause.code is Code.COMPILER_HAZARD else Severity.ERROR
        severity = Severity.INFORMATION if cause.is_advice else severity
        diagnostic = Diagnostic(cause.code, severity, sentence(cause.link), cause.span, related=cause.related)
        if self._ledger.allows(diagnostic):
            return
        self._ledger.diagnostics.append(diagnostic)
        self._ledger.publish()
        if cure := Trials(self._hunter, self._violations.allowed).first_cure(cause.candidates(), cause):
            self._ledger.diagnostics[-1] = replace(diagnostic, fixes=(replace(cure.fix, preferred=True),))

    def _add_lucky_inferences(self) -> None:
        span = self._subject.source.name_span
        for name in conditions.lucky_inferences(self._hunter):
            # It declares what was just assumed, so the kernel that it gives is the one that was checked.
            fixes = (conditions.declare_launch(self._subject, f"{name} = 1"),)
            self._ledger.add(
                Diagnostic(Code.ASSUMED_LAUNCH, Severity.INFORMATION, _LUCKY[name], span, fixes=fixes)
            )

    def _bounded(self, decision: Bounded) -> tuple[Verdict, str]:
        allowed = "apart from what is allowed, " if self._violations.allowed.pairs else ""
        missing = f"; no proof: {decision.unproved.reason}" if decision.unproved else ""
        return Verdict.BOUNDED, f"{allowed}{decision.bound}{missing}"

    def _safe(self, decision: Safe) -> tuple[Verdict, str]:
        claim = f"no race and no barrier divergence for {self._subject.launch}"
        self._ledger.assumptions += [
            Assumption(text, "a hypothesis of the theorem") for text in decision.hypotheses
        ]
        if decision.certificate is None:
            return Verdict.PASSED, f"the solver shows {claim}; it found no proof for Coq"
        budget = self._hunter.budget
        evidence = self._subject.lowered.kernel, decision.certificate, decision.example
        outcome = budget.wait_for(self._referee.check(*evidence, budget))
        self._ledger.heard_from_coq(outcome, partial(safety, *evidence))
        if isinstance(outcome, Accepted):
            return Verdict.PROVED, f"Coq proved {claim}"
        if isinstance(outcome, Refused):
            # The prover and Coq disagree, so only what the search saw is claimed.
            return (
                Verdict.BOUNDED,
                "no violation in a few small launches; Coq refused a proof, a fault in Cuq",
            )
        return Verdict.PASSED, f"the solver shows {claim}; {outcome.reason}"

    def _unknown(self, doubt: Inconclusive) -> tuple[Verdict, str]:
        """An unsupported construct has its reason in the side table."""
        subject = self._subject
        origin = subject.lowered.origins.get(doubt.site) if doubt.site is not None else None
        reason = doubt.reason or (origin.operation if origin else "")
        span = user_span(subject.compiled, origin.frames) if origin else None
        self._ledger.add(not_checked(reason, span or subject.source.name_span))
        return Verdict.UNKNOWN, reason
