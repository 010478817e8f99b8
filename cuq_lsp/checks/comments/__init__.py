"""`invalid-comment` and `unused-allow`: faults in the `// cuq:` comments themselves."""
