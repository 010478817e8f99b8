"""`compiler-hazard`: what the compiler or a cache may do that the kernel language does not show."""
