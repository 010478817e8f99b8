"""Reads the MIR that rustc prints: an index of items, each parsed only when it is needed."""
