"""`cuq.checkWorkspace`, and the list of kernels."""

import pytest

from tests.support.editor import start_editor, write
from tests.support.programs import HEADER, RACY_FILL, SAFE_FILL, fill, manifest

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

ALLOWED = SAFE_FILL.replace("*out.add((i) as usize) = i;", "*out = i; // cuq: allow(data-race)")


async def test_every_kernel_is_checked_listed_and_watched_with_no_file_open(tmp_path):
    racy, bounded = tmp_path / "crate/src/lib.rs", tmp_path / "lone/allowed.rs"
    write(tmp_path / "crate/Cargo.toml", manifest("kernels"))
    write(racy, SAFE_FILL + fill("i / 2", "halve"))
    write(bounded, ALLOWED)
    write(tmp_path / "broken.rs", HEADER + fill("nothing"))

    async def listed():
        await editor.settle()
        return await editor.run("cuq.listKernels")

    async with start_editor([tmp_path], settings={"checks": ["races"]}) as editor:
        await editor.check(bounded)
        [title] = await editor.verdicts(bounded)
        assert title.startswith("No violation within bounds: ") and "any" not in title
        assert not editor.status.workspace

        await editor.run("cuq.checkWorkspace")
        editor.close(bounded)
        found = await listed()
        states = [(each["name"], each["state"]) for each in found["kernels"]]
        assert states == [("halve", "violation"), ("fill", "bounded"), ("fill", "proved")]
        worst, _, best = found["kernels"]
        assert worst["location"]["uri"] == racy.as_uri() and worst["findings"][0]["hasWitness"]
        assert best["checks"][0]["hasTheorem"] and best["assumptions"]
        assert "<- race" in (await editor.run("cuq.showWitness", worst["target"]))["text"]
        assert [each.code for each in editor.diagnostics(racy)] == ["data-race"]
        [problem] = found["problems"]
        assert problem["message"].startswith("broken.rs was not checked")
        assert editor.status.workspace and editor.messages() == []

        write(tmp_path / "added.rs", RACY_FILL)
        await editor.until(lambda: editor.diagnostics(tmp_path / "added.rs"))
        (tmp_path / "broken.rs").unlink()
        await editor.until(lambda: not editor.status.problems)
        assert len((await listed())["kernels"]) == 4


async def test_the_kernel_at_the_cursor_is_finished_first(tmp_path):
    path, names = tmp_path / "many.rs", ["first", "second", "third"]
    async with start_editor([tmp_path], settings={"checks": ["races", "init"]}) as editor:
        editor.open(path, HEADER + "".join(fill(name=name) for name in names))
        await editor.actions(path, "fn second")
        await editor.settle()
        reports = (each for reports in editor.client.progress_reports.values() for each in reports)
        said = [getattr(each, "message", None) or "" for each in reports]
        order = [name for text in said for name in names if text == f"Checking {name}"]
        assert order[0] == "second" and set(order[1:]) == {"first", "third"}
