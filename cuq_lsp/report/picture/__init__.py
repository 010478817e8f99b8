"""A witness as a picture, and as a table for where there are no pictures."""

from cuq_lsp.report.picture.svg import draw, handovers
from cuq_lsp.report.picture.text import table

__all__ = ["draw", "handovers", "table"]
