"""Changes made outside the editor."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

_SETTLE_SECONDS = 0.1  # a checkout touches many files, and an editor's own save reaches us first
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]

_log = logging.getLogger(__name__)


class Watcher(events.FileSystemEventHandler):
    """The server watches single folders, never trees, so that a build in `target/` costs it nothing."""

    def __init__(self, on_changes: Callable[[set[str]], None]) -> None:
        self._on_changes = on_changes
        self._loop = asyncio.get_running_loop()
        self._observer = Observer()
        self._watches: dict[tuple[Path, bool], ObservedWatch | None] = {}  # true for a whole tree
        self._changed: set[str] = set()

    def watch(self, folders: Iterable[Path], trees: Iterable[Path] = ()) -> None:
        """From now on, these and no others. For one that is missing, its nearest parent stands in."""
        wanted = dict.fromkeys((tree, True) for tree in trees)
        wanted |= dict.fromkeys((_nearest_existing(folder), False) for folder in folders)
        if wanted and not self._observer.is_alive():
            self._observer.start()
        for place in self._watches.keys() - wanted:
            self._remove(place)
        for place in wanted:  # in order, since the system allows only so many
            if place not in self._watches:
                self._watches[place] = self._add(*place)

    def close(self) -> None:
        if self._observer.is_alive():
            self._observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        """Called on the observer's thread."""
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._collect, paths, event.is_directory)

    def _collect(self, paths: list[str], are_folders: bool) -> None:
        if not self._changed:
            self._loop.call_later(_SETTLE_SECONDS, self._deliver)
        self._changed.update(paths)
        if are_folders:  # a watch stays with the folder that was deleted or moved, and not with its name
            for place in [each for each in self._watches if any(map(each[0].is_relative_to, paths))]:
                self._remove(place)

    def _deliver(self) -> None:
        changed, self._changed = self._changed, set()
        self._on_changes(changed)

    def _add(self, folder: Path, is_tree: bool) -> ObservedWatch | None:
        try:
            return self._observer.schedule(self, str(folder), recursive=is_tree, event_filter=_CHANGES)
        except OSError as error:
            _log.warning("Changes in %s will be noticed only on a save: %s", folder, error)
            return None

    def _remove(self, place: tuple[Path, bool]) -> None:
        if watch := self._watches.pop(place):
            with contextlib.suppress(KeyError, OSError):
                self._observer.unschedule(watch)


def _nearest_existing(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if os.path.isdir(each)), folder)
