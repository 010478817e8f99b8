"""Which release this is."""

from functools import cache


@cache
def version() -> str:
    from importlib import metadata  # slow to import, and most commands never ask

    try:
        return metadata.version("cuq-lsp")
    except metadata.PackageNotFoundError:
        return "unknown"
