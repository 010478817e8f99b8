"""The open documents, and the mapping between file paths and URIs."""

import os
from dataclasses import dataclass
from pathlib import Path

from pygls.uris import from_fs_path, to_fs_path

from cuq_lsp.base.text import normalise, read_if_present


@dataclass
class Document:
    uri: str
    path: str
    version: int
    text: str  # without its BOM, and with line feeds
    has_bom: bool
    # The file's new text, if it changed on disk under a buffer with no edits, which is about to reload.
    replacement: str | None = None
    saved_text: str | None = None


class Documents:
    def __init__(self) -> None:
        self._by_path: dict[str, Document] = {}
        self._folders: dict[Path, Path] = {}  # each workspace folder's real path, and the editor's name

    def update(self, uri: str, version: int, text: str) -> Document | None:
        """Opens or edits a document. One that is not a file is ignored."""
        path = real_path(uri)
        if path is None:
            return None
        earlier = self._by_path.pop(path, None)
        document = Document(uri, path, version, normalise(text), text.startswith("\ufeff"))
        document.saved_text = earlier.saved_text if earlier else read_if_present(path)
        self._by_path[path] = document
        return document

    def close(self, uri: str) -> Document | None:
        document = next((each for each in self._by_path.values() if each.uri == uri), None)
        return self._by_path.pop(document.path) if document else None

    def note_disk(self, path: str, text: str | None) -> None:
        if document := self._by_path.get(path):
            unedited = document.replacement is not None or document.text == document.saved_text
            document.replacement = text if unedited and text != document.text else None
            document.saved_text = text

    def at(self, path: str) -> Document | None:
        return self._by_path.get(path)

    def paths(self) -> list[str]:
        """The one that was opened or edited last comes last."""
        return list(self._by_path)

    def set_folders(self, uris: list[str]) -> None:
        named = (Path(path) for path in map(to_fs_path, uris) if path)
        self._folders = {folder.resolve(): folder for folder in named}

    def folders(self) -> list[Path]:
        return list(self._folders)

    def folder_of(self, path: str) -> Path | None:
        """The outermost workspace folder that holds the file."""
        return min((folder for folder in self._folders if Path(path).is_relative_to(folder)), default=None)

    def uri(self, path: str) -> str:
        """The editor may know a file through a symbolic link, and would open it twice under its real name."""
        if document := self._by_path.get(path):
            return document.uri
        if folder := self.folder_of(path):
            path = str(self._folders[folder] / Path(path).relative_to(folder))
        return from_fs_path(path) or Path(path).as_uri()


def real_path(uri: str) -> str | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return os.path.realpath(path) if path else None
