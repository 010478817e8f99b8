"""Results as the editor sees them: one module for each LSP feature."""
