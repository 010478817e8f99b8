"""Shortens file paths for display."""

from pathlib import Path


def shown(file: str, folder: Path = Path()) -> str:
    """Relative to the folder, by default the working one, if the file is inside it."""
    path, here = Path(file), folder.resolve()
    return str(path.relative_to(here)) if path.is_relative_to(here) else file
