"""Takes a crate from source to verdicts. The entry point is `analyzer.Analyzer`."""
