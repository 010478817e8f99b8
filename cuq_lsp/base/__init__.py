"""Source positions, the cache folder and child processes: what every other package shares."""
