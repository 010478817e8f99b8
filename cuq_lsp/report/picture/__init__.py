"""Renders a counterexample trace as an SVG diagram or as text."""

from cuq_lsp.report.picture.labels import badge
from cuq_lsp.report.picture.layout import Columns, Stack
from cuq_lsp.report.picture.svg import cross_thread_reads, draw
from cuq_lsp.report.picture.text import footnotes, listing, table

__all__ = ["Columns", "Stack", "badge", "cross_thread_reads", "draw", "footnotes", "listing", "table"]
