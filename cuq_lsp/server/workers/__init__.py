"""Analysis in warm child processes, so that the server always answers and survives any fault."""
