"""Compiles each candidate fix and checks the kernels that it reaches, before it is offered."""
