"""Which events start, repeat or end the checks of which units."""

import os
from collections.abc import Iterator
from pathlib import Path

from cuq_lsp.analysis.freshness import is_current
from cuq_lsp.base.contents import file_digest
from cuq_lsp.base.text import read_if_present
from cuq_lsp.server.state.checks import Checks, UnitState
from cuq_lsp.server.state.documents import Documents
from cuq_lsp.server.state.watcher import Watcher

_BUILD_FILES = {"Cargo.toml", "Cargo.lock", "config.toml", "rust-toolchain", "rust-toolchain.toml"}
# Each takes one of the 128 inotify instances that a user has by default.
_MOST_FOLDERS, _MOST_INPUT_FOLDERS = 100, 48


class Triggers:
    def __init__(self, checks: Checks, documents: Documents, keeps_lone_files: bool) -> None:
        self._checks = checks
        self._documents = documents
        self._keeps_lone_files = keeps_lone_files
        self.covers_workspace = False
        self._watcher = Watcher(self._changed_on_disk)
        self._seen: dict[str, str] = {}  # the `file_digest` on which we last acted

    def opened(self, path: str) -> None:
        has_changed = self._has_changed(path)
        for state in list(self._checks.states.values()):
            is_queued = state.check and state.outdated and not state.is_urgent
            if path in state.watched and (
                is_queued or (has_changed and not is_current(state.snapshot.report))
            ):
                self._checks.restart(state, saved=True)
        self._checks.discover(path, urgent=True)
        self.update_watches()

    def saved(self, path: str) -> None:
        changed = self._has_changed(path)
        for state in list(self._checks.states.values()):
            if _affects(path, state) and (changed or not state.check):
                self._checks.restart(state, saved=path.endswith(".rs") and path in state.files)
        if not self._checks.depending_on(path):
            self._checks.discover(path, urgent=True)

    def recheck(self, path: str | None) -> None:
        states = self._checks.depending_on(path) if path else list(self._checks.states.values())
        for state in states:
            state.afresh = True
            self._checks.restart(state, saved=False)
        self._discover()

    def check_workspace(self) -> None:
        """Its folders stay covered from now on."""
        self.covers_workspace = True
        for state in list(self._checks.states.values()):
            report = state.snapshot.report
            if not state.check and (report.failures or not is_current(report)):
                self._checks.restart(state, saved=False)
        self._discover()
        self.update_watches()

    def folders_changed(self) -> None:
        self.forget_unwanted()
        self._discover()

    def forget_unwanted(self) -> None:
        """A unit of the workspace stays checked once seen, though a lone file only if asked for."""
        for state in list(self._checks.states.values()):
            is_kept = state.unit.cargo or self._keeps_lone_files or self.covers_workspace
            in_workspace = self._documents.folder_of(str(state.unit.root))
            if not (is_kept and in_workspace) and not any(map(self._documents.at, state.files)):
                self._checks.drop(state)
        self.update_watches()

    def update_watches(self) -> None:
        known = self._known_files()  # what happens to any other goes unseen
        self._seen = {path: seen for path, seen in self._seen.items() if path in known}
        folders = dict.fromkeys(self._folders())
        further = [folder for folder in dict.fromkeys(self._input_folders()) if folder not in folders]
        self._watcher.watch([*folders, *further[:_MOST_INPUT_FOLDERS]][:_MOST_FOLDERS])

    def close(self) -> None:
        self._watcher.close()

    def _changed_on_disk(self, paths: set[str]) -> None:
        self.update_watches()  # first, so that nothing happens unseen between reading and watching
        changed = {path for path in self._candidates(paths) if self._has_changed(path)}
        for state in list(self._checks.states.values()):
            if any(_affects(path, state) for path in changed):
                self._checks.restart(state, saved=False)
        if changed or any(map(os.path.isdir, paths)):  # a new folder may hold a module with kernels
            self._discover()

    def _candidates(self, paths: set[str]) -> set[str]:
        """The files that may matter, including those inside a folder that came or went."""
        folders = tuple(path + os.sep for path in paths)
        sources = {path for path in paths if path.endswith(".rs") or os.path.basename(path) in _BUILD_FILES}
        manifests = filter(os.path.isfile, (folder + "Cargo.toml" for folder in folders))
        touched = {*paths, *map(os.path.dirname, paths)}  # a build script may list a folder
        known = (path for path in self._known_files() if path in touched or path.startswith(folders))
        return {*sources, *manifests, *known}

    def _known_files(self) -> set[str]:
        return {*self._documents.paths()}.union(*(state.watched for state in self._checks.states.values()))

    def _has_changed(self, path: str) -> bool:
        """False for the echo of a save, and for a file that was only touched."""
        if self._documents.at(path):
            self._documents.note_disk(path, read_if_present(path))
        current = file_digest(path)
        changed = path not in self._seen or self._seen[path] != current
        self._seen[path] = current
        return changed

    def _discover(self) -> None:
        for path in self._documents.paths():
            if not self._checks.depending_on(path):
                self._checks.discover(path, urgent=False)
        for folder in self._covered_folders():
            self._checks.discover(str(folder), urgent=False)

    def _covered_folders(self) -> list[Path]:
        return self._documents.folders() if self.covers_workspace else []

    def _folders(self) -> Iterator[Path]:
        for path in self._documents.paths():
            yield from _up_to(Path(path).parent, self._documents.folder_of(path))
        yield from self._covered_folders()
        for state in self._checks.states.values():
            unit = state.unit
            for folder in {Path(path).parent for path in state.files}:
                package = _package_around(folder)
                yield from _up_to(folder, package.parent if package and package != unit.folder else package)
            yield from _up_to(unit.root.parent, unit.folder)
            if unit.cargo:
                yield from (unit.folder / ".cargo", unit.cargo.manifest.parent / ".cargo")

    def _input_folders(self) -> Iterator[Path]:
        """Those nearest the top of a project come first."""
        places = {
            (not folder.is_relative_to(state.unit.folder), len(folder.parts), folder, state.unit.folder)
            for state in self._checks.states.values()
            for folder in map(Path, {os.path.dirname(path) for path in state.inputs})
        }
        for *_, folder, project in sorted(places):
            yield from _up_to(folder, project)


def _affects(path: str, state: UnitState) -> bool:
    if path in state.files or path in state.inputs:
        return True
    has_failed = bool(state.snapshot.report.failures)
    if os.path.basename(path) in _BUILD_FILES:
        folder = Path(path).parent
        scope = folder.parent if folder.name == ".cargo" else folder
        return has_failed or any(Path(file).is_relative_to(scope) for file in state.files)
    # A unit that does not compile may be waiting for a module that it could not name to us.
    return has_failed and Path(path).is_relative_to(state.unit.folder)


def _package_around(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.isfile(each / "Cargo.toml")), None)


def _up_to(folder: Path, top: Path | None) -> list[Path]:
    """A folder and its parents, in which its own renaming or a new manifest would show."""
    return [folder, *(parent for parent in folder.parents if top and parent.is_relative_to(top))]
