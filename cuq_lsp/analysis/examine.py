"""Old names, until their last user is renamed."""

from cuq_lsp.analysis.kernel_check import KernelCheck

Examination = KernelCheck
