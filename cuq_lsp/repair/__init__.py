"""From a violation to its cause in the source, and to the edits that might remove it."""
