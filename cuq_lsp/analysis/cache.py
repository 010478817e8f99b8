"""Results that outlive a save and a restart. Any entry may be missing or damaged at any time."""

import contextlib
import functools
import hashlib
import os
import pickle
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import cuq_lsp
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.text import write_atomically
from cuq_lsp.coq.sources import theory_folder

_T = TypeVar("_T")

_DISK_BYTES = 200 << 20
_MEMORY_BYTES = 16 << 20
_WRITES_BETWEEN_PRUNINGS = 200
_SEAL_BYTES = 32


class ResultCache:
    """Keys are compared by their `repr`, so they must be plain data."""

    def __init__(self, on_disk: bool, disk_bytes: int = _DISK_BYTES) -> None:
        self._on_disk = on_disk
        self._disk_bytes = disk_bytes
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._recent_bytes = 0
        self._writes = 0
        self._lock = threading.Lock()

    def remember(self, key: object, compute: Callable[[], _T]) -> _T:
        name = _name(key)
        value: _T | None = self._load(name)
        if value is None:
            value = compute()
            self._save(name, value)
        return value

    def recall(self, key: object) -> Any:
        """None if nothing is stored."""
        return self._load(_name(key))

    def store(self, key: object, value: object) -> None:
        self._save(_name(key), value)

    def _load(self, name: str) -> Any:
        packed = self._recent.get(name) or self._read(name)
        if packed is None:
            return None
        self._hold(name, packed)
        return pickle.loads(zlib.decompress(packed))

    def _save(self, name: str, value: object) -> None:
        packed = zlib.compress(pickle.dumps(value), 1)
        self._hold(name, packed)
        self._write(name, packed)

    def _hold(self, name: str, packed: bytes) -> None:
        with self._lock:
            self._recent_bytes += len(packed) - len(self._recent.pop(name, b""))
            self._recent[name] = packed
            while self._recent_bytes > _MEMORY_BYTES:
                self._recent_bytes -= len(self._recent.popitem(last=False)[1])

    def _read(self, name: str) -> bytes | None:
        if not self._on_disk:
            return None
        try:
            path = cache_folder("results") / name
            content = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        packed = content[_SEAL_BYTES:]
        return packed if content[:_SEAL_BYTES] == _seal(name, packed) else None

    def _write(self, name: str, packed: bytes) -> None:
        if not self._on_disk:
            return
        # A full disk costs the next check some time, and nothing else.
        with contextlib.suppress(OSError):
            folder = cache_folder("results")
            write_atomically(folder / name, _seal(name, packed) + packed)
            if self._writes % _WRITES_BETWEEN_PRUNINGS == 0:
                _prune(folder, self._disk_bytes)
            self._writes += 1


def _name(key: object) -> str:
    return hashlib.sha256(f"{_product_version()} {key!r}".encode()).hexdigest()


def _seal(name: str, packed: bytes) -> bytes:
    """Covers the name too, so that one entry's bytes under another's name are refused."""
    return hashlib.sha256(name.encode() + packed).digest()


def _prune(folder: Path, most_bytes: int) -> None:
    entries = sorted(
        ((entry.stat(), entry.path) for entry in os.scandir(folder)), key=lambda e: -e[0].st_mtime
    )
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > most_bytes:
            Path(path).unlink(missing_ok=True)


@functools.cache
def _product_version() -> str:
    """Changes with any of the code that decides a result."""
    hasher = hashlib.sha256(metadata.version("z3-solver").encode())
    for path in [*sorted(Path(cuq_lsp.__file__).parent.rglob("*.py")), *sorted(theory_folder().rglob("*.v"))]:
        hasher.update(path.read_bytes())
    return hasher.hexdigest()
