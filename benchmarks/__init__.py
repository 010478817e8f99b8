"""How fast the warm server answers, as ratios to the compiler alone. See docs/performance.md."""
