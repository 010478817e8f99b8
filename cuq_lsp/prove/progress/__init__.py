"""Proofs that no thread waits for ever: each loop ends or polls, and no poll fails for ever."""
