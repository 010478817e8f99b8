"""Takes one prepared kernel to its verdict, reporting each step as it is known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.analysis import conditions
from cuq_lsp.analysis.decide import Bounded, Decider, Safe
from cuq_lsp.analysis.hunt import Hunter, Sighting, Skip
from cuq_lsp.analysis.messages import diagnose, not_checked, sentence
from cuq_lsp.analysis.narration import Narrator, user_span
from cuq_lsp.analysis.operations import operations
from cuq_lsp.analysis.referee import Referee
from cuq_lsp.analysis.trial import Trials
from cuq_lsp.assume.allow import Allow
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import Budget, OutOfMemory, OutOfTime
from cuq_lsp.base.spans import Span
from cuq_lsp.coq.outcome import Accepted, Outcome, Refused, Unavailable
from cuq_lsp.coq.theorems import Script, refutation, safety
from cuq_lsp.repair.blame import causes
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.static import static_causes
from cuq_lsp.report.findings import Assumption, Code, Diagnostic, Fix, KernelReport, Severity, Verdict
from cuq_lsp.search.outcome import Inconclusive

_MOST_VIOLATIONS = 4
_MOST_SEARCHES = 24
_LUCKY = {
    "grid": "Race-free only as one block: the kernel never reads a block index.",
    "block": "Race-free only with one thread in each block: the kernel never reads a thread index.",
}


@dataclass(frozen=True)
class Examined:
    report: KernelReport
    notices: tuple[str, ...] = ()
    # False if the clock or a missing program had a say, so that another try may do better.
    is_repeatable: bool = True
    # Each makes a theorem that Coq accepted, or could not be asked about.
    theorems: tuple[Callable[[], Script], ...] = ()


class Examination:
    def __init__(
        self,
        subject: Subject,
        allows: list[Allow],
        decider: Decider,
        referee: Referee,
        budget: Budget,
        on_report: Callable[[KernelReport], None],
    ) -> None:
        self._subject = subject
        self._allows = allows
        self._referee = referee
        self._budget = budget
        self._on_report = on_report
        self._hunter = Hunter(subject, decider, budget)
        self._static: list[Cause] = []
        self._allowed = Skip()
        self._silenced_violation = False
        self._diagnostics = [
            Diagnostic(Code.INVALID_COMMENT, Severity.WARNING, sentence(complaint.message), complaint.span)
            for complaint in subject.facts.complaints
        ]
        self._assumptions = list(subject.assumptions)
        self._operations = operations(subject)
        self._notices: list[str] = []
        self._is_repeatable = True
        self._theorems: list[Callable[[], Script]] = []

    def run(self) -> Examined:
        try:
            verdict, detail = self._verdict()
        except (OutOfTime, OutOfMemory) as error:
            self._is_repeatable = False
            verdict, detail = self._violation() or self._unknown(str(error), None)
        report = self._report(verdict, detail, final=True)
        return Examined(report, tuple(self._notices), self._is_repeatable, tuple(self._theorems))

    def _verdict(self) -> tuple[Verdict, str]:
        subject = self._subject
        rest = self._hunt()
        self._static = static_causes(subject.compiled, subject.source, subject.lowered, self._budget)
        for cause in self._static:
            self._add_static(cause)
        if violation := self._violation():
            return violation
        if isinstance(rest, Safe | Bounded):
            self._note_lucky_inferences()
            return self._clean(rest)
        assert rest is not None
        origin = subject.lowered.origins.get(rest.site) if rest.site is not None else None
        reason = rest.reason or (origin.operation if origin else "")
        return self._unknown(reason, user_span(subject.compiled, origin.frames) if origin else None)

    def _hunt(self) -> Safe | Bounded | Inconclusive | None:
        """Reports violations, and returns what is known of the rest if the search got that far."""
        skip, reported = Skip(), 0
        sighting = self._hunter.next(skip)
        for _ in range(_MOST_SEARCHES):
            if not isinstance(sighting, Sighting):
                return sighting
            blamed = self._blame(sighting)
            if not blamed:
                self._silenced_violation = True
                skip, self._allowed = skip.and_only(sighting), self._allowed.and_only(sighting)
                sighting = self._hunter.next(skip)
                continue
            outcome = self._add_violation(sighting, blamed)
            reported += 1
            if isinstance(outcome, Refused):
                reason = f"a fault in Cuq: Coq refused the execution that it found, as {outcome.reason}"
                return Inconclusive(reason)
            skip = skip.and_kin_of(sighting)
            following = (
                None if outcome or reported == _MOST_VIOLATIONS else self._hunter.glance(skip, sighting)
            )
            if following is None:
                return None
            sighting = following
        return Inconclusive(f"more than {_MOST_SEARCHES} violations are allowed")

    def _blame(self, sighting: Sighting) -> list[tuple[Cause, Diagnostic]]:
        """The causes that no comment allows."""
        subject, lowered, witness = self._subject, sighting.scenario.lowered, sighting.found.witness
        narrator = Narrator(subject.compiled, lowered, witness)
        condition = None if subject.is_one_thread else conditions.condition_of(self._hunter, sighting)
        caveat = conditions.in_words(condition, subject, sighting) if condition else ""
        blamed = []
        for cause in causes(subject.compiled, subject.source, lowered, witness, self._budget):
            diagnostic = diagnose(
                narrator, cause, caveat, is_warning=subject.is_one_thread or bool(condition)
            )
            if self._is_allowed(diagnostic):
                return []
            blamed.append((cause, diagnostic))
        return blamed

    def _add_violation(self, sighting: Sighting, blamed: list[tuple[Cause, Diagnostic]]) -> bool | Refused:
        """True if a fix for it leaves no other violation."""
        said = {(diagnostic.code, diagnostic.span) for diagnostic in self._diagnostics}
        blamed = [(cause, diagnostic) for cause, diagnostic in blamed if (cause.code, cause.span) not in said]
        if not blamed:
            return False
        start = len(self._diagnostics)
        self._diagnostics += [diagnostic for _, diagnostic in blamed]
        self._publish()
        kernel, witness = sighting.scenario.lowered.kernel, sighting.found.witness
        replay = self._referee.confirm(kernel, witness, self._budget)
        is_complete = False
        try:
            for position, (cause, diagnostic) in enumerate(blamed, start):
                fixes, cures_all = self._checked_fixes(cause, sighting)
                self._diagnostics[position] = replace(diagnostic, fixes=fixes)
                is_complete |= cures_all
        finally:
            outcome = replay.result()
            self._note(outcome, partial(refutation, kernel, witness))
            confirmed = [
                replace(one, confirmed=isinstance(outcome, Accepted)) for one in self._diagnostics[start:]
            ]
            self._diagnostics[start:] = [] if isinstance(outcome, Refused) else confirmed
        return outcome if isinstance(outcome, Refused) else is_complete

    def _checked_fixes(self, cause: Cause, sighting: Sighting) -> tuple[tuple[Fix, ...], bool]:
        trials = Trials(self._hunter, self._static, self._allowed)
        condition = None if self._subject.is_one_thread else conditions.condition_of(self._hunter, sighting)
        repair = trials.first_cure(cause.candidates(), sighting)
        assumed = condition and trials.first_cure(
            conditions.assumption_fixes(condition, self._subject), sighting
        )
        fixes = [replace(repair.fix, preferred=True)] if repair else []
        return (*fixes, *([assumed.fix] if assumed else [])), any(
            cure and cure.is_complete for cure in (repair, assumed)
        )

    def _add_static(self, cause: Cause) -> None:
        severity = Severity.WARNING if cause.code is Code.COMPILER_HAZARD else Severity.ERROR
        diagnostic = Diagnostic(cause.code, severity, sentence(cause.link), cause.span, related=cause.related)
        if self._is_allowed(diagnostic):
            self._silenced_violation |= severity is Severity.ERROR
            return
        self._diagnostics.append(diagnostic)
        self._publish()
        if cure := Trials(self._hunter, self._static, self._allowed).first_cure(cause.candidates(), cause):
            self._diagnostics[-1] = replace(diagnostic, fixes=(replace(cure.fix, preferred=True),))

    def _note_lucky_inferences(self) -> None:
        for name in () if self._subject.is_one_thread else conditions.lucky_inferences(self._hunter):
            # It declares what was just assumed, so the kernel that it gives is the one that was checked.
            fix = conditions.declare_launch(self._subject, f"{name} = 1")
            span = self._subject.source.name_span
            diagnostic = Diagnostic(
                Code.ASSUMED_LAUNCH, Severity.INFORMATION, _LUCKY[name], span, fixes=(fix,)
            )
            if not self._is_allowed(diagnostic):
                self._diagnostics.append(diagnostic)

    def _violation(self) -> tuple[Verdict, str] | None:
        witnessed = [diagnostic for diagnostic in self._diagnostics if diagnostic.story]
        if witnessed:
            confirmed = all(diagnostic.confirmed for diagnostic in witnessed)
            status = "and Coq has replayed it" if confirmed else "not confirmed by Coq"
            return Verdict.VIOLATION, f"a concrete execution shows it, {status}"
        if any(diagnostic.code is Code.INVALID_ORDERING for diagnostic in self._diagnostics):
            return Verdict.VIOLATION, "an atomic operation has an ordering that makes it panic"
        return None

    def _clean(self, decision: Safe | Bounded) -> tuple[Verdict, str]:
        if isinstance(decision, Bounded):
            allowed = "apart from what is allowed, " if self._silenced_violation else ""
            missing = f"; no proof: {decision.unproved.reason}" if decision.unproved else ""
            return Verdict.BOUNDED, f"{allowed}{decision.bound}{missing}"
        claim = f"no race and no barrier divergence for {self._subject.launch}"
        if self._silenced_violation or any(cause.spoils_proof for cause in self._static):
            return Verdict.BOUNDED, f"{claim} as written, but a finding or an allowed one stands against it"
        self._assumptions += [Assumption(text, "a hypothesis of the theorem") for text in decision.hypotheses]
        if decision.certificate is None:
            return Verdict.PASSED, f"the solver shows {claim}; it found no proof for Coq"
        claimed = self._subject.lowered.kernel, decision.certificate, decision.example
        outcome = self._referee.check(*claimed, self._budget).result()
        self._note(outcome, partial(safety, *claimed))
        if isinstance(outcome, Accepted):
            return Verdict.PROVED, f"Coq proved {claim}"
        why = "Coq refused its proof" if isinstance(outcome, Refused) else outcome.reason
        return Verdict.PASSED, f"the solver shows {claim}; {why}"

    def _unknown(self, reason: str, span: Span | None) -> tuple[Verdict, str]:
        diagnostic = not_checked(reason, span or self._subject.source.name_span)
        if not self._is_allowed(diagnostic):
            self._diagnostics.append(diagnostic)
        return Verdict.UNKNOWN, reason

    def _is_allowed(self, diagnostic: Diagnostic) -> bool:
        spans = [diagnostic.span, *(related.span for related in diagnostic.related)]
        allow = next((allow for allow in self._allows if allow.covers(diagnostic.code, spans)), None)
        if allow:
            self._assumptions.append(
                Assumption(f"allow({diagnostic.code})", allow.reason or "no reason given", allow.span)
            )
        return allow is not None

    def _note(self, outcome: Outcome, theorem: Callable[[], Script]) -> None:
        if not isinstance(outcome, Refused):
            self._theorems.append(theorem)
        if isinstance(outcome, Unavailable):
            self._notices.append(outcome.reason)
            self._is_repeatable = False

    def _publish(self) -> None:
        self._on_report(self._report(*(self._violation() or (Verdict.UNKNOWN, "being checked")), final=False))

    def _report(self, verdict: Verdict, detail: str, *, final: bool) -> KernelReport:
        source = self._subject.source
        assumptions, diagnostics = tuple(dict.fromkeys(self._assumptions)), tuple(self._diagnostics)
        return KernelReport(
            source.name,
            source.name_span,
            verdict,
            detail,
            self._subject.launch,
            assumptions,
            diagnostics,
            self._operations,
            final,
        )
