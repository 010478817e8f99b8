"""Runs the analysis in supervised child processes, so that a hang or a crash costs one kernel at most."""
