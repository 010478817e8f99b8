"""What an editor shows for a saved file, through the real server, rustc and Coq."""

import re
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.support import checking
from tests.support.editor import write
from tests.support.programs import FIXED, HEADER, RACY, RACY_FILL, ROOT, SAFE_FILL, TWO_FINDINGS, fill

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


async def test_open_diagnostic_fix_save_clean(editor, path):
    [diagnostic] = await editor.check(path, RACY)
    assert (diagnostic.code, diagnostic.source) == ("weak-ordering", "cuq")
    assert diagnostic.severity == types.DiagnosticSeverity.Error
    assert diagnostic.range == editor.range_of(path, "Ordering::Relaxed")
    assert "confirmed by Coq" in diagnostic.message
    related = {each.location.range.start.line for each in diagnostic.related_information}
    assert related >= {editor.range_of(path, access).start.line for access in ("*result = 42", "*out =")}
    [verdict] = await editor.verdicts(path)
    assert verdict.startswith("Violation confirmed by Coq")

    [fix] = [action for action in await editor.actions(path, "Ordering::Relaxed") if action.is_preferred]
    assert fix.title == "Strengthen to Release"
    editor.apply(fix)
    assert editor.texts[path] == FIXED

    assert await editor.check(path) == []
    [verdict] = await editor.verdicts(path)
    assert verdict.startswith("Proved in Coq")


async def test_a_race_is_published_before_coq_confirms_it(editor, path):
    editor.configure(cache=False)
    await editor.check(path, RACY_FILL)
    shown = [each.diagnostics[0].data["confirmed"] for each in editor.publications if each.diagnostics]
    assert (shown[0], shown[-1]) == (False, True)


async def test_a_code_links_to_its_page(editor, path):
    [diagnostic] = await editor.check(path, RACY)
    page = Path(to_fs_path(diagnostic.code_description.href))
    assert page.read_text().startswith("# weak-ordering\n")
    assert not page.is_relative_to(ROOT / "cuq_lsp")
    assert not page.stat().st_mode & 0o222


async def test_two_fixes_apply_one_after_the_other_without_a_save(editor, path):
    assert len(await editor.check(path, TWO_FINDINGS)) == 2
    for operation, title in (("flag.load", "Strengthen to Acquire"), ("flag.store", "Strengthen to Release")):
        [fix] = [action for action in await editor.actions(path, operation) if action.title == title]
        editor.apply(fix)
    assert await editor.check(path) == []


async def test_fix_all_applies_every_preferred_fix(editor, path):
    await editor.check(path, TWO_FINDINGS)
    [action] = await editor.actions(path, "#![no_std]", only="source.fixAll")
    editor.apply(action)
    assert "load(Ordering::Acquire)" in editor.texts[path]
    assert "store(1, Ordering::Release)" in editor.texts[path]
    assert await editor.check(path) == []
    assert await editor.actions(path, "#![no_std]", only="source.fixAll") == []


@pytest.mark.parametrize("kernels", [1, 2])
async def test_fix_all_leaves_a_fix_that_needs_an_import_which_another_removes(editor, path, kernels):
    header = checking.HEADER.replace("Ordering, fence", "Ordering::Relaxed, Ordering::Acquire")
    post = "if b == 0 { *out = 1; f.store(1, Relaxed); } else { while f.load(Acquire) == 0 {} *out = 2; }"
    count = "*out.add(1) += 1;"
    text = header
    for number, body in enumerate([post, count] if kernels == 2 else [f"{count}\n{post}"]):
        kernel = checking.kernel_text("out: *mut u32, f: &AtomicU32", body, "// cuq: block = 1, grid = 2")
        text += kernel.removeprefix(checking.HEADER).replace("fn kernel", f"fn k{number}")
    assert len(await editor.check(path, text)) == 2
    for left in (1, 0):
        [action] = await editor.actions(path, "#![no_std]", only="source.fixAll")
        editor.apply(action)
        assert len(await editor.check(path)) == left
        assert not editor.status.problems


async def test_actions_are_only_those_of_the_line_and_kind(editor, path):
    await editor.check(path, TWO_FINDINGS)
    assert await editor.actions(path, "#![no_std]", only="") == []
    assert await editor.actions(path, "flag.load", only="refactor") == []
    kinds = {action.kind for action in await editor.actions(path, "flag.load", only="")}
    assert kinds == {"quickfix", "source.fixAll.cuq"}


async def test_each_kernel_has_a_lens_with_its_verdict_and_launch(editor, path):
    refreshes = editor.lens_refreshes
    await editor.check(path, HEADER + "// cuq: block = 256" + fill() + fill("i / 2", "halve"))
    proved, racy = await editor.lenses(path)
    assert [editor.text_in(path, lens.range) for lens in (proved, racy)] == ["fill", "halve"]
    others = "bounds proved given its needs · init proved · progress proved"
    assert proved.command.title == f"Proved in Coq, any 1-D grid, block = 256 · {others}"
    assert racy.command.title.startswith("Violation confirmed by Coq, with grid = 1, block = 2 · ")
    assert (proved.command.command, racy.command.command) == ("cuq.openProof", "cuq.showWitness")
    can_refresh = getattr(editor.capabilities.workspace.code_lens, "refresh_support", False)
    assert (editor.lens_refreshes > refreshes) == bool(can_refresh)


