"""Looks for concrete executions that race or diverge. Not trusted: Coq replays what it finds."""
