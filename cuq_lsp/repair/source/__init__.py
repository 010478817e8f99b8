"""Reading and editing Rust source in the style of the file at hand."""
