"""Finds uses of unwritten memory and of values from absent lanes, or proves that there are none."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial

from cuq_lsp.assume.implicit import implicit_assumptions
from cuq_lsp.assume.preconditions import extent_text
from cuq_lsp.assume.subject import Subject, prepare
from cuq_lsp.checks.check import Check
from cuq_lsp.checks.common.launch_arguments import with_launch_arguments
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.checks.common.wording import site_span
from cuq_lsp.checks.init import decide
from cuq_lsp.checks.init.findings import Findings
from cuq_lsp.checks.not_checked.inconclusive import unknown
from cuq_lsp.checks.proof_verdict import proof_verdict
from cuq_lsp.coq.theorems import initialisation
from cuq_lsp.kernel.expr import BLOCK, Binary, Const, Op
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Extent
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.prove.init.outcome import InitProof, Unsupplied, origins
from cuq_lsp.prove.outcome import SolverOnly
from cuq_lsp.report.findings import Assumption, CheckName, Code, Verdict
from cuq_lsp.search.outcome import Explored, Inconclusive

_LARGE_ENOUGH = "inferred: a smaller one would use values that no thread supplies"


class InitCheck(Check):
    name = CheckName.INIT
    codes = frozenset([Code.UNINITIALISED_READ, Code.INACTIVE_LANE])
    _is_too_hard = False

    @classmethod
    def quick_findings(cls, version: Version) -> Iterable[Hashable]:
        site = decide.quick_origin(version)
        return () if site is None else (version.places()[site],)

    def preview(self) -> None:
        if decide.is_suspect(self._context.version):
            self.run()

    def run(self) -> tuple[Verdict, str]:
        context, lowered = self._context, self._context.subject.lowered
        if lowered.unspecified_bytes:
            return unknown(context, Inconclusive(lowered.unspecified_bytes))
        if lowered.hides_unwritten or (decide.has_unmodelled(lowered) and not self._is_proved(lowered)):
            shown = self._lowered_again()
            if isinstance(shown, Subject):
                self._context = replace(context, subject=shown)
            elif lowered.hides_unwritten:
                return unknown(context, shown)
        if not self._is_proved(self._context.subject.lowered):
            self._context = with_launch_arguments(self._context) or self._context
        subject = self._context.subject
        if not self._is_proved(subject.lowered):
            self._context = replace(
                context, subject=replace(subject, lowered=decide.with_selects(subject.lowered))
            )
        return self._verdict(self._context.subject.lowered, subject.launch)

    def _is_proved(self, lowered: Lowered) -> bool:
        """Or beyond both the prover and the search."""
        return bool(unsupported(lowered.kernel.body)) or not isinstance(self._proof(lowered), Unsupplied)

    def _proof(self, lowered: Lowered) -> InitProof | SolverOnly | Unsupplied:
        """A prover that has run out of time on one version of the kernel is not tried on the next."""
        proof = decide.OUT_OF_TIME if self._is_too_hard else decide.proof(self._context.version, lowered)
        self._is_too_hard = proof is decide.OUT_OF_TIME
        self._context.builder.is_repeatable &= not self._is_too_hard
        return proof

    def _lowered_again(self) -> Subject | Inconclusive:
        subject = self._context.subject
        lowerer = Lowerer(subject.compiled, shows_unwritten=True)
        try:
            shown = prepare(subject.compiled, subject.source, lowerer, self._context.budget)
        except CannotLower as problem:
            return Inconclusive(problem.reason)
        if shown.launch != subject.launch:
            return Inconclusive("with its `MaybeUninit` locals in memory, it needs another launch")
        return shown

    def _verdict(self, lowered: Lowered, launch: str) -> tuple[Verdict, str]:
        """Most kernels fall to the prover, which tells the search where to look if they do not."""
        context = self._context
        gaps = unsupported(lowered.kernel.body)
        proof = Unsupplied("", gaps[0].site) if gaps else self._proof(lowered)
        if not isinstance(proof, Unsupplied):
            return self._proved(lowered, proof, launch)
        if gaps or context.subject.source.plain or not origins(lowered.kernel):
            # What is not modelled, or a plain function's caller, may supply the value.
            return self._unknown(lowered, Inconclusive(proof.reason, proof.site))
        findings = Findings(context, lowered, proof)
        searched = findings.report(may_infer=lowered is context.subject.lowered)
        if isinstance(searched, tuple):
            return self._with_block(searched)
        if violation := context.builder.violation():
            return violation
        if isinstance(searched, Inconclusive):
            return self._unknown(lowered, searched)
        return self._bounded(lowered, proof, findings, searched)

    def _with_block(self, block: Extent) -> tuple[Verdict, str]:
        lowered, text = self._context.subject.lowered, f"block = {extent_text(block)}"
        pins = (Binary(Op.EQ, axis, Const(size)) for axis, size in zip(BLOCK, block, strict=True))
        kernel = replace(lowered.kernel, requires=tuple(dict.fromkeys((*pins, *lowered.kernel.requires))))
        self._context.builder.assumptions.append(Assumption(text, _LARGE_ENOUGH))
        return self._verdict(simplify(replace(lowered, kernel=kernel), self._context.budget), text)

    def _bounded(
        self, lowered: Lowered, failure: Unsupplied, findings: Findings, searched: Explored
    ) -> tuple[Verdict, str]:
        if never_ran := sorted(findings.open.intersection(searched.unreached)):
            reason = f"no proof: {failure.reason}; and a read or shuffle ran in no launch that was tried"
            return self._unknown(lowered, Inconclusive(reason, never_ran[0]))
        self._context.builder.assumptions += implicit_assumptions(self._context.subject)
        self._point_at(lowered, failure.site)
        missing = "apart from what is allowed" if findings.allowed else f"no proof: {failure.reason}"
        return Verdict.BOUNDED, f"{searched.bound}; {missing}"

    def _proved(self, lowered: Lowered, proof: InitProof | SolverOnly, launch: str) -> tuple[Verdict, str]:
        context, claim = self._context, f"that no undefined value is used, for {launch}"
        context.builder.assumptions += implicit_assumptions(context.subject)
        if isinstance(proof, SolverOnly):
            return proof_verdict(context, claim, None, lowered.kernel)
        theorem = partial(initialisation, lowered.kernel, proof.certificate, proof.refutations)
        return proof_verdict(context, claim, theorem, lowered.kernel)

    def _unknown(self, lowered: Lowered, doubt: Inconclusive) -> tuple[Verdict, str]:
        """With an inferred block, the sites are those of another version of the kernel."""
        if lowered is self._context.subject.lowered:
            return unknown(self._context, doubt)
        verdict = unknown(self._context, Inconclusive(doubt.reason))
        self._point_at(lowered, doubt.site)
        return verdict

    def _point_at(self, lowered: Lowered, site: int | None) -> None:
        self._context.builder.place = site_span(self._context.subject.compiled, lowered, site)
