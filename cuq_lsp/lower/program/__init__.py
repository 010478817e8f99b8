"""What is known about a crate: its types, their layouts, and the body that a path refers to."""
