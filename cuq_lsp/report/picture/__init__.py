"""Renders a counterexample trace as an SVG diagram or as a text table."""

from cuq_lsp.report.picture.svg import cross_thread_reads, draw
from cuq_lsp.report.picture.text import table

__all__ = ["cross_thread_reads", "draw", "table"]
