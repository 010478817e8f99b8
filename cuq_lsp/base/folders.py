"""Where Cuq keeps what it can rebuild."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

_LAYOUT = "v1"


def cache_folder(*parts: str) -> Path:
    """An existing, writable folder in the user's cache, or a temporary one if the cache refuses."""
    home = os.environ.get("XDG_CACHE_HOME")
    root = Path(home, "cuq") if home else platformdirs.user_cache_path("cuq", appauthor=False)
    folder = root.joinpath(_LAYOUT, *parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    folder = _temporary_root().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def _temporary_root() -> Path:
    root = tempfile.mkdtemp(prefix="cuq-cache-")
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return Path(root)
