"""The bridge to Coq: terms out, verdicts in, and the theory compiled once into the user's cache."""
