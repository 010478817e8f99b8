"""The LSP methods. Each handler only passes its request on, and none of them computes for long."""

import logging
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from cuq_lsp.base.alignment import common_ends
from cuq_lsp.base.version import version
from cuq_lsp.server.client import Client
from cuq_lsp.server.config import Config, section_of
from cuq_lsp.server.features import actions, commands
from cuq_lsp.server.features.hints import hints
from cuq_lsp.server.features.hover import hover
from cuq_lsp.server.features.kernel_list import kernel_list
from cuq_lsp.server.features.lenses import lenses
from cuq_lsp.server.features.target import Chosen, NothingToShow, Target, choose
from cuq_lsp.server.protocol import AnsweringProtocol
from cuq_lsp.server.session import Session
from cuq_lsp.server.state.documents import real_path
from cuq_lsp.workers.pool import WorkerFault


class Server(LanguageServer):
    # Both from `initialize` on.
    session: Session
    initialization_options: object


# Whole texts: pygls misplaces an incremental edit that follows a form feed or U+2028.
server = Server(
    "cuq-lsp",
    version(),
    protocol_cls=AnsweringProtocol,
    text_document_sync_kind=types.TextDocumentSyncKind.Full,
)


def serve() -> None:
    logging.basicConfig(stream=sys.stderr, level=logging.WARNING, format="%(levelname)s %(message)s")
    logging.getLogger("pygls").setLevel(logging.ERROR)  # it warns of every late reply and cancellation
    server.start_io()


@server.feature(types.INITIALIZE)
def initialize(ls: Server, params: types.InitializeParams) -> None:
    ls.initialization_options = params.initialization_options
    ls.session = Session(Client(ls), Config.read(params.initialization_options), ls.workspace.position_codec)
    folders = [folder.uri for folder in params.workspace_folders or ()]
    ls.session.documents.set_folders(folders or ([params.root_uri] if params.root_uri else []))


@server.feature(types.SHUTDOWN)
def shutdown(ls: Server, _: None) -> None:
    ls.session.close()


@server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
async def change_configuration(ls: Server, params: types.DidChangeConfigurationParams) -> None:
    section = section_of(params.settings)
    if section is None and ls.session.client.can("workspace.configuration"):
        question = types.ConfigurationParams([types.ConfigurationItem(section="cuq")])
        [answer] = await ls.workspace_configuration_async(question)
        section = section_of({"cuq": answer})
    if section is not None:
        ls.session.configure(Config.read(ls.initialization_options, section))


@server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def change_folders(ls: Server, _: types.DidChangeWorkspaceFoldersParams) -> None:
    ls.session.documents.set_folders([folder.uri for folder in ls.workspace.folders.values()])
    ls.session.triggers.folders_changed()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    if document := ls.session.documents.update(item.uri, item.version, item.text):
        ls.session.edited(document.path)
        ls.session.triggers.opened(document.path)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    item = params.text_document
    text = ls.workspace.get_text_document(item.uri).source
    before = ls.session.documents.at(_path(item))
    if document := ls.session.documents.update(item.uri, item.version, text):
        same, _ = common_ends(before.text.split("\n") if before else [], document.text.split("\n"))
        ls.session.move_cursor(document.path, same)
        ls.session.edited(document.path)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def did_save(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    if path := real_path(params.text_document.uri):
        ls.session.triggers.saved(path)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    if document := ls.session.documents.close(params.text_document.uri):
        ls.session.triggers.forget_unwanted()
        ls.session.edited(document.path)


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=actions.KINDS))
async def code_action(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    session, path = ls.session, _path(params.text_document)
    session.move_cursor(path, params.range.start.line)
    while actions.are_pending(session.views(path), path, params):
        await session.checks.next_news()
    versioned, can_save = session.client.takes_versioned_edits(), session.client.wants("cuqCommands")
    return actions.actions(session.views(path), path, params, versioned, can_save)


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
def code_lens(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    path = _path(params.text_document)
    return (
        lenses(ls.session.views(path), path, params.text_document.uri) if ls.session.config.code_lens else []
    )


@server.feature(types.TEXT_DOCUMENT_HOVER)
def on_hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    path = _path(params.text_document)
    markdown, links = ls.session.client.reads_markdown(), ls.session.client.wants("cuqCommands")
    return hover(ls.session.views(path), path, params.position, markdown, links)


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
def inlay_hint(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    path = _path(params.text_document)
    return hints(ls.session.views(path), path, params.range) if ls.session.config.inlay_hints else []


@server.command(commands.RECHECK)
def recheck(ls: Server, *arguments: object) -> None:
    uri = Target.read(arguments).uri
    ls.session.triggers.recheck(real_path(uri) if uri else None)


@server.command(commands.CHECK_WORKSPACE)
def check_workspace(ls: Server, *_: object) -> None:
    if ls.session.documents.folders():
        ls.session.triggers.check_workspace()
    else:
        ls.session.client.say("There is no workspace folder to check.", types.MessageType.Warning)


@server.command(commands.LIST_KERNELS)
def list_kernels(ls: Server, *_: object) -> object:
    return kernel_list(ls.session.all_views(), ls.session.triggers.covers_workspace)


@server.command(commands.SHOW_WITNESS)
async def show_witness(ls: Server, *arguments: object) -> object:
    async def make(chosen: Chosen) -> Path:
        return commands.witness_file(*chosen)

    if not ls.session.client.wants("cuqPanel"):
        return await _show(ls.session, arguments, make)
    try:
        return commands.witness_panel(*_chosen(ls.session, arguments))
    except NothingToShow:
        return None


@server.command(commands.OPEN_PROOF)
async def open_proof(ls: Server, *arguments: object) -> object:
    pool, check = ls.session.checks.pool, Target.read(arguments).check
    return await _show(
        ls.session, arguments, lambda it: commands.proof_file(pool, it.view.state.unit, it.kernel, check)
    )


@server.command(commands.SHOW_KERNEL)
async def show_kernel(ls: Server, *arguments: object) -> object:
    pool = ls.session.checks.pool
    return await _show(
        ls.session, arguments, lambda it: commands.lowered_file(pool, it.view.state.unit, it.kernel)
    )


async def _show(
    session: Session, arguments: tuple[object, ...], make: Callable[[Chosen], Awaitable[Path]]
) -> dict[str, str] | None:
    try:
        path = await make(_chosen(session, arguments))
        text = path.read_text(encoding="utf-8")
    except (NothingToShow, WorkerFault, OSError) as reason:
        session.client.say(str(reason), types.MessageType.Warning)
        return None
    await session.client.show(path, commands.place_to_show(text))
    return {"uri": path.as_uri(), "text": text}


def _chosen(session: Session, arguments: tuple[object, ...]) -> Chosen:
    """Some editors send a command without arguments. That means the file that was edited last."""
    target = Target.read(arguments)
    path = (real_path(target.uri) if target.uri else next(reversed(session.documents.paths()), None)) or ""
    return choose(session.views(path), path, target)


def _path(document: types.TextDocumentIdentifier | types.VersionedTextDocumentIdentifier) -> str:
    return real_path(document.uri) or ""
