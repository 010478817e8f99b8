"""The kernel being built: a graph of statements first, then blocks and loops."""