async def test_progress_begins_and_ends(editor, path):
    editor.client.progress_reports.clear()
    await editor.check(path, SAFE_FILL)
    await editor.catch_up()
    [reports] = editor.client.progress_reports.values()
    assert (reports[0].kind, reports[0].title, reports[-1].kind) == ("begin", "Cuq", "end")


async def test_hover_on_a_kernel_gives_its_assumptions_and_their_sources(editor, path):
    await editor.check(path, FIXED)
    hover = await editor.hover(path, "publish(")
    assert "Proved in Coq" in hover
    [declared] = [line for line in hover.splitlines() if "ready" in line and "== 0" in line]
    assert f"line {editor.range_of(path, '// cuq: requires').start.line + 1}" in declared
    assert await editor.hover(path, "use core") is None


async def test_hover_on_an_atomic_gives_its_ptx_and_what_it_orders(editor, path):
    await editor.check(path, FIXED)
    hover = await editor.hover(path, "store(1")
    assert "st.release.sys" in hover
    assert f"line {editor.range_of(path, '*result = 42').start.line + 1}" in hover


async def test_settings_apply_without_a_restart(editor, path):
    await editor.check(path, FIXED)
    assert await editor.hints(path) == []
    editor.configure(inlayHints=True, codeLens=False)
    store, load = await editor.hints(path)
    assert store.label.startswith("st.release.sys")
    assert load.label.startswith("ld.acquire.sys")
    assert store.position == editor.range_of(path, "Ordering::Release)").end
    assert await editor.lenses(path) == []


async def test_settings_are_fetched_when_the_notification_has_none(editor, path):
    await editor.check(path, FIXED)
    editor.client.set_configuration({"inlayHints": True}, section="cuq")
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(None))
    await editor.catch_up()
    await editor.catch_up()  # the server's question has been answered in between
    assert len(await editor.hints(path)) == 2


async def test_the_witness_is_a_picture_or_a_table(editor, path):
    await editor.check(path, RACY)
    [lens] = await editor.lenses(path)
    answer = await editor.run(lens.command.command, *lens.command.arguments)
    if editor.capabilities.experimental.get("cuqPanel"):
        assert "<svg" in answer["html"]
        lines = {place["range"]["start"]["line"] for place in answer["places"][0]}
        assert editor.range_of(path, "ready.store").start.line in lines
    else:
        assert answer["text"].count("<- race") == 2
        assert "Fix: Strengthen to Release." in answer["text"]
        assert [shown.uri for shown in editor.client.shown_documents] == [answer["uri"]]


async def test_the_proof_and_the_lowered_kernel_open(editor, path):
    await editor.check(path, SAFE_FILL + fill("2 * i", "spread"))
    target = {"uri": path.as_uri(), "line": editor.range_of(path, "2 * i").start.line}
    proof = await editor.run("cuq.openProof", target)
    assert proof["uri"].endswith(".v")
    assert "Print Assumptions" in proof["text"]
    lines, top = proof["text"].split("\n"), editor.client.shown_documents[0].selection.start.line
    assert lines[top].startswith("Theorem verdict : race_free") and lines[top - 1].endswith("*)")
    kernel = await editor.run("cuq.showKernel", target)
    assert "spread" in kernel["text"]
    assert [shown.uri for shown in editor.client.shown_documents] == [proof["uri"], kernel["uri"]]
    assert "memory_safe" in (await editor.run("cuq.openProof", {**target, "check": "bounds"}))["text"]


async def test_a_command_takes_the_kernel_whose_item_or_comments_hold_the_line(editor, path):
    await editor.check(path, SAFE_FILL + "// cuq: block = 64" + fill("2 * i", "spread") + "fn helper() {}\n")

    async def kernel_at(line):
        answer = await editor.run("cuq.showKernel", {"uri": path.as_uri(), "line": line})
        return answer and answer["text"].split(",")[0].removeprefix("// ")

    comment, helper = (editor.range_of(path, text).start.line for text in ("// cuq", "fn helper"))
    lines = comment - 1, comment, comment + 1, helper
    assert [await kernel_at(line) for line in lines] == ["fill", "spread", "spread", None]
    assert editor.messages() == ["Cuq: Put the cursor in a kernel, or on one of its findings."]


async def test_each_finding_leads_to_its_own_witness(editor, path):
    await editor.check(path, TWO_FINDINGS)
    for operation, fix in (("flag.load", "Acquire"), ("flag.store", "Release")):
        [show] = [each.command for each in await editor.actions(path, operation, only="") if each.command]
        assert show.title == "Show the race"
        at_cursor = {"uri": path.as_uri(), "line": editor.range_of(path, operation).start.line}
        for target in (*show.arguments, at_cursor):
            answer = await editor.run(show.command, target)
            assert re.search(r"Strengthen to (\w+)", answer.get("html") or answer["text"])[1] == fix


