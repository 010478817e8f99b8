"""Cuq's implementation. Every module is private: the interfaces are the command line and LSP."""
