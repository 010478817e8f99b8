"""Which crates with kernels a path stands for. Nothing is built."""

from pathlib import Path

from cuq_lsp.rust.lone import marks_kernel
from cuq_lsp.rust.model import Unit
from cuq_lsp.rust.modules import crate_sources
from cuq_lsp.rust.outline import outline


def find_units(path: str | Path) -> list[Unit]:
    """For a file, the units that it is part of; for a folder or manifest, all those inside."""
    path = Path(path).resolve()
    files = sorted(path.rglob("*.rs")) if path.is_dir() else [path]
    return [Unit(file) for file in files if _has_kernels(file)]


def _has_kernels(root: Path) -> bool:
    sources = crate_sources(root, {})
    return bool(sources) and (marks_kernel(sources) or outline(str(root), sources[str(root)]).no_std)
