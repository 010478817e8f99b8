"""Compiled modules in the user's cache, each under a key that covers all that went into it."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.locks import locked
from cuq_lsp.base.text import write_atomically

MAX_BYTES = 256 << 20
MAX_AGE_SECONDS = 60 * 24 * 3600

_DIGEST_SIZE = hashlib.sha256().digest_size


def fetch(key: str) -> bytes | None:
    """None if the entry is absent or damaged."""
    path = _folder() / f"{key}.module"
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    digest, content = entry[:_DIGEST_SIZE], entry[_DIGEST_SIZE:]
    if digest != hashlib.sha256(content).digest():
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return content


def keep(key: str, content: bytes) -> None:
    """A cache that refuses costs time later, and nothing else."""
    with contextlib.suppress(OSError):
        write_atomically(_folder() / f"{key}.module", hashlib.sha256(content).digest() + content)
        prune()


@contextlib.contextmanager
def building(key: str, budget: Budget) -> Iterator[None]:
    """Lets one process at a time build an entry. The lock only saves work, so failing to take it is fine."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):
            held.enter_context(locked(_folder(), budget, key))
        yield


def prune(max_bytes: int = MAX_BYTES) -> None:
    """Drops what was not used for long, then the least recently used entries past the size limit."""
    files = []
    for path in _folder().iterdir():
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    total = 0
    for used, size, path in sorted(files, reverse=True):
        total += size
        if total > max_bytes or time.time() - used > MAX_AGE_SECONDS:
            path.unlink(missing_ok=True)


def _folder() -> Path:
    return cache_folder("coq", "modules")
