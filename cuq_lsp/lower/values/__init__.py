"""What locals hold during lowering, and the pure operations on it."""
