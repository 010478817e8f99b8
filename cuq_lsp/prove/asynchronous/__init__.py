"""Proofs about asynchronous code, for any number of trips. See `docs/internals/asynchrony.md`."""
