"""Searches the part of a kernel that bears on one buffer, where the whole is too slow to run often."""
