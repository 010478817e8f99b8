"""One server for each kind of client, shared by the tests that leave it healthy."""

import tempfile
from pathlib import Path

import pytest
import pytest_asyncio

from tests.support.editor import CLIENTS, start_editor


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture
def folder(workspace):
    return Path(tempfile.mkdtemp(dir=workspace))


@pytest.fixture
def path(folder):
    return folder / "kernel.rs"


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=CLIENTS)
async def shared_editor(request, workspace):
    async with start_editor([workspace], request.param) as editor:
        yield editor


@pytest_asyncio.fixture(loop_scope="module")
async def editor(shared_editor):
    yield shared_editor
    for path in list(shared_editor.texts):
        shared_editor.close(path)
    shared_editor.configure()
    await shared_editor.settle()
    client = shared_editor.client
    for record in (client.messages, client.shown_documents, shared_editor.publications):
        record.clear()
