"""Crates, workspace folders, and changes made behind the editor's back."""

import asyncio
import shutil

import pytest
from lsprotocol import types

from tests.support.editor import start_editor, write
from tests.support.programs import HEADER, RACY_FILL, SAFE_FILL, fill, manifest

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


def crate_with_module(folder):
    write(folder / "Cargo.toml", manifest("kernels"))
    write(folder / "src/lib.rs", HEADER + "mod halves;\n")
    write(folder / "src/halves/mod.rs", "use super::*;\n" + fill("i / 2"))
    return folder / "src/lib.rs", folder / "src/halves/mod.rs"


async def appears(editor, path):
    await editor.until(lambda: editor.diagnostics(path))
    await editor.settle()


async def clears(editor, path):
    await editor.until(lambda: not editor.diagnostics(path))
    await editor.settle()


async def test_a_checkout_under_an_open_file_is_checked(editor, path):
    assert await editor.check(path, SAFE_FILL) == []
    write(path.with_name("new"), RACY_FILL)
    path.with_name("new").replace(path)
    await appears(editor, path)
    assert await editor.actions(path, "*out.add") == []  # the editor has not reloaded yet
    editor.type(path, RACY_FILL)
    [verdict] = await editor.verdicts(path)
    assert verdict.startswith("Violation")


async def test_an_open_file_that_gains_a_kernel_is_checked(editor, path):
    assert await editor.check(path, "fn main() {}\n") == []
    write(path, RACY_FILL)
    await appears(editor, path)
    assert [each.code for each in editor.diagnostics(path)] == ["data-race"]


@pytest.mark.parametrize("fate", ["deleted", "renamed", "closed", "emptied"])
async def test_diagnostics_go_with_their_file(editor, path, fate):
    assert await editor.check(path, RACY_FILL)
    {
        "deleted": path.unlink,
        "renamed": lambda: path.rename(path.with_name("other.rs")),
        "closed": lambda: editor.close(path),
        "emptied": lambda: editor.save(path, "fn main() {}\n"),
    }[fate]()
    await clears(editor, path)
    assert await editor.lenses(path) == []
    assert editor.messages() == []


async def test_a_module_that_is_not_open_is_reported_and_watched(editor, folder):
    root, module = crate_with_module(folder)
    assert await editor.check(root) == []
    assert [each.code for each in editor.diagnostics(module)] == ["data-race"]
    shutil.rmtree(module.parent)
    await clears(editor, module)
    write(module, "use super::*;\n" + fill("i / 3"))
    await appears(editor, module)


async def test_a_helper_crate_and_the_manifest_are_watched(editor, folder):
    helper = "#![no_std]\n#[inline]\npub fn slot(i: u32) -> u32 { %s }\n"
    for name, index in (("wide", "i"), ("narrow", "i / 2")):
        write(folder / name / "Cargo.toml", manifest(name))
        write(folder / name / "src/lib.rs", helper % index)
    dependency = '[dependencies]\nhelper = {{ package = "{0}", path = "../{0}" }}\n'.format
    write(folder / "app/Cargo.toml", manifest("app", dependency("wide")))
    root = folder / "app/src/lib.rs"
    assert await editor.check(root, HEADER + fill("helper::slot(i)")) == []
    write(folder / "app/Cargo.toml", manifest("app", dependency("narrow")))
    await appears(editor, root)
    write(folder / "narrow/src/lib.rs", helper % "2 * i")
    await editor.until(lambda: not editor.diagnostics(root) and not editor.status.busy)
    [verdict] = await editor.verdicts(root)
    assert verdict.startswith("Proved")


async def test_folders_come_and_go_and_files_outside_them_work(editor, tmp_path):
    def change(added=(), removed=()):
        event = types.WorkspaceFoldersChangeEvent(added=list(added), removed=list(removed))
        editor.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))

    assert await editor.check(tmp_path / "lone.rs", RACY_FILL)
    root, module = crate_with_module(tmp_path / "second")
    second = types.WorkspaceFolder((tmp_path / "second").as_uri(), "second")
    change(added=[second])
    await editor.check(root)
    editor.close(root)
    await editor.settle()
    assert editor.diagnostics(module)
    change(removed=[second])
    await editor.settle()
    assert editor.diagnostics(module) == []


async def test_another_kind_of_project_is_left_alone(tmp_path):
    write(tmp_path / "Cargo.toml", manifest("tool"))
    async with start_editor([tmp_path]) as editor:
        await editor.check(tmp_path / "src/main.rs", "fn main() { undefined() }\n")
        await editor.check(tmp_path / "src/main.rs")
        assert (editor.publications, editor.messages(), editor.client.progress_reports) == ([], [], {})
        assert not any("cuq_lsp.workers" in each.cmdline() for each in editor.processes())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Cargo.toml", "src"]


async def test_two_servers_share_a_project_from_its_first_build(tmp_path):
    root, module = crate_with_module(tmp_path)
    async with start_editor([tmp_path]) as one, start_editor([tmp_path]) as other:
        await asyncio.gather(one.check(root), other.check(root))
        for editor in (one, other):
            assert [each.code for each in editor.diagnostics(module)] == ["data-race"]
        assert await one.check(module, "use super::*;\n" + fill()) == []
        await clears(other, module)
        [verdict] = await other.verdicts(module)
        assert verdict.startswith("Proved")
