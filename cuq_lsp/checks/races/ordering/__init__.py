"""`weak-ordering`, `narrow-scope` and `invalid-ordering`: atomics and fences that need to change."""
