"""Looks for concrete executions that race or diverge. Not trusted: Coq replays what it finds.

Other packages use `find`, `undefined.find`, `example`, `recheck` and `run`, and the types
in `outcome` and `witness`.
"""
