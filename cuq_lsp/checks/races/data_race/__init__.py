"""`data-race`: races that no stronger ordering or wider scope removes."""
