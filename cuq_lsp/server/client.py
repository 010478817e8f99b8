"""Sends notifications and requests to the LSP client, within the capabilities that it declared."""

import asyncio
import logging
import re
import shutil
import uuid
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

_INSTALL_ADVICE = re.compile(r"\b(?:Run|[Ii]nstall\b[\w ]*):? (`.*)")

_log = logging.getLogger(__name__)


class Client:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self.progress = _Progress(server) if self.can("window.work_done_progress") else None

    def can(self, capability: str) -> object:
        """The value at a dotted path of the client's capabilities, or None."""
        value: object = self._server.client_capabilities
        for name in capability.split("."):
            value = getattr(value, name, None)
        return value

    def wants(self, addition: str) -> bool:
        """Whether the client asked for one of our additions to the protocol."""
        experimental = self.can("experimental")
        return isinstance(experimental, dict) and experimental.get(addition) is True

    def takes_versioned_edits(self) -> bool:
        """Neovim declares only resource operations, which cannot be sent in any other form."""
        kinds = "document_changes", "resource_operations"
        return any(self.can(f"workspace.workspace_edit.{kind}") for kind in kinds)

    def reads_markdown(self) -> bool:
        formats = self.can("text_document.hover.content_format")
        return isinstance(formats, list | tuple) and types.MarkupKind.Markdown in formats

    def publish(self, uri: str, version: int | None, diagnostics: list[types.Diagnostic]) -> None:
        params = types.PublishDiagnosticsParams(uri=uri, version=version, diagnostics=diagnostics)
        self._server.text_document_publish_diagnostics(params)

    def refresh(self, hints: bool) -> None:
        if self.can("workspace.code_lens.refresh_support"):
            self._server.workspace_code_lens_refresh(None)
        if hints and self.can("workspace.inlay_hint.refresh_support"):
            self._server.workspace_inlay_hint_refresh(None)

    def send_status(self, status: dict[str, object]) -> None:
        if self.wants("cuqStatus"):
            self._server.protocol.notify("cuq/status", status)

    def announce_results(self) -> None:
        if self.wants("cuqKernels"):
            self._server.protocol.notify("cuq/kernelsChanged", {})

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        # VS Code turns `[text](address)` in a message into a link, which can run a command.
        text = f"Cuq: {message}".replace("](", "] (")
        command = _install_command(message)
        if command and self.wants("cuqMissingTool"):
            self._server.protocol.notify("cuq/missingTool", {"message": text, "command": command})
        else:
            self._server.window_show_message(types.ShowMessageParams(kind, text))
        self.log(message, kind)

    def log(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._server.window_log_message(types.LogMessageParams(kind, message))

    async def show(self, path: Path, selection: types.Range | None) -> None:
        if self.can("window.show_document.support"):
            params = types.ShowDocumentParams(path.as_uri(), take_focus=True, selection=selection)
            if (await self._server.window_show_document_async(params)).success:
                return
        self.say(f"written to {path}")


def _install_command(message: str) -> str | None:
    """Of the commands that a message advises, the first whose package manager is on this machine."""
    advice = _INSTALL_ADVICE.search(message)
    commands = [each for each in advice[1].split("`")[1::2] if each.isprintable()] if advice else []
    usable = (each for each in commands if shutil.which(each.removeprefix("sudo ").partition(" ")[0]))
    return next(usable, commands[0] if commands else None)


class _Progress:
    """One progress report for each stretch of time in which anything is being checked."""

    def __init__(self, server: LanguageServer) -> None:
        self._progress = server.work_done_progress
        self._message: str | None = None
        self._opening: asyncio.Task[None] | None = None
        self._token: str | None = None

    def update(self, message: str | None) -> None:
        """None ends the report."""
        former, self._message = self._message, message
        if self._token is None:
            if message and not self._opening:
                self._opening = asyncio.create_task(self._open(message))
        elif message is None:
            self._progress.end(self._token, types.WorkDoneProgressEnd())
            self._token = None
        elif message != former:
            self._progress.report(self._token, types.WorkDoneProgressReport(message=message))

    async def _open(self, message: str) -> None:
        token = str(uuid.uuid4())
        try:
            await self._progress.create_async(token)
        except JsonRpcException as error:
            _log.warning("The client refused a progress report: %s", error)
            return  # `_opening` stays set, so it is not asked again
        self._progress.begin(token, types.WorkDoneProgressBegin("Cuq", message=self._message or message))
        self._token, self._opening = token, None
        self.update(self._message)
