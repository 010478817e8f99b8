"""`check --baseline`: the verdicts and findings that a project has accepted, kept by kernel."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cuq_lsp.analysis.selection import Selection
from cuq_lsp.base.text import write_atomically
from cuq_lsp.cli.terminal import BadUsage
from cuq_lsp.report.findings import Diagnostic, KernelReport, Severity, Verdict
from cuq_lsp.report.identity import identity
from cuq_lsp.report.verdicts import is_worse

_VERSION = 1
_COMMENTS = "comments"  # holds the findings that belong to no check

_Key = tuple[str, str]  # a kernel's file, relative to the baseline's folder, and its name


@dataclass(frozen=True)
class _Entry:
    verdicts: dict[str, Verdict]  # by check
    findings: dict[str, list[str]]


class Baseline:
    def __init__(self, path: Path, *, is_updated: bool) -> None:
        self._path = path.resolve()
        try:
            content = b"" if is_updated and not path.exists() else path.read_bytes()
            self._entries = _read(content) if content.strip() or not is_updated else {}
        except FileNotFoundError:
            raise BadUsage(f"there is no baseline {path}; make it with --update-baseline") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BadUsage(f"{path} is not a baseline of Cuq ({type(error).__name__}: {error})") from None

    def marked(self, kernel: KernelReport) -> KernelReport:
        """Each error and warning says whether it is new. One record excuses one finding."""
        entry = self._entries.get(self._key(kernel))
        left = Counter(each for listed in entry.findings.values() for each in listed) if entry else Counter()
        marked = {}
        for diagnostic in _alarms(kernel.diagnostics):
            left[known_as := identity(diagnostic)] -= 1
            marked[diagnostic] = replace(diagnostic, in_baseline=left[known_as] >= 0)

        def mark(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
            return tuple(marked.get(each, each) for each in diagnostics)

        checks = tuple(replace(check, diagnostics=mark(check.diagnostics)) for check in kernel.checks)
        return replace(kernel, diagnostics=mark(kernel.diagnostics), checks=checks)

    def verdicts(self, kernel: KernelReport) -> dict[str, Verdict]:
        entry = self._entries.get(self._key(kernel))
        return entry.verdicts if entry else {}

    def regressions(self, kernel: KernelReport) -> Iterator[str]:
        recorded = self.verdicts(kernel)
        for check in kernel.checks:
            if (was := recorded.get(check.name)) and is_worse(check.verdict, was):
                yield f"{check.name} got worse, from {was} to {check.verdict}"

    def update(self, checked: Iterable[KernelReport], seen: Iterable[KernelReport], where: Selection) -> None:
        """What this run did not look at is kept, unless its kernel has gone."""
        present = set(map(self._key, seen))
        for key in list(self._entries):
            file = os.path.normpath(self._path.parent / key[0])
            if key not in present and (where.covers(file) or not os.path.exists(file)):
                del self._entries[key]
        fresh: dict[_Key, list[KernelReport]] = {}
        for kernel in checked:
            fresh.setdefault(self._key(kernel), []).append(kernel)
        for key, namesakes in fresh.items():
            old, new = self._entries.get(key, _Entry({}, {})), _recorded(namesakes)
            self._entries[key] = _Entry(old.verdicts | new.verdicts, old.findings | new.findings)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()  # with the usual permissions, which the new text then keeps
        write_atomically(self._path, _written(self._entries))

    def _key(self, kernel: KernelReport) -> _Key:
        return Path(os.path.relpath(kernel.span.file, self._path.parent)).as_posix(), kernel.name


def _alarms(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [each for each in diagnostics if each.severity is not Severity.INFORMATION]


def _recorded(namesakes: list[KernelReport]) -> _Entry:
    """Two crates may compile one file, and then the worse of each counts."""
    verdicts: dict[str, Verdict] = {}
    findings: dict[str, Counter[str]] = {}
    for kernel in namesakes:
        owned = {check.name.value: check.diagnostics for check in kernel.checks}
        rest = tuple(each for each in kernel.diagnostics if all(each not in own for own in owned.values()))
        for owner, diagnostics in (owned | {_COMMENTS: rest}).items():
            findings[owner] = findings.get(owner, Counter()) | Counter(map(identity, _alarms(diagnostics)))
        for check in kernel.checks:
            if check.name not in verdicts or is_worse(check.verdict, verdicts[check.name]):
                verdicts[check.name] = check.verdict
    return _Entry(verdicts, {owner: sorted(counts.elements()) for owner, counts in findings.items()})


def _read(content: bytes) -> dict[_Key, _Entry]:
    document = json.loads(content)
    if document["baseline"] != _VERSION:
        raise ValueError(f"its version is {document['baseline']}, and this release reads {_VERSION}")
    return {
        (str(each["file"]), str(each["name"])): _Entry(
            {check: Verdict(verdict) for check, verdict in each["verdicts"].items()},
            {owner: list(map(str, listed)) for owner, listed in each["findings"].items()},
        )
        for each in document["kernels"]
    }


def _written(entries: dict[_Key, _Entry]) -> bytes:
    kernels = [
        {
            "file": file,
            "name": name,
            "verdicts": entry.verdicts,
            "findings": {owner: listed for owner, listed in entry.findings.items() if listed},
        }
        for (file, name), entry in sorted(entries.items())
    ]
    return f"{json.dumps({'baseline': _VERSION, 'kernels': kernels}, indent=2)}\n".encode()
