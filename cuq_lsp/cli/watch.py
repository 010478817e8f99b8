"""`check --watch`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from cuq_lsp.analysis.freshness import is_current
from cuq_lsp.base.contents import file_digests
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.rust.cargo.manifest import source_folders
from cuq_lsp.server.state.watcher import Watcher

_WATCHED_SUFFIXES = (".rs", ".toml")


def watch(paths: Sequence[Path], check: Callable[[], Sequence[UnitReport]]) -> None:
    """Checks now and after every change, until interrupted."""
    loop = asyncio.new_event_loop()
    with closing(loop):
        loop.run_until_complete(_watch([path.resolve() for path in paths], check))


async def _watch(paths: Sequence[Path], check: Callable[[], Sequence[UnitReport]]) -> None:
    woken = asyncio.Event()
    files: set[str] = set()  # kept from round to round, since a check that fails knows fewer
    with closing(Watcher(lambda _: woken.set())) as watcher:
        while True:
            before = _contents(paths, files)
            reports = check()
            read = {file for report in reports for file in (*report.sources, *report.inputs)}
            files |= read
            folders = {path.parent for path in (*map(Path, files), *paths)}
            trees = [path for path in paths if path.is_dir()]
            watcher.watch(folders, trees)
            seen = before | file_digests(read)
            if seen != before and not all(map(is_current, reports)):
                continue
            while _contents(paths, files) == seen:
                await woken.wait()
                woken.clear()
                watcher.watch(folders, trees)


def _contents(paths: Sequence[Path], files: set[str]) -> dict[str, str]:
    """Of the known files, and of those that may come to hold a kernel."""
    inside = (
        folder / name
        for path in paths
        for folder, names in source_folders(path)
        for name in names
        if name.endswith(_WATCHED_SUFFIXES)
    )
    return file_digests((*files, *inside, *(path for path in paths if not path.is_dir())))
