"""A page for each diagnostic code: what it means, why it matters, and a bad and a good example."""

from pathlib import Path

from cuq_lsp.report.findings import Code


def page(code: Code) -> str:
    return path(code).read_text(encoding="utf-8")


def path(code: Code) -> Path:
    """A real file, so that an editor can open it from a link."""
    return Path(__file__).with_name(f"{code}.md")
