"""`assumed-launch`: an inferred launch that may be hiding a race."""
