"""What a verdict assumes: `// cuq:` comments, what the crate states, and what is inferred."""
