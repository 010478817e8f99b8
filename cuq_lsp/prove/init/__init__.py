"""Proves that no unsupplied value is used: each read has a writer, and each shuffle a source."""
