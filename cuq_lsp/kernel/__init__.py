"""The kernel language, mirrored by `coq/Kernel/`, and the passes over it."""
