"""Looks for a certificate that a kernel has no race and no barrier divergence in any launch. Not trusted.

Start at `prover`. `phases` argues from barriers and disjoint indices, and leaves to `protocols` the pairs of
accesses that only atomics order. Both end in goals over the integers, which `arith` refutes.
"""