async def test_a_command_needs_no_arguments_and_says_when_there_is_no_kernel(editor, path):
    assert await editor.run("cuq.showKernel") is None
    assert editor.messages() == ["Cuq: There is no checked kernel here."]
    await editor.check(path, SAFE_FILL)
    assert "fill" in (await editor.run("cuq.showKernel"))["text"]


async def test_recheck_publishes_again(editor, path):
    found = await editor.check(path, RACY)
    editor.publications.clear()
    await editor.run("cuq.recheck")
    await editor.settle()
    assert list(editor.publications[-1].diagnostics) == found


async def test_a_file_that_does_not_compile_is_mentioned_once(editor, folder):
    path = folder / "broken.rs"
    await editor.check(path, RACY)
    for mistake in ("fourty_two", "forty_too"):
        assert await editor.check(path, RACY.replace("42", mistake)) == []
    [message], [verdict] = editor.messages(), await editor.verdicts(path)
    assert "broken.rs was not checked: does not compile" in message
    assert verdict.startswith("Not checked")
    assert "forty_too" in verdict
    assert len(await editor.check(path, RACY)) == 1
    *_, broken, mended = (each.message for each in editor.client.log_messages)
    assert "forty_too" in broken and mended.startswith("broken.rs is checked again")


async def test_ranges_follow_unsaved_edits_and_fixes_are_withdrawn(editor, path):
    await editor.check(path, RACY)
    editor.type(path, "\n\n" + RACY.replace("ready.store", "/* 🦀 */ ready.store"))
    await editor.catch_up()
    [diagnostic] = editor.diagnostics(path)
    assert diagnostic.range == editor.range_of(path, "Ordering::Relaxed")
    assert editor.publications[-1].version == editor.versions[path]
    assert await editor.actions(path, "Ordering::Relaxed") == []
    assert await editor.verdicts(path) == ["Edited: save to check"]
    assert diagnostic.message.endswith("Edited since: save kernel.rs to check again.")
    assert editor.status.states._asdict() == {"edited": 1}
    witness = await editor.run("cuq.showWitness")
    assert "Edited: save to check" in (witness.get("html") or witness["text"])

    editor.type(path, RACY.replace("Relaxed", "Rel"))
    await editor.catch_up()
    assert editor.diagnostics(path) == []

    editor.type(path, RACY)
    assert await editor.actions(path, "Ordering::Relaxed") != []
    [diagnostic] = editor.diagnostics(path)
    assert "Edited" not in diagnostic.message


async def test_a_comment_moves_the_ranges(editor, path):
    [before] = await editor.check(path, RACY)
    [after] = await editor.check(path, "// A new first line.\n" + RACY)
    assert after.range.start.line == before.range.start.line + 1


SPELLINGS = {
    "non-ascii": lambda text: text.replace("ready.store", "/* 🦀 é */ ready.store"),
    "crlf-bom-tabs": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("    ", "\t"),
    "odd-line-ends": lambda text: "// \f \u2028 \r \x85\n" + text,
    "on-the-line-of-the-bom": lambda text: "\ufeff" + re.sub(r"(//.*)?\n(?!    unsafe)", " ", text),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_ranges_and_fixes_are_right_however_the_file_is_saved(editor, folder, spelling):
    path, spell = folder / "mes données" / "noyau é.rs", SPELLINGS[spelling]
    text = spell(TWO_FINDINGS.replace("flag", "ready"))
    found = await editor.check(path, text)
    assert [editor.text_in(path, each.range) for each in found] == ["Ordering::Relaxed"] * 2
    [action] = await editor.actions(path, "no_std", only="source.fixAll")
    editor.apply(action)
    fixed = text.replace("load(Ordering::Relaxed", "load(Ordering::Acquire")
    assert editor.texts[path] == fixed.replace("1, Ordering::Relaxed", "1, Ordering::Release")


async def test_a_file_opened_through_a_link_keeps_that_name(editor, folder):
    write(folder / "real.rs", RACY)
    link = folder / "link.rs"
    link.symlink_to("real.rs")
    [diagnostic] = await editor.check(link)
    assert {each.location.uri for each in diagnostic.related_information} == {link.as_uri()}
    editor.apply((await editor.actions(link, "Ordering::Relaxed"))[0])
    assert await editor.check(link) == []


async def test_fifty_saves_give_one_right_result(editor, path):
    await editor.check(path, FIXED)
    editor.publications.clear()
    for count in range(1, 51):
        editor.save(path, "\n" * count + (FIXED if count % 2 else RACY))
    await editor.settle()
    [diagnostic] = editor.diagnostics(path)
    assert diagnostic.range == editor.range_of(path, "Ordering::Relaxed")
    assert diagnostic.data["confirmed"]
    assert all(each.version % 2 == 1 for each in editor.publications if each.diagnostics)
