"""Which of a crate's kernels a request asks about."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from cuq_lsp.report.findings import UnitReport


@dataclass(frozen=True)
class Selection:
    paths: tuple[Path, ...] = ()  # resolved files and folders
    globs: tuple[str, ...] = ()
    share: int = 0  # of those kernels, dealt to so many workers
    shares: int = 1

    def positions(self, root: Path, report: UnitReport) -> list[int]:
        """A path without kernels stands for the whole crate, since any of them may use its helpers."""
        files = [kernel.span.file for kernel in report.kernels]
        paths = [path for path in self.paths if _holds_any(path, [str(root), *report.sources])]
        is_whole = not paths or any(
            root.is_relative_to(path) or not _holds_any(path, files) for path in paths
        )
        asked = [
            position
            for position, kernel in enumerate(report.kernels)
            if (is_whole or self.covers(kernel.span.file))
            and (not self.globs or any(matches(kernel.name, glob) for glob in self.globs))
        ]
        # Cheap and costly kernels may alternate, as do a forward and a backward pass.
        asked.sort(key=lambda position: zlib.crc32(report.kernels[position].name.encode()))
        return sorted(asked[self.share :: self.shares])

    def covers(self, file: str) -> bool:
        return any(map(Path(file).is_relative_to, self.paths))


def matches(name: str, glob: str) -> bool:
    """The name of a generic kernel matches each of its instances."""
    return name == glob or any(fnmatchcase(each, glob) for each in (name, name.partition("<")[0].rstrip(":")))


def _holds_any(path: Path, files: Iterable[str]) -> bool:
    return any(Path(file).is_relative_to(path) for file in files)
