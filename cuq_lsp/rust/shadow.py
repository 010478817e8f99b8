"""Shows the compiler changed text without touching the user's files."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

_READS_OTHER_FILES = re.compile(r"\binclude\w*!|\bmod\s+[\w#$]+\s*;")
_CLIMBS = re.compile(r"\.\.[/\\]")


@dataclass(frozen=True)
class Shadow:
    """A tree that repeats absolute paths under `prefix`."""

    prefix: str
    drives: tuple[str, ...] = ("",)  # on Windows, each has a numbered folder
    path_type: type[PurePath] = Path

    def path(self, real: str | PurePath) -> Path:
        return Path(self.pure_path(real))

    def pure_path(self, real: str | PurePath) -> PurePath:
        path = self.path_type(real)
        return self.path_type(self._folder(path.drive), *path.parts[1:])

    def restore_paths(self, text: str) -> str:
        """Also where JSON or a string literal has escaped them."""
        for drive in reversed(self.drives):
            folder = self._folder(drive)
            text = text.replace(folder, drive).replace(_escaped(folder), _escaped(drive))
        return text

    def _folder(self, drive: str) -> str:
        number = self.drives.index(drive) if drive in self.drives else len(self.drives)
        return str(self.path_type(self.prefix, str(number))) if drive else self.prefix


@contextlib.contextmanager
def shadow_tree(copied: Mapping[str, str], project: Path) -> Iterator[Shadow]:
    """Holds the given texts, and links to the other files that they may name.

    The compiler always reads such copies, so what is reported on is exactly what it saw.
    """
    with tempfile.TemporaryDirectory(prefix="cuq-") as temporary:
        shadow = Shadow(os.path.realpath(temporary), tuple({Path(path).drive for path in copied}))
        for path, text in copied.items():
            shadow.path(path).parent.mkdir(parents=True, exist_ok=True)
            shadow.path(path).write_bytes(text.encode("utf-8", "replace"))
        if any(_READS_OTHER_FILES.search(text) for text in copied.values()):
            leaves_project = any(
                _CLIMBS.search(text) or not Path(path).is_relative_to(project)
                for path, text in copied.items()
            )
            for folder in {folder for path in copied for folder in Path(path).parents}:
                if leaves_project or folder.is_relative_to(project):
                    _link_rest(folder, shadow)
        yield shadow


def _link_rest(folder: Path, shadow: Shadow) -> None:
    copy = shadow.path(folder)
    with contextlib.suppress(OSError):
        for name in set(os.listdir(folder)) - set(os.listdir(copy)):
            target = folder / name
            if target.is_symlink() and shadow.path(target.resolve()).exists():
                target = shadow.path(target.resolve())
            (copy / name).symlink_to(target)


def _escaped(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)[1:-1]
