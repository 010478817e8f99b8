"""What an editor shows of several checks, and while Coq's theory is being built."""

import asyncio

import pytest

from tests.support.editor import PATIENCE, start_editor
from tests.support.faults import second_check, slow_theory
from tests.support.programs import SAFE_FILL, fill

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

COUNTER = SAFE_FILL.replace("*out.add((i) as usize) = i", "*out += i")


async def test_findings_do_not_wait_for_the_theory_and_are_confirmed_after(folder, path):
    built, settings = folder / "built", {"cache": False, "checks": ["races"]}
    async with start_editor([folder], settings=settings, environment=slow_theory(folder, built)) as editor:
        editor.open(path, COUNTER + fill(name="safe"))
        async with asyncio.timeout(PATIENCE):
            while not any(title.startswith("Passed") for title in await editor.verdicts(path)):
                await asyncio.sleep(0.1)
        [fix] = await editor.actions(path, "*out += i")
        assert fix.title == "Use atomic add"
        editor.save(path, COUNTER + fill(name="safe") + fill("i / 3", "added"))
        await editor.until(lambda: len(editor.diagnostics(path)) == 2)
        assert not any("Coq" in title for title in await editor.verdicts(path))
        built.touch()
        await editor.settle()
        assert [title.split(",")[0] for title in await editor.verdicts(path)] == [
            "Violation confirmed by Coq",
            "Proved in Coq",
            "Violation confirmed by Coq",
        ]


async def test_each_check_shows_its_verdict_and_needs_even_if_it_kills_its_process(folder, path):
    async with start_editor([folder], environment=second_check(folder)) as editor:
        assert await editor.check(path, SAFE_FILL + fill(name="crashes")) == []
        titles = await editor.verdicts(path)
        assert [(title.split(",")[0], title.split(" · ")[1]) for title in titles] == [
            ("Proved in Coq", "bounds bounded"),
            ("Proved in Coq", "bounds unknown"),
        ]
        assert editor.status.states._asdict() == {"partial": 2}
        assert "bounds unknown: the analysis process was ended" in await editor.hover(path, "crashes")
        assert "Needs of its caller:\n\n- `grid.x <= 2`" in await editor.hover(path, "fill")
        assert await editor.actions(path, "fill", only="source.fixAll") == []
        [require] = await editor.actions(path, "fill")
        editor.apply(require)
        assert "// cuq: requires grid.x <= 2\n#[unsafe(no_mangle)]" in editor.texts[path]
