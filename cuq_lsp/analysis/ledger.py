"""Old names, until their last user is renamed."""

from cuq_lsp.analysis.report_builder import PENDING, KernelResult, ReportBuilder

__all__ = ["PENDING", "Examined", "Ledger"]
Examined = KernelResult
Ledger = ReportBuilder
