"""Finds an execution in which a thread waits for ever, or proves that there is none."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial

from cuq_lsp.assume.implicit import implicit_assumptions
from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.check import Check, CheckContext
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.comment_fixes import comments_above
from cuq_lsp.checks.common.conditions import assumption_fixes, in_words
from cuq_lsp.checks.common.launch_arguments import with_launch_arguments
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.checks.common.wording import line_note, site_span
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.checks.progress.gate_text import GateText
from cuq_lsp.checks.progress.hang_text import HangText
from cuq_lsp.checks.progress.residency import Reliance, reliance
from cuq_lsp.checks.proof_verdict import proof_verdict
from cuq_lsp.checks.races.decide import Bounded, Decider, Question, Safe
from cuq_lsp.coq.certificate import NO_RACE, Certificate, ProgressProof
from cuq_lsp.coq.theorems import hang_freedom, refutation
from cuq_lsp.kernel.asynchrony import gate_waits
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.report.findings import Assumption, CheckName, Code, Diagnostic, Fix, Severity, Verdict
from cuq_lsp.search.hangs import find_hang, has_polling_loop
from cuq_lsp.search.outcome import Effort, Explored, Found, Inconclusive

_FAIRNESS = Assumption(
    "a block that has started keeps running, and each write is seen in the end",
    "the kernel polls; lanes of one warp make progress independently only from sm_70",
)
_GRID_BARRIER = (
    "Free of hangs only if all blocks are resident together: none finishes before all have started."
)


class ProgressCheck(Check):
    name = CheckName.PROGRESS
    codes = frozenset([Code.DEADLOCK, Code.ASSUMED_LAUNCH])

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self._subject, self._builder = context.subject, context.builder
        self._kernel = context.subject.lowered.kernel
        self._races = context.earlier.get(CheckName.RACES)

    @classmethod
    def quick_findings(cls, version: Version) -> Iterable[Hashable]:
        kernel = version.subject.lowered.kernel
        may_wait = has_polling_loop(kernel) or gate_waits(kernel.body)
        is_searched = may_wait and not version.subject.is_one_thread
        found = is_searched and _search(kernel, Effort.QUICK, version.cache, version.budget)
        return [Code.DEADLOCK] if isinstance(found, Found) else []

    def preview(self) -> None:
        kernel, cache, budget = self._kernel, self._context.cache, self._context.budget
        polls = has_polling_loop(kernel)
        if not (polls or gate_waits(kernel.body)) or unsupported(kernel.body) or self._subject.is_one_thread:
            return
        if with_launch_arguments(self._context):  # a hang may need arguments that the crate never passes
            return
        if isinstance(found := _search(kernel, Effort.BRIEF, cache, budget), Found):
            self._report(found)
        elif polls and isinstance(needed := reliance(self._subject, cache, budget), Found):
            self._report(needed, self._declare_cooperative())

    def run(self) -> tuple[Verdict, str]:
        if gaps := unsupported(self._kernel.body):
            return unknown(self._context, Inconclusive("", gaps[0].site))
        if self._diverges():
            return Verdict.UNKNOWN, "its barrier divergence may hang it"
        if not has_polling_loop(self._kernel):
            return self._decide(Residency.ANY_ORDER)
        if self._subject.is_one_thread:
            return Verdict.UNKNOWN, "what a plain function waits for is up to the kernel that calls it"
        # A proof about a wait may take all the time there is, so the search goes first.
        if isinstance(found := self._search(), Found):
            return self._report(found)
        needed = reliance(self._subject, self._context.cache, self._context.budget)
        if isinstance(needed, Reliance):
            return self._relying_on(needed)
        return self._report(needed, self._declare_cooperative())

    def _diverges(self) -> bool:
        """One cause is one finding, even if it is allowed."""
        if self._races is None:
            return False
        is_allowed = any(
            each.text.startswith(f"allow({Code.BARRIER_DIVERGENCE}") for each in self._races.assumptions
        )
        return is_allowed or any(each.code is Code.BARRIER_DIVERGENCE for each in self._races.diagnostics)

    def _relying_on(self, needed: Reliance) -> tuple[Verdict, str]:
        verdict = self._decide(needed.promise)
        if verdict[0] is not Verdict.VIOLATION:
            self._builder.assumptions += filter(None, (_FAIRNESS, needed.assumption))
            if needed.is_grid_barrier:
                span, fixes = self._subject.source.name_span, (self._declare_cooperative(),)
                self._builder.add(
                    Diagnostic(Code.ASSUMED_LAUNCH, Severity.INFORMATION, _GRID_BARRIER, span, fixes=fixes)
                )
        return verdict

    def _decide(self, promise: Residency) -> tuple[Verdict, str]:
        proof = self._context.cache.remember(
            ("progress", self._kernel, promise), partial(self._prove, promise)
        )
        if not isinstance(proof, NoProof):
            return self._proved(proof)
        outcome = self._search()
        if isinstance(outcome, Found):
            return self._report(outcome)
        if isinstance(outcome, Inconclusive):
            return unknown(self._context, replace(outcome, site=outcome.site or proof.site))
        self._builder.assumptions += implicit_assumptions(self._subject)
        line = line_note(site_span(self._subject.compiled, self._subject.lowered, proof.site))
        return Verdict.BOUNDED, f"{outcome.bound}; no proof: {proof.reason}{line}"

    def _prove(self, promise: Residency) -> ProgressProof | SolverOnly | NoProof:
        with self._context.budget.off_the_clock():
            from cuq_lsp.prove.progress.prover import NoRaceFound, Races, prove_progress

        def races() -> Races:
            decision = Decider(self._context.cache).decide(Question(self._kernel), self._context.budget)
            if isinstance(decision, Safe) and decision.certificate:
                return decision.certificate
            return NoRaceFound() if isinstance(decision, Safe | Bounded) else None

        at_hand = races() if self._races is not None and self._races.verdict is Verdict.PROVED else None
        known = at_hand if isinstance(at_hand, Certificate) else races
        return prove_progress(self._kernel, self._context.budget, promise, known)

    def _proved(self, proof: ProgressProof | SolverOnly) -> tuple[Verdict, str]:
        self._builder.assumptions += implicit_assumptions(self._subject)
        claim = f"that no thread waits for ever, for {self._subject.launch}"
        if isinstance(proof, SolverOnly):
            return proof_verdict(self._context, claim, None, self._kernel)
        claim += ", if there is no data race" * (NO_RACE in proof.hypotheses)
        theorem = partial(hang_freedom, self._kernel, proof)
        return proof_verdict(self._context, claim, theorem, self._kernel, proof.hypotheses)

    def _search(self) -> Found | Explored | Inconclusive:
        return _search(self._kernel, Effort.THOROUGH, self._context.cache, self._context.budget)

    def _report(self, found: Found, residency_fix: Fix | None = None) -> tuple[Verdict, str]:
        if narrowed := with_launch_arguments(self._context):
            return ProgressCheck(narrowed).run()
        subject, builder = self._subject, self._builder
        is_at_gate = found.witness.standstill and found.witness.standstill.waiting
        text = (GateText if is_at_gate else HangText)(subject.compiled, subject.lowered, found.witness)
        buffer = found.condition.buffer if found.condition else None
        caveat = (
            ""
            if buffer is None
            else f" This needs particular contents of `{subject.lowered.buffer_origins[buffer].name}`."
        )
        if found.condition and found.condition.requires:
            caveat = f" {in_words(found.condition, subject, found.witness.launch)}"
        caveat += f" {text.caveat}" if isinstance(text, GateText) and text.caveat else ""
        diagnostic = Diagnostic(
            Code.DEADLOCK,
            Severity.WARNING if caveat or residency_fix else Severity.ERROR,
            text.message() + caveat,
            text.place() or subject.source.name_span,
            related=tuple(dict.fromkeys(text.related())),
            fixes=(residency_fix,) if residency_fix else (),
            trace=text.picture(),
        )
        if builder.allows(diagnostic, text.buffer):
            return (
                Verdict.BOUNDED,
                "the first hang that the search found is allowed, and it looked no further",
            )
        with self._context.replaying(partial(refutation, self._kernel, found.witness), diagnostic):
            fixes = assumption_fixes(found.condition, subject) if found.condition else ()
            if fix := FixValidator(self._context).first_valid(fixes, self._has_no_hang):
                builder.diagnostics[-1] = replace(builder.diagnostics[-1], fixes=(fix,))
        verdict = builder.violation()
        assert verdict is not None
        return verdict

    def _has_no_hang(self, version: Version) -> bool:
        return not self.quick_findings(version)

    def _declare_cooperative(self) -> Fix:
        """The kernel was just searched with all blocks running, and no other check depends on that."""
        return Fix("Declare cooperative", (comments_above(self._subject, "cooperative"),))


def _search(
    kernel: Kernel, effort: Effort, cache: ResultCache, budget: Budget
) -> Found | Explored | Inconclusive:
    return cache.remember(("hang", kernel, effort), lambda: find_hang(kernel, budget, effort))
