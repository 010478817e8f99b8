"""Taking turns with other Cuq processes. The system releases a lock when its holder dies."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from cuq_lsp.base.budget import Budget

_POLL_SECONDS = 0.05


@contextlib.contextmanager
def locked(folder: Path, budget: Budget, name: str = "cuq") -> Iterator[None]:
    import filelock  # slow to import, and a warm check takes no lock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / f"{name}.lock")
    while not lock.is_locked:
        budget.check()
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=_POLL_SECONDS, poll_interval=_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
