"""Diagnostics and verdicts as plain data, and their output formats."""
