"""Identifies files by what they hold, since a modification time can stay the same or go back."""

import contextlib
import functools
import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

_LARGEST_HASHED_BYTES = 256 << 20
_COARSEST_CLOCK_NS = 2 * 10**9  # of FAT; two writes this close may leave the same times


def file_digest(path: str | Path) -> str:
    """Of a file's bytes, or of the visible names in a folder. Empty if it is absent or unreadable."""
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            names = sorted(name for name in os.listdir(path) if not name.startswith("."))
            return hashlib.sha256(repr(names).encode()).hexdigest()
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_HASHED_BYTES:
            return repr(version)
        is_recent = _changed_since(status, time.time_ns() - _COARSEST_CLOCK_NS)
        return _hash(path) if is_recent else _remembered_hash(str(path), version)
    return ""


def file_digests(paths: Iterable[str | Path], read_at: int | None = None) -> dict[str, str]:
    """A file that has changed since `read_at` gets a digest like no other: what was read is not known."""
    digests = {str(path): file_digest(path) for path in paths}
    for path in digests:
        with contextlib.suppress(OSError):
            if read_at is not None and _changed_since(os.stat(path), read_at):
                digests[path] = f"changed after {read_at}"
    return digests


def are_current(digests: Mapping[str, str]) -> bool:
    return all(file_digest(path) == recorded for path, recorded in digests.items())


def _changed_since(status: os.stat_result, moment: int) -> bool:
    now = time.time_ns()
    return any(moment <= change <= now for change in (status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=1 << 14)
def _remembered_hash(path: str, _version: object) -> str:
    return _hash(path)


def _hash(path: str | Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
