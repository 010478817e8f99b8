"""Faults that the kernel language does not show: what the compiler or a cache may do to a kernel."""
