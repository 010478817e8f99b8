"""The check of memory safety: bounds, alignment and index overflow."""
