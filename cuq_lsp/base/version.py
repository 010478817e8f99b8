"""Which release this is."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("cuq-lsp")
    except metadata.PackageNotFoundError:
        return "unknown"
