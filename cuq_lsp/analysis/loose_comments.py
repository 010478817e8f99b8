"""Old names, until their last user is renamed."""

from cuq_lsp.analysis.unit_comments import UnitComments

LooseComments = UnitComments
