"""`check --watch`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from cuq_lsp.base.text import digest, read_source
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.server.state.watcher import Watcher

_WATCHED_SUFFIXES = (".rs", ".toml")


def watch(paths: Sequence[Path], check: Callable[[], Sequence[UnitReport]]) -> None:
    """Checks now and after every change, until interrupted."""
    loop = asyncio.new_event_loop()
    with closing(loop):
        loop.run_until_complete(_watch(paths, check))


async def _watch(paths: Sequence[Path], check: Callable[[], Sequence[UnitReport]]) -> None:
    changes: asyncio.Queue[set[str]] = asyncio.Queue()
    named = [path.resolve() if path.is_dir() else path.resolve().parent for path in paths]
    with closing(Watcher(changes.put_nowait)) as watcher:
        while True:
            checked = {file: seen for report in check() for file, seen in report.sources.items()}
            watcher.watch([*named, *(Path(file).parent for file in checked)])
            changed = set(checked)
            while not any(_differs(file, checked) for file in changed):
                changed = await changes.get()


def _differs(file: str, checked: Mapping[str, str]) -> bool:
    if file not in checked:
        return file.endswith(_WATCHED_SUFFIXES)
    try:
        return digest(read_source(file)) != checked[file]
    except OSError:
        return True
