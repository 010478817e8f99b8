"""Fixes that state an assumption in a `// cuq:` comment above the kernel. `--fix` applies none of them."""

from collections.abc import Sequence

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.report.findings import Fix


def declare_launch(subject: Subject, launch: str) -> Fix:
    return state(subject, launch, ())


def require(subject: Subject, *conditions: str) -> Fix:
    return state(subject, "", conditions)


def state(subject: Subject, launch: str, conditions: Sequence[str]) -> Fix:
    """Either may be empty."""
    required = ", ".join(conditions)
    title = (
        f"Declare launch {launch}{required and f' and require {required}'}"
        if launch
        else f"Require {required}"
    )
    return Fix(title, (comments_above(subject, *stating(launch, conditions)),))


def stating(launch: str, conditions: Sequence[str]) -> list[str]:
    return [*filter(None, [launch]), *(f"requires {condition}" for condition in conditions)]


def comments_above(subject: Subject, *texts: str) -> Edit:
    item = subject.source.item_span
    line = subject.compiled.sources[item.file].split("\n")[item.line - 1]
    indent = line[: len(line) - len(line.lstrip())]
    start = Span(item.file, item.line, 1, item.line, 1)
    return Edit(start, "".join(f"{indent}// cuq: {text}\n" for text in texts))
