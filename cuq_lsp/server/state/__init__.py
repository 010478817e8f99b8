"""Open documents, running checks and their latest results. Paths here are real and absolute."""
