"""The wording of the findings that belong to a whole unit."""

from cuq_lsp.checks.common.wording import sentence
from cuq_lsp.checks.not_checked.diagnostic import not_checked

__all__ = ["not_checked", "sentence"]
