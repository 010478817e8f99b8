"""Every request gets a reply, and settings mean the same however they arrive."""

import json
import subprocess

import pytest
from lsprotocol import types

from tests.support.editor import SERVER, start_editor
from tests.support.programs import SAFE_FILL

pytestmark = pytest.mark.slow

HOVER = {"textDocument": {"uri": "file:///k.rs"}, "position": {"line": 0, "character": 0}}


def test_every_request_gets_a_reply():
    requests = [
        ({"method": "textDocument/hover", "params": HOVER}, -32002),
        ({"method": "initialize", "params": {"capabilities": {}}}, None),
        ({"method": "textDocument/hover", "params": {"textDocument": 3}}, -32602),
        ({"method": "textDocument/hover"}, -32602),
        ({"method": "no/such"}, -32601),
        ({"method": "no/such", "params": {}}, -32601),
        ({"method": "textDocument/hover", "params": HOVER, "jsonrpc": "1.0"}, -32600),
        ({"method": "textDocument/hover", "params": HOVER}, None),
        ({"method": "shutdown"}, None),
        ({"method": "textDocument/hover", "params": HOVER}, -32600),
    ]
    sent = [{"jsonrpc": "2.0", "id": number, **fields} for number, (fields, _) in enumerate(requests)]
    bodies = map(json.dumps, [*sent, {"jsonrpc": "2.0", "method": "exit"}])
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    result = subprocess.run([SERVER, "--stdio"], input=stream.encode(), capture_output=True, timeout=300)
    received = [json.loads(part.split(b"\r\n\r\n")[1]) for part in result.stdout.split(b"Content-Length")[1:]]
    replies = {each["id"]: each.get("error", {}).get("code") for each in received if "method" not in each}
    assert replies == {number: code for number, (_, code) in enumerate(requests)}
    assert result.returncode == 0


@pytest.mark.asyncio
async def test_other_settings_keep_the_initialization_options(tmp_path):
    path = tmp_path / "kernel.rs"
    async with start_editor([tmp_path], settings={"codeLens": False}) as editor:
        await editor.check(path, SAFE_FILL)
        for settings, lenses in [
            ({"rust-analyzer": {"checkOnSave": True}}, 0),
            ({}, 0),
            ({"cuq": {"inlayHints": True}}, 0),
            ({"codeLens": True}, 1),
            ({"rust-analyzer": {}}, 1),
        ]:
            editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(settings))
            await editor.settle()
            assert len(await editor.lenses(path)) == lenses, settings
