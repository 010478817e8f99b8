"""A page for each diagnostic code: what it means, why it matters, and a bad and a good example."""

from functools import cache
from pathlib import Path

from cuq_lsp.report.findings import Code


def page(code: Code) -> str:
    return path(code).read_text(encoding="utf-8")


def path(code: Code) -> Path:
    """It lies beside the code's detection, as a real file, so that an editor can open it from a link."""
    return _paths()[code]


@cache
def _paths() -> dict[str, Path]:
    return {found.stem: found for found in Path(__file__).parent.rglob("*.md")}
