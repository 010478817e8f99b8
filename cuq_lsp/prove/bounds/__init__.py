"""Proves memory safety, and works out what that needs of a kernel's caller."""
