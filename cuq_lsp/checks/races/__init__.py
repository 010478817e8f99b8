"""The check for races and barrier divergence. It starts at `check.RaceCheck`; `blame` picks the code."""
