"""Findings as plain data, and the forms in which they are shown."""
