"""Tries a fix before it is offered: the fixed code must compile, lose the fault and gain none."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice

from cuq_lsp.analysis.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.assume.subject import Subject, prepare
from cuq_lsp.base.alignment import Alignment
from cuq_lsp.base.spans import Span, by_file
from cuq_lsp.base.text import apply_edits, offsets, read_source
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.static import invalid_orderings, static_causes
from cuq_lsp.report.findings import Code, Fix
from cuq_lsp.rust import CompileError, compile_unit
from cuq_lsp.search.outcome import Inconclusive

_MOST_TRIES = 6
_MOST_OTHER_VIOLATIONS = 8


@dataclass(frozen=True)
class ValidFix:
    fix: Fix
    is_complete: bool  # no violation at all is left


@dataclass(frozen=True)
class FixValidator:
    original: ViolationFinder
    allowed: Exclusions

    def first_valid(self, fixes: Iterable[Fix], fault: Counterexample | Cause) -> ValidFix | None:
        if isinstance(fault, Cause) and fault.is_advice:
            return None
        for fix in islice(fixes, _MOST_TRIES):
            if (fixed := self._applied(fix)) and (valid := self._judge(fix, fixed, fault)):
                return valid
        return None

    def _applied(self, fix: Fix) -> ViolationFinder | None:
        subject, budget = self.original.subject, self.original.budget
        with suppress(CompileError, CannotLower, OSError):
            edits = by_file(fix.edits)
            old = {file: subject.compiled.sources.get(file) or read_source(file) for file in edits}
            overlay = {file: apply_edits(text, edits[file]) for file, text in old.items()}
            compiled = compile_unit(subject.compiled.unit, budget, overlay)
            for source in compiled.kernels:
                if (source.name, source.mir_path) == (subject.source.name, subject.source.mir_path):
                    fixed = prepare(compiled, source, Lowerer(compiled), budget)
                    return ViolationFinder(
                        fixed, self.original.decider, budget, _line_before(old, overlay, fix)
                    )
        return None

    def _judge(self, fix: Fix, fixed: ViolationFinder, fault: Counterexample | Cause) -> ValidFix | None:
        if not self._no_worse_statically(fixed, fault):
            return None
        skip = self.allowed
        for _ in range(_MOST_OTHER_VIOLATIONS):
            left = (isinstance(fault, Counterexample) and fixed.quick_search(skip, fault)) or fixed.next(skip)
            if not isinstance(left, Counterexample):
                return ValidFix(fix, skip == self.allowed) if self._is_no_blinder(fixed, left) else None
            if (isinstance(fault, Counterexample) and left.places == fault.places) or not self.original.has(
                left
            ):
                return None
            skip = skip.with_pair(left)
        return None

    def _no_worse_statically(self, fixed: ViolationFinder, fault: Counterexample | Cause) -> bool:
        if isinstance(fault, Cause):
            return _count(fixed, fault.code) < _count(self.original, fault.code)
        # A new hazard is a warning about the compiler, and no reason to leave a race in place.
        return _mistakes(fixed.subject) <= _mistakes(self.original.subject)

    def _is_no_blinder(self, fixed: ViolationFinder, outcome: object) -> bool:
        """A fix may not work by making the kernel impossible to check."""
        if not isinstance(outcome, Inconclusive):
            return True
        return not outcome.reason and _gaps(fixed) <= _gaps(self.original)


def _count(finder: ViolationFinder, code: Code) -> int:
    subject = finder.subject
    found = static_causes(subject.compiled, subject.source, subject.lowered, finder.budget)
    return sum(cause.code is code for cause in found)


def _mistakes(subject: Subject) -> int:
    invalid = invalid_orderings(KernelContext(subject.compiled, subject.source, subject.lowered))
    return len(subject.facts.complaints) + len(list(invalid))


def _gaps(finder: ViolationFinder) -> int:
    return len(unsupported(finder.subject.lowered.kernel.body))


def _line_before(old: Mapping[str, str], new: Mapping[str, str], fix: Fix) -> Callable[[Span], int]:
    alignments = {file: Alignment(old[file], new[file], edits) for file, edits in by_file(fix.edits).items()}

    @cache
    def before(span: Span) -> int:
        if span.file not in alignments:
            return span.line
        start, _ = offsets(new[span.file], span)
        return old[span.file].count("\n", 0, alignments[span.file].origin(start)) + 1

    return before
