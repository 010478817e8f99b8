"""`missing-proxy-fence`, and the other faults of copies, gates, clusters and dependent launches."""
