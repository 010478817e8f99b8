"""The `// cuq:` comments above one kernel that could not be used."""

from collections.abc import Iterator

from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.common.wording import sentence
from cuq_lsp.report.findings import Code, Diagnostic, Severity


def invalid_comments(subject: Subject) -> Iterator[Diagnostic]:
    for complaint in subject.preconditions.complaints:
        yield Diagnostic(Code.INVALID_COMMENT, Severity.WARNING, sentence(complaint.message), complaint.span)
