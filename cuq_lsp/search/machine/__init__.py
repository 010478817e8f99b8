"""Runs a kernel's threads under the PTX model. Start at `threads.Machine`."""
