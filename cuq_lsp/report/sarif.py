"""`check --format sarif`: SARIF 2.1.0, which code-scanning services read."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import digest
from cuq_lsp.report.findings import Code, Diagnostic, Fix, KernelReport, Severity, UnitReport
from cuq_lsp.report.identity import identity
from cuq_lsp.report.json_format import verdicts_by_check
from cuq_lsp.report.paths import shown

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFORMATION: "note"}
_BASELINE_STATES = {None: {}, True: {"baselineState": "unchanged"}, False: {"baselineState": "new"}}
# SARIF reads brackets as links and braces as placeholders.
_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\", "{": "{{", "}": "}}"})


def render_sarif(reports: Sequence[UnitReport], version: str, page: Callable[[Code], str]) -> str:
    failures = [failure for report in reports for failure in report.failures]
    notifications = [
        {
            "level": "error",
            "message": _message(failure.message),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(failure.file)}}],
        }
        for failure in failures
    ]
    rules = [_rule(code, page(code)) for code in Code]
    run = {
        "tool": {"driver": {"name": "Cuq", "version": version, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": notifications}],
        "results": [result for report in reports for kernel in report.kernels for result in _results(kernel)],
        "properties": {"kernels": [_kernel(kernel) for report in reports for kernel in report.kernels]},
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _kernel(kernel: KernelReport) -> dict[str, object]:
    """SARIF has results only for findings, so verdicts go in the run's property bag."""
    return {
        "name": kernel.name,
        "location": _location(kernel.span),
        "verdict": kernel.verdict,
        "checks": verdicts_by_check(kernel),
        "needs": kernel.needs,
        "seconds": round(kernel.seconds, 3),
    }


def _rule(code: Code, page: str) -> dict[str, object]:
    """A page opens with its heading, and then a paragraph that says what the code means."""
    meaning = " ".join(page.split("\n\n")[1].split())
    return {
        "id": code,
        "name": code.title().replace("-", ""),
        "shortDescription": {"text": f"{meaning.partition('. ')[0].rstrip('.')}."},
        "fullDescription": {"text": meaning},
        "help": {"text": page, "markdown": page},
    }


def _results(kernel: KernelReport) -> Iterator[dict[str, object]]:
    seen = Counter[str]()
    for diagnostic in kernel.diagnostics:
        known_as = digest(f"{shown(kernel.span.file)}\n{kernel.name}\n{identity(diagnostic)}")[:32]
        seen[known_as] += 1
        fingerprints = {"cuqFinding/v1": f"{known_as}:{seen[known_as]}"}
        yield _result(kernel, diagnostic) | {"partialFingerprints": fingerprints}


def _result(kernel: KernelReport, diagnostic: Diagnostic) -> dict[str, object]:
    in_kernel = {"logicalLocations": [{"name": kernel.name, "kind": "function"}]}
    return {
        "ruleId": diagnostic.code,
        "level": _LEVELS[diagnostic.severity],
        "message": _message(diagnostic.message),
        "locations": [_location(diagnostic.span) | in_kernel],
        "relatedLocations": [
            {"id": number, **_location(related.span), "message": _message(related.message)}
            for number, related in enumerate(diagnostic.related)
        ],
        "fixes": [_fix(fix) for fix in diagnostic.fixes],
        "properties": {"confirmed": diagnostic.confirmed},
        **_BASELINE_STATES[diagnostic.in_baseline],
    }


def _fix(fix: Fix) -> dict[str, object]:
    changes = [
        {
            "artifactLocation": _artifact(file),
            "replacements": [
                {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.text}}
                for edit in edits
            ],
        }
        for file, edits in groupby(sorted(fix.edits), key=lambda edit: edit.span.file)
    ]
    return {"description": _message(fix.title), "artifactChanges": changes}


def _message(text: str) -> dict[str, str]:
    return {"text": text.translate(_ESCAPES)}


def _location(span: Span) -> dict[str, object]:
    return {"physicalLocation": {"artifactLocation": _artifact(span.file), "region": _region(span)}}


def _artifact(file: str) -> dict[str, str]:
    path = Path(shown(file))
    return {"uri": path.as_uri() if path.is_absolute() else quote(path.as_posix())}


def _region(span: Span) -> dict[str, int]:
    return {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
