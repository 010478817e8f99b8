"""`barrier-divergence`: threads that wait at different barriers."""
