"""Deciding integer goals with z3, and building the evidence that `coq/Arith/Check.v` accepts."""
