"""Cargo packages: cargo builds the dependencies once, and each save replays one compiler call."""
