"""The bridge to z3: terms as SMT-LIB text, and a session that solves them. Not trusted."""
