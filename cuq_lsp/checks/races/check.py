"""Finds a kernel's races, barrier divergence and compiler hazards, or proves that it has none."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial

from cuq_lsp.assume.implicit import NO_ASYNCHRONOUS_RACE, implicit_assumptions
from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.checks.check import Check, CheckContext
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.common.wording import sentence
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.checks.proof_verdict import proof_verdict
from cuq_lsp.checks.races.assumed_launch.diagnostics import assumed_launches
from cuq_lsp.checks.races.decide import Bounded, Safe, load_prover
from cuq_lsp.checks.races.finder import Exclusions, ViolationFinder
from cuq_lsp.checks.races.fix_trials import FixTrials
from cuq_lsp.checks.races.hazards.non_coherent import WitnessedCause
from cuq_lsp.checks.races.lockstep.suspects import UnorderedLanes
from cuq_lsp.checks.races.messages import diagnose
from cuq_lsp.checks.races.regression import Comparison
from cuq_lsp.checks.races.unproved import why_unproved
from cuq_lsp.checks.races.violations import Violations
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import lockstep_refutation, refutation, safety
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.repair.cause import Cause
from cuq_lsp.report.findings import Assumption, CheckName, Code, Diagnostic, Severity, Verdict
from cuq_lsp.search.outcome import Inconclusive
from cuq_lsp.search.verdict import NO_LAUNCH, NO_MEMORY

_OPTIMISED = Assumption("opt-level = 3", "it decides which `.shared` declarations are one array")
_NOT_COPIED = Assumption("the build does not copy barriers", "an optimised one would; a lone file names none")
_CONDITIONAL = "The search found it only with particular arguments or contents."


class RaceCheck(Check):
    name = CheckName.RACES
    codes = frozenset(
        [
            Code.DATA_RACE,
            Code.MISSING_PROXY_FENCE,
            Code.WEAK_ORDERING,
            Code.NARROW_SCOPE,
            Code.BARRIER_DIVERGENCE,
            Code.INVALID_ORDERING,
            Code.COMPILER_HAZARD,
            Code.LOCKSTEP_ASSUMPTION,
            Code.ASSUMED_LAUNCH,
        ]
    )

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self._subject = context.subject
        self._builder = context.builder
        self._finder = ViolationFinder.of(context.version)
        self._trials = FixTrials(self._finder, FixValidator(context))
        self._violations = Violations(context, self._finder, self._trials)

    @staticmethod
    def warm_up() -> None:
        load_prover(Budget())

    @classmethod
    def quick_findings(cls, version: Version) -> Iterable[Hashable]:
        found = ViolationFinder.of(version).quick_search(Exclusions())
        return [found.places] if found else []

    @classmethod
    def is_no_worse(cls, before: Version, after: Version) -> bool:
        return Comparison(ViolationFinder.of(before), ViolationFinder.of(after)).is_no_worse()

    def preview(self) -> None:
        self._violations.preview()

    def run(self) -> tuple[Verdict, str]:
        subject = self._subject
        decision = self._decide()
        static = self._finder.static_causes
        for cause in static:
            self._add_static(cause)
        diagnostics = self._builder.diagnostics
        diagnostics[:] = self._trials.with_combined_fixes(diagnostics, self._violations.allowed)
        if advice := next((cause for cause in static if cause.is_advice), None):
            self._builder.assumptions.append(replace(_NOT_COPIED, span=advice.span))
        if any(origin.depends_on_optimiser for origin in subject.lowered.buffer_origins):
            self._builder.assumptions.append(_OPTIMISED)
            self._builder.is_repeatable = False  # an edit to any other kernel may change what is inlined
        if violation := self._builder.violation():
            return violation
        assert decision is not None
        if isinstance(decision, Inconclusive):
            return unknown(self._context, decision)
        for diagnostic in assumed_launches(self._finder):
            self._builder.add(diagnostic)
        self._builder.assumptions += (
            each for each in implicit_assumptions(subject) if each != NO_ASYNCHRONOUS_RACE
        )
        self._builder.discharges.append(NO_ASYNCHRONOUS_RACE.text)
        if isinstance(decision, Bounded):
            return self._bounded(decision)
        if any(cause.spoils_proof or cause.code is Code.INVALID_ORDERING for cause in static):
            return Verdict.BOUNDED, "no violation as written, but the compiled kernel may behave otherwise"
        if doubt := self._finder.remaining_doubt():
            return Verdict.BOUNDED, f"no violation as written, but {doubt}"
        return self._safe(decision)

    def _decide(self) -> Safe | Bounded | Inconclusive | None:
        """A search that came to nothing, or to the time limit, leaves the failed proof to be explained."""
        if self._finder.quick_locate(Exclusions()) is None:
            self._context.preview_later()
        try:
            decision = self._violations.report()
        except OutOfTime as error:
            raise OutOfTime(f"{error}{self._why_not(self._failed_pair())}") from error
        if isinstance(decision, Inconclusive) and decision.reason not in ("", NO_LAUNCH, NO_MEMORY):
            return replace(decision, reason=decision.reason + self._why_not(self._failed_pair()))
        return decision

    def _failed_pair(self) -> NoProof | None:
        failure = self._finder.decider.known_failure(self._subject.lowered.kernel)
        return failure if failure and failure.accesses and not self._builder.violation() else None

    def _add_static(self, cause: Cause) -> None:
        severity = Severity.WARNING if cause.code is Code.COMPILER_HAZARD else Severity.ERROR
        severity = Severity.INFORMATION if cause.is_advice else severity
        diagnostic = Diagnostic(cause.code, severity, sentence(cause.link), cause.span, related=cause.related)
        if isinstance(cause, WitnessedCause):
            diagnostic = self._with_execution(cause)
        elif isinstance(cause, UnorderedLanes):
            lowered = self._subject.lowered
            outcome = self._context.ask_coq(lockstep_refutation(lowered.kernel, cause.sites, cause.witness))
            if isinstance(outcome, Refused):
                return
            text = WitnessText(self._subject.compiled, lowered, cause.witness)
            diagnostic = diagnose(text, cause, "", is_warning=True)
            diagnostic = replace(diagnostic, confirmed=isinstance(outcome, Accepted))
        if self._builder.allows(diagnostic):
            return
        self._builder.diagnostics.append(diagnostic)
        self._builder.publish()
        candidates = () if cause.is_advice else cause.candidates()
        if valid := self._trials.first_valid(candidates, cause, self._violations.allowed):
            self._builder.diagnostics[-1] = replace(diagnostic, fixes=(valid.fix,))

    def _with_execution(self, cause: WitnessedCause) -> Diagnostic:
        """The trace is that of the real kernel. Coq replays the race in the one without ordering."""
        conflict = cause.conflict
        outcome = self._context.ask_coq(refutation(conflict.weakened, conflict.race.witness))
        text = WitnessText(self._subject.compiled, self._subject.lowered, conflict.execution)
        caveat = _CONDITIONAL if conflict.race.condition else ""
        diagnostic = diagnose(text, cause, caveat, is_warning=bool(caveat))
        return replace(diagnostic, confirmed=isinstance(outcome, Accepted))

    def _bounded(self, decision: Bounded) -> tuple[Verdict, str]:
        allowed = "apart from what is allowed, " if self._violations.allowed.pairs else ""
        return Verdict.BOUNDED, f"{allowed}{decision.bound}{self._why_not(decision.unproved)}"

    def _why_not(self, failure: NoProof | None) -> str:
        return f"; no proof: {why_unproved(self._context, failure)}" if failure else ""

    def _safe(self, decision: Safe) -> tuple[Verdict, str]:
        claim = f"no race and no barrier divergence for {self._subject.launch}"
        kernel, certificate = self._subject.lowered.kernel, decision.certificate
        theorem = partial(safety, kernel, certificate) if certificate else None
        return proof_verdict(self._context, claim, theorem, decision.example, decision.hypotheses)
