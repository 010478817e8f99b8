"""Converts reports to LSP: one module for each feature."""
