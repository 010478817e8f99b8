"""Caches results in memory and on disk. Any entry on disk may be missing or damaged at any time."""

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import cachetools
import diskcache

import cuq_lsp
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.coq.sources import theory_folder

_T = TypeVar("_T")

_DISK_BYTES = 200 << 20
_MEMORY_BYTES = 16 << 20
_SECONDS_TO_WAIT_FOR_A_LOCK = 1
_CHECKSUM_BYTES = 32


class ResultCache:
    """Keys are compared by their `repr`, so they must be plain data."""

    def __init__(self, on_disk: bool, disk_bytes: int = _DISK_BYTES) -> None:
        self._disk = _DiskStore(disk_bytes) if on_disk else None
        self._recent = cachetools.LRUCache[str, bytes](_MEMORY_BYTES, getsizeof=len)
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
        with self._lock:
            packed = self._recent.get(name) or (self._disk.read(name) if self._disk else None)
            if packed is None:
                return None
            self._hold(name, packed)
        return pickle.loads(zlib.decompress(packed))

    def _save(self, name: str, value: object) -> None:
        packed = zlib.compress(pickle.dumps(value), 1)
        with self._lock:
            self._hold(name, packed)
            if self._disk:
                self._disk.write(name, packed)

    def _hold(self, name: str, packed: bytes) -> None:
        if len(packed) <= _MEMORY_BYTES:
            self._recent[name] = packed


class _DiskStore:
    """Whatever goes wrong here costs some time, and nothing else."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._opened: diskcache.Cache | None = None

    def read(self, name: str) -> bytes | None:
        with self._forgiving():
            if content := self._database().get(name):
                packed: bytes = content[_CHECKSUM_BYTES:]
                return packed if content[:_CHECKSUM_BYTES] == _checksum(name, packed) else None
        return None

    def write(self, name: str, packed: bytes) -> None:
        with self._forgiving():
            self._database().set(name, _checksum(name, packed) + packed)

    def _database(self) -> diskcache.Cache:
        folder = cache_folder("results")
        if not (folder / diskcache.core.DBNAME).exists():
            self._close()
            for entry in folder.glob("?" * 64):  # release 0.1 kept a file for each
                entry.unlink(missing_ok=True)
        if self._opened is None:
            self._opened = diskcache.Cache(
                folder,
                timeout=_SECONDS_TO_WAIT_FOR_A_LOCK,
                size_limit=self._most_bytes,
                sqlite_mmap_size=0,  # a mapped file that is truncated kills the process
            )
        return self._opened

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (diskcache.Timeout, OSError):
            pass
        except Exception:  # damage can show as nearly any error, and only starting afresh ends it
            self._close()
            shutil.rmtree(cache_folder("results"), ignore_errors=True)

    def _close(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None:
            opened.close()


def _name(key: object) -> str:
    return hashlib.sha256(f"{_product_version()} {key!r}".encode()).hexdigest()


def _checksum(name: str, packed: bytes) -> bytes:
    """Covers the name too, so that one entry's bytes under another's name are refused."""
    return hashlib.sha256(name.encode() + packed).digest()


@functools.cache
def _product_version() -> str:
    """Changes with any of the code that decides a result."""
    hasher = hashlib.sha256(_solver_release().encode())
    code = _files(cuq_lsp.__path__[0], (".py", ".lark"))
    for path in [*sorted(code), *sorted(_files(theory_folder(), (".v",)))]:
        with open(path, "rb", buffering=0) as stream:
            hasher.update(stream.read())
    return hasher.hexdigest()


def _files(folder: str | Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    for inner, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if name != "__pycache__")
        yield from (os.path.join(inner, name) for name in names if name.endswith(suffixes))


def _solver_release() -> str:
    """From the name of its metadata: importing z3 or `importlib.metadata` would slow a stored check."""
    found = find_spec("z3")
    packages = Path(found.origin).parents[1] if found and found.origin else Path()
    return " ".join(sorted(path.name for path in packages.glob("z3_solver-*")))
