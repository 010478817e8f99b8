"""Proofs that a kernel has no race and no barrier divergence in any launch. Start at `prover.prove`."""
