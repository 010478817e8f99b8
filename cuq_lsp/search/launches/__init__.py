"""Chooses launches and inputs: natural ones in `trials`, and others in `solver`."""
