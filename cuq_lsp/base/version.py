"""Which release this is."""

from functools import cache
from importlib import metadata


@cache
def version() -> str:
    try:
        return metadata.version("cuq-lsp")
    except metadata.PackageNotFoundError:
        return "unknown"
