"""Reads and writes through pointers, to registers or to buffers."""
