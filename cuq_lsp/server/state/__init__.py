"""What is open, what is being checked, and the latest results. Paths here are real and absolute."""
