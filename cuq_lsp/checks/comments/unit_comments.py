"""The `// cuq:` comments that belong to a whole unit: `allow`, `target`, and those above no kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from cuq_lsp.assume.allow import Allow, is_allow, read_allow
from cuq_lsp.assume.comments import InvalidComment, parse_comment
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.check import Check
from cuq_lsp.checks.common.wording import sentence
from cuq_lsp.report.findings import Code, Diagnostic, KernelReport, Severity, Verdict
from cuq_lsp.rust import Comment, Compiled
from cuq_lsp.rust.comments import stated_sms
from cuq_lsp.rust.modules import crate_sources

_LINES_OF_ATTRIBUTES = 6


class UnitComments:
    def __init__(self, compiled: Compiled, checks: Sequence[type[Check]]) -> None:
        self._checks = checks
        self._compiled = compiled
        self.allows: list[Allow] = []
        self._invalid: list[Diagnostic] = []
        attached = {comment.span for source in compiled.kernels for comment in source.comments}
        for comment in compiled.index.comments():
            try:
                if is_allow(comment):
                    self.allows.append(read_allow(comment, compiled.sources))
                    continue
                self._check_target(comment)
                is_loose = comment.span not in attached and not self._may_be_above_a_kernel(comment.span)
                if is_loose and any(each.data != "target" for each in parse_comment(comment.body)):
                    raise InvalidComment("this comment has no effect here; put it directly above the kernel")
            except InvalidComment as error:
                self._invalid.append(_warning(Code.INVALID_COMMENT, sentence(str(error)), comment.span))

    def added_to(self, reports: list[KernelReport]) -> list[KernelReport]:
        """Each finding goes to the kernel that holds its comment, or else to the nearest."""
        reports = list(reports)
        for diagnostic in (*self._invalid, *self._unused(reports)) if reports else ():
            owner = self._owner(diagnostic.span)
            reports[owner] = replace(reports[owner], diagnostics=(*reports[owner].diagnostics, diagnostic))
        return reports

    def _check_target(self, comment: Comment) -> None:
        sm = self._compiled.backend.sm
        if any(stated != sm for stated in stated_sms(comment)):
            why = (
                "a package takes its target from `target-cpu` in `[package.metadata.cuq]`"
                if self._compiled.unit.cargo
                else "a file has one target"
            )
            raise InvalidComment(f"this is checked for sm_{sm}: {why}")

    def _unused(self, reports: list[KernelReport]) -> Iterator[Diagnostic]:
        used = {assumption.span for report in reports for assumption in report.assumptions}
        for allow in self.allows:
            inside = [
                report
                for source, report in zip(self._compiled.kernels, reports, strict=True)
                if source.item_span.contains(allow.span)
            ]
            searched = all(self._has_searched(report, allow) for report in inside or reports)
            if searched and allow.span not in used and (inside or self._is_own(allow.span)):
                yield _warning(Code.UNUSED_ALLOW, "This `allow` silences nothing.", allow.span)

    def _has_searched(self, report: KernelReport, allow: Allow) -> bool:
        """A check that is off, gave up or stopped at a violation may not have come to this finding."""
        owners = [check for check in self._checks if any(map(allow.buffers, check.codes))]
        clean = {
            each.name for each in report.checks if each.verdict not in (Verdict.UNKNOWN, Verdict.VIOLATION)
        }
        return report.final and all(check.name in clean for check in owners or self._checks[:1])

    def _is_own(self, span: Span) -> bool:
        """A helper crate's comment may be there for the kernels of another unit."""
        return self._compiled.unit.cargo is None or span.file in self._own_files

    @cached_property
    def _own_files(self) -> set[str]:
        return set(crate_sources(self._compiled.unit.root, self._compiled.sources))

    def _may_be_above_a_kernel(self, span: Span) -> bool:
        """One that `cfg` leaves out, or another crate's."""
        outside = self._compiled.index.function_at(span) is None
        following = self._compiled.sources[span.file].split("\n")[
            span.line : span.line + _LINES_OF_ATTRIBUTES
        ]
        return not self._is_own(span) or (outside and any("cfg" in line for line in following))

    def _owner(self, span: Span) -> int:
        def distance(index: int) -> tuple[bool, bool, int]:
            item = self._compiled.kernels[index].item_span
            return item.file != span.file, not item.contains(span), abs(item.line - span.line)

        return min(range(len(self._compiled.kernels)), key=distance)


def _warning(code: Code, message: str, span: Span) -> Diagnostic:
    return Diagnostic(code, Severity.WARNING, message, span)
