"""Chooses the order of a trial's atomics and what they read. Start at `explorer.Explorer`."""
