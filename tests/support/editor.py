"""A scripted editor that drives the real server through pytest-lsp."""

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

import psutil
from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

CLIENTS = ("visual-studio-code", "neovim")
SERVER = Path(sys.executable).with_name("cuq-lsp")
PATIENCE = 300  # seconds; only a failing test waits this long


@contextlib.asynccontextmanager
async def start_editor(
    folders: Sequence[Path],
    name: str = "neovim",
    settings: Mapping[str, object] | None = None,
    environment: Mapping[str, str] | None = None,
) -> AsyncIterator["Editor"]:
    editor = Editor(name)
    client = editor.client
    await client.start_io(str(SERVER), "--stdio", env={**os.environ, **(environment or {})})
    try:
        answer = await client.initialize_session(
            types.InitializeParams(
                capabilities=editor.capabilities,
                workspace_folders=[types.WorkspaceFolder(folder.as_uri(), folder.name) for folder in folders],
                initialization_options=settings,
            )
        )
        editor.encoding = answer.capabilities.position_encoding
        yield editor
    finally:
        if client._server.returncode is None:
            await asyncio.wait_for(client.shutdown_session(), PATIENCE)
        await client.stop()


class Editor:
    def __init__(self, name: str) -> None:
        self.capabilities = client_capabilities(name)
        self.capabilities.experimental = {"cuqStatus": True}
        if name == "visual-studio-code":  # as our extension does
            self.capabilities.experimental |= {"cuqPanel": True, "cuqMissingTool": True}
        self.encoding = "utf-16"
        self.texts: dict[Path, str] = {}
        self.versions: dict[Path, int] = {}
        self.publications: list[types.PublishDiagnosticsParams] = []
        self.missing_tools: list = []
        self.lens_refreshes = 0
        self.status = None
        self._news = asyncio.Event()
        self.client = LanguageClient(converter_factory=_converter)
        register_lsp_features(self.client, {**DEFAULT_CLIENT_FEATURES, **self._handlers()})

    def _handlers(self) -> dict[str, Callable]:
        def publish(params):
            self.client.diagnostics[params.uri] = params.diagnostics
            self.publications.append(params)
            self._news.set()

        def status(params):
            self.status = params
            self._news.set()

        def refresh_lenses(params):
            self.lens_refreshes += 1
            self._news.set()

        return {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: publish,
            types.WORKSPACE_CODE_LENS_REFRESH: refresh_lenses,
            types.WORKSPACE_INLAY_HINT_REFRESH: lambda params: None,
            "cuq/status": status,
            "cuq/missingTool": lambda params: self.missing_tools.append(params),
        }

    # What a user does

    def open(self, path: Path, text: str | None = None) -> None:
        """With `text`, the file is written first."""
        if text is not None:
            write(path, text)
        self.texts[path], self.versions[path] = path.read_bytes().decode(), 1
        item = types.TextDocumentItem(path.as_uri(), "rust", 1, self.texts[path])
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, path: Path, text: str) -> None:
        self.texts[path] = text
        self.versions[path] += 1
        name = types.VersionedTextDocumentIdentifier(uri=path.as_uri(), version=self.versions[path])
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, [change]))

    def save(self, path: Path, text: str | None = None) -> None:
        if text is not None:
            self.type(path, text)
        write(path, self.texts[path])
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(_named(path)))

    def close(self, path: Path) -> None:
        del self.texts[path]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(_named(path)))

    def configure(self, **settings: object) -> None:
        self.client.workspace_did_change_configuration(types.DidChangeConfigurationParams({"cuq": settings}))

    def apply(self, action: types.CodeAction) -> None:
        """Like a real editor, refuses an edit that was made for another version."""
        for change in action.edit.document_changes:
            [path] = [path for path in self.texts if path.as_uri() == change.text_document.uri]
            assert change.text_document.version == self.versions[path]
            self._edit(path, change.edits)

    def _edit(self, path: Path, edits: Sequence[types.TextEdit]) -> None:
        text = self.texts[path]
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = (self._offset(path, each) for each in (edit.range.start, edit.range.end))
            text = text[:start] + edit.new_text + text[end:]
        self.type(path, text)

    # Waiting

    async def until(self, condition: Callable[[], object]) -> None:
        async with asyncio.timeout(PATIENCE):
            while not condition():
                self._news.clear()
                await self._news.wait()

    async def catch_up(self) -> None:
        """The server answers in order, so by now it has handled all that was sent before."""
        await self.lenses(Path("/no-such-file.rs"))

    async def settle(self) -> None:
        await self.catch_up()
        await self.until(lambda: not (self.status and self.status.busy))

    async def check(self, path: Path, text: str | None = None) -> Sequence[types.Diagnostic]:
        """Opens or saves the file, and gives its final diagnostics."""
        (self.save if path in self.texts else self.open)(path, text)
        await self.settle()
        return self.diagnostics(path)

    # What a user sees

    def diagnostics(self, path: Path) -> list[types.Diagnostic]:
        return list(self.client.diagnostics.get(path.as_uri(), ()))

    def messages(self) -> list[str]:
        return [each.message for each in (*self.client.messages, *self.missing_tools)]

    async def lenses(self, path: Path) -> list[types.CodeLens]:
        return list(await self.client.text_document_code_lens_async(types.CodeLensParams(_named(path))))

    async def verdicts(self, path: Path) -> list[str]:
        return [lens.command.title for lens in await self.lenses(path)]

    async def hover(self, path: Path, needle: str) -> str | None:
        params = types.HoverParams(_named(path), self.range_of(path, needle).start)
        answer = await self.client.text_document_hover_async(params)
        return answer and answer.contents.value

    async def hints(self, path: Path) -> list[types.InlayHint]:
        params = types.InlayHintParams(_named(path), self.range_of(path, self.texts[path]))
        return list(await self.client.text_document_inlay_hint_async(params))

    async def actions(self, path: Path, needle: str, only: str = "quickfix") -> list[types.CodeAction]:
        context = types.CodeActionContext(diagnostics=[], only=[only] if only else None)
        params = types.CodeActionParams(_named(path), self.range_of(path, needle), context)
        return list(await self.client.text_document_code_action_async(params))

    async def run(self, command: str, *arguments: object):
        params = types.ExecuteCommandParams(command, list(arguments))
        return await self.client.workspace_execute_command_async(params)

    def processes(self) -> list[psutil.Process]:
        """The server, then everything that it has started."""
        server = psutil.Process(self.client._server.pid)
        return [server, *server.children(recursive=True)]

    # Positions, worked out without the server's code

    def range_of(self, path: Path, needle: str) -> types.Range:
        start = self.texts[path].index(needle)
        return types.Range(self._position(path, start), self._position(path, start + len(needle)))

    def text_in(self, path: Path, where: types.Range) -> str:
        return self.texts[path][self._offset(path, where.start) : self._offset(path, where.end)]

    def _position(self, path: Path, offset: int) -> types.Position:
        lines = re.split("\r\n|\r|\n", self.texts[path][:offset])
        codec, width = _CODECS[self.encoding]
        return types.Position(len(lines) - 1, len(lines[-1].encode(codec)) // width)

    def _offset(self, path: Path, position: types.Position) -> int:
        lines = re.findall("[^\r\n]*(?:\r\n|\r|\n|$)", self.texts[path])
        codec, width = _CODECS[self.encoding]
        before = lines[position.line].encode(codec)[: position.character * width].decode(codec)
        return sum(map(len, lines[: position.line])) + len(before)


_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}


def _converter():
    """lsprotocol takes a code action that has a command for a bare command."""
    converter = default_converter()
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda fields, _: converter.structure(fields, types.CodeAction)
    )
    return converter


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def _named(path: Path) -> types.TextDocumentIdentifier:
    return types.TextDocumentIdentifier(path.as_uri())
