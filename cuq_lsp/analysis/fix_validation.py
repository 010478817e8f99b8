"""Tries a fix before it is offered: the fixed code must compile, lose the fault and gain none."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from cuq_lsp.analysis.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.assume.subject import Subject, prepare
from cuq_lsp.base.spans import Edit
from cuq_lsp.base.text import apply_edits, read_source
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
        for fix in islice(fixes, _MOST_TRIES):
            if (fixed := self._applied(fix)) and (valid := self._judge(fix, fixed, fault)):
                return valid
        return None

    def _applied(self, fix: Fix) -> ViolationFinder | None:
        subject, budget = self.original.subject, self.original.budget
        by_file: dict[str, list[Edit]] = defaultdict(list)
        for edit in fix.edits:
            by_file[edit.span.file].append(edit)
        with suppress(CompileError, CannotLower, OSError):
            overlay = {
                file: apply_edits(subject.compiled.sources.get(file) or read_source(file), edits)
                for file, edits in by_file.items()
            }
            compiled = compile_unit(subject.compiled.unit, budget, overlay)
            for source in compiled.kernels:
                if (source.name, source.mir_path) == (subject.source.name, subject.source.mir_path):
                    fixed = prepare(compiled, source, Lowerer(compiled), budget)
                    return ViolationFinder(fixed, self.original.decider, budget, _line_before(by_file))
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


def _line_before(edits: dict[str, list[Edit]]) -> Callable[[str, int], int]:
    """Lines that an edit wrote count as the line where it starts."""

    def before(file: str, line: int) -> int:
        shift = 0
        for edit in sorted(edits.get(file, ())):
            start, added = edit.span.line + shift, edit.text.count("\n")
            if line < start:
                break
            if line < start + added:
                return edit.span.line
            shift += added - (edit.span.end_line - edit.span.line)
        return line - shift

    return before
