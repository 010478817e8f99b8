"""`not-checked`: says why a kernel has no verdict."""
