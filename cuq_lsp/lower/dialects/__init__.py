"""The calls that have a meaning of their own: one table for `core`, and one for each GPU dialect."""
