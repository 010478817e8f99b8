"""Fixes that state an assumption in a `// cuq:` comment above the kernel. `--fix` applies none of them."""

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.report.findings import Fix


def declare_launch(subject: Subject, launch: str) -> Fix:
    return Fix(f"Declare launch {launch}", (comments_above(subject, launch),))


def require(subject: Subject, *conditions: str) -> Fix:
    comments = (f"requires {condition}" for condition in conditions)
    return Fix(f"Require {', '.join(conditions)}", (comments_above(subject, *comments),))


def comments_above(subject: Subject, *texts: str) -> Edit:
    item = subject.source.item_span
    line = subject.compiled.sources[item.file].split("\n")[item.line - 1]
    indent = line[: len(line) - len(line.lstrip())]
    start = Span(item.file, item.line, 1, item.line, 1)
    return Edit(start, "".join(f"{indent}// cuq: {text}\n" for text in texts))
