"""Certificates from barrier phases and disjoint indices, for `coq/Proof/Sound.v`. Start at `prover`."""
