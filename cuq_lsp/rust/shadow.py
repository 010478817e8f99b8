"""Shows the compiler changed text without touching the user's files."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Shadow:
    """A tree that repeats absolute paths under `prefix`. With no prefix it is the real tree."""

    prefix: str = ""

    def path(self, real: str | Path) -> Path:
        return Path(self.prefix, *Path(real).parts[1:]) if self.prefix else Path(real)

    def restore_paths(self, text: str) -> str:
        return text.replace(self.prefix, "") if self.prefix else text


@contextlib.contextmanager
def shadow_tree(replaced: Mapping[str, str], linked: Path | None) -> Iterator[Shadow]:
    """Holds the replaced files, and links to everything else inside the folder `linked`."""
    if not replaced:
        yield Shadow()
        return
    with tempfile.TemporaryDirectory(prefix="cuq-") as temporary:
        shadow = Shadow(os.path.realpath(temporary))
        for path, text in replaced.items():
            shadow.path(path).parent.mkdir(parents=True, exist_ok=True)
            shadow.path(path).write_bytes(text.encode("utf-8", "replace"))
        if linked is not None:
            folders = {folder for path in replaced for folder in Path(path).parents}
            for folder in folders:
                if folder.is_relative_to(linked) and folder.is_dir():
                    _link_rest(folder, shadow.path(folder))
        yield shadow


def _link_rest(folder: Path, copy: Path) -> None:
    for name in set(os.listdir(folder)) - set(os.listdir(copy)):
        (copy / name).symlink_to(folder / name)
