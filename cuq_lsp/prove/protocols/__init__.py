"""Proofs for kernels that synchronise through atomics, as scripts for `coq/Protocol/Sound.v`."""
