"""Shortens file paths for display."""

from pathlib import Path


def shown(file: str) -> str:
    """Relative to the working folder if the file is inside it."""
    path, here = Path(file), Path.cwd().resolve()
    return str(path.relative_to(here)) if path.is_relative_to(here) else file
