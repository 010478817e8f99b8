"""Shows the compiler changed text without touching the user's files."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

_READS_OTHER_FILES = re.compile(r"\binclude\w*!|\bmod\s+[\w#$]+\s*;")


@dataclass(frozen=True)
class Shadow:
    """A tree that repeats absolute paths under `prefix`."""

    prefix: str

    def path(self, real: str | Path) -> Path:
        return Path(self.prefix, *Path(real).parts[1:])

    def restore_paths(self, text: str) -> str:
        return text.replace(self.prefix, "")


@contextlib.contextmanager
def shadow_tree(copied: Mapping[str, str], project: Path) -> Iterator[Shadow]:
    """Holds the given texts, and links to the other files that they may name.

    The compiler always reads such copies, so what is reported on is exactly what it saw.
    """
    with tempfile.TemporaryDirectory(prefix="cuq-") as temporary:
        shadow = Shadow(os.path.realpath(temporary))
        for path, text in copied.items():
            shadow.path(path).parent.mkdir(parents=True, exist_ok=True)
            shadow.path(path).write_bytes(text.encode("utf-8", "replace"))
        if any(_READS_OTHER_FILES.search(text) for text in copied.values()):
            leaves_project = any(
                "../" in text or not Path(path).is_relative_to(project) for path, text in copied.items()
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
