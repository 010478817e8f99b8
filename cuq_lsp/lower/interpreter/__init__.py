"""Follows MIR with symbolic values and emits what each step does."""
