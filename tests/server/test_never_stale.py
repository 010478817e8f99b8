"""Whatever is edited, and however, the server ends where a fresh, uncached check does.

`CUQ_EDIT_SEEDS=20` tries more sequences.
"""

import asyncio
import contextlib
import os
import random
import shutil
from collections import Counter

import pytest

from cuq_lsp.rust import find_units
from tests.support.checking import analyzer
from tests.support.editor import start_editor, write
from tests.support.programs import HEADER, fill, manifest

pytestmark = [pytest.mark.slow, pytest.mark.asyncio]

ROUNDS = 3
PATIENCE = 120  # seconds; only a failing test waits this long
LIBRARY = f"""{HEADER}
mod {{module}};
const STEP: u32 = include_bytes!("../data/step.bin")[0] as u32;
#[repr(C)]
pub struct Cell {{{{ low: u32, #[cfg(feature = "wide")] high: u32 }}}}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn by_feature(out: *mut Cell) {{{{
    unsafe {{{{
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        out.add(i as usize).cast::<[u32; 2]>().write([i, i]);
    }}}}
}}}}
"""


class Project:
    """Each kernel races or not by one thing alone, so no stale result hides behind another."""

    def __init__(self, folder, editor):
        self.folder, self.editor, self.root = folder, editor, folder / "app/src/lib.rs"
        self.on = dict.fromkeys(("source", "helper", "included", "narrow", "renamed", "broken"), False)
        write(folder / "Cargo.toml", '[workspace]\nmembers = ["app"]\nresolver = "3"\n')
        write(folder / "helper/Cargo.toml", manifest("helper"))
        write(folder / "helper/src/lib.rs", self.helper())
        write(folder / "app/Cargo.toml", self.manifest())
        write(folder / "app/data/step.bin", "\1")
        write(self.module(), self.module_text())
        write(self.root, self.library())

    def flip(self, name):
        self.on[name] = not self.on[name]

    def library(self):
        kernels = fill("helper::slot(i)", "by_helper") + fill("i / STEP", "by_included")
        return LIBRARY.format(module=self.module().stem) + kernels

    def module(self):
        return self.root.with_name("second.rs" if self.on["renamed"] else "first.rs")

    def module_text(self):
        return "use super::*;\n" + fill(f"i / {1 + self.on['source']}", "by_source")

    def helper(self):
        return f"#![no_std]\npub fn slot(i: u32) -> u32 {{ i / {1 + self.on['helper']} }}\n"

    def manifest(self):
        default = "" if self.on["narrow"] else '"wide"'
        rest = f'[dependencies]\nhelper.path = "../helper"\n[features]\nwide = []\ndefault = [{default}]\n'
        return manifest("app", rest)

    def move_in_older(self, path, text):
        backup = self.folder.parent / "backup"
        write(backup, text)
        os.utime(backup, (1, 1))
        backup.replace(path)

    def edit_source(self):
        self.flip("source")
        write(self.module(), self.module_text())

    def restore_source(self):
        self.flip("source")
        self.move_in_older(self.module(), self.module_text())

    def edit_helper(self):
        self.flip("helper")
        write(self.folder / "helper/src/lib.rs", self.helper())

    def restore_helper(self):
        self.flip("helper")
        self.move_in_older(self.folder / "helper/src/lib.rs", self.helper())

    def swap_helper_folder(self):
        self.flip("helper")
        other = shutil.copytree(self.folder / "helper", self.folder.parent / "other")
        self.move_in_older(other / "src/lib.rs", self.helper())
        shutil.rmtree(self.folder / "helper")
        other.rename(self.folder / "helper")

    def edit_included(self):
        self.flip("included")
        self.move_in_older(self.folder / "app/data/step.bin", chr(1 + self.on["included"]))

    def toggle_feature(self):
        self.flip("narrow")
        write(self.folder / "app/Cargo.toml", self.manifest())

    def rename_module(self):
        former = self.module()
        self.flip("renamed")
        former.rename(self.module())
        self.editor.save(self.root, self.library())

    def save(self):
        self.editor.save(self.root)

    def break_or_mend_helper(self):
        self.flip("broken")
        write(self.folder / "helper/Cargo.toml", manifest("helper", "[" * self.on["broken"]))

    def edits(self):
        return [
            *(self.edit_source, self.restore_source, self.edit_included, self.toggle_feature),
            *(self.edit_helper, self.restore_helper, self.swap_helper_folder, self.rename_module, self.save),
        ]


def fresh_check(folder, copy):
    """Of a copy at a new path, for which nothing was ever built or reported."""
    reports = [analyzer().check(unit) for unit in find_units(shutil.copytree(folder, copy))]
    if any(report.failures for report in reports):
        return "not checked"
    kernels = [kernel for report in reports for kernel in report.kernels]
    findings = {
        (os.path.relpath(each.span.file, copy), each.span.line, each.code.value)
        for kernel in kernels
        for each in kernel.diagnostics
    }
    return Counter(kernel.verdict.value for kernel in kernels), findings


def on_screen(editor, folder):
    if editor.status.problems:
        return "not checked"
    findings = {
        (uri.removeprefix(f"{folder.as_uri()}/"), each.range.start.line + 1, each.code)
        for uri, diagnostics in editor.client.diagnostics.items()
        for each in diagnostics
    }
    return Counter(editor.status.verdicts._asdict()), findings


async def ends_at_a_fresh_check(project, copy, history):
    editor, folder = project.editor, project.folder
    expected = await asyncio.to_thread(fresh_check, folder, copy)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            await editor.until(lambda: not editor.status.busy and on_screen(editor, folder) == expected)
    await editor.settle()
    assert on_screen(editor, folder) == expected, history
    return expected


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUQ_EDIT_SEEDS", "1"))))
async def test_random_edits(tmp_path, seed):
    chance, history = random.Random(seed), []
    async with start_editor([tmp_path / "project"]) as editor:
        project = Project(tmp_path / "project", editor)
        await editor.check(project.root)
        edits = chance.sample(project.edits(), len(project.edits()))
        for number in range(ROUNDS):
            for edit in (
                *edits[number::ROUNDS],
                *chance.choices([*edits, project.break_or_mend_helper], k=2),
            ):
                history.append(edit.__name__)
                edit()
                await asyncio.sleep(chance.choice([0, 0, 0.05, 0.15, 0.5]))
            await ends_at_a_fresh_check(project, tmp_path / f"copy{number}", history)


async def test_each_edit_alone_changes_a_verdict_without_a_save(tmp_path):
    async with start_editor([tmp_path / "project"]) as editor:
        project = Project(tmp_path / "project", editor)
        await editor.check(project.root)
        seen = [on_screen(editor, project.folder)]
        assert seen == [({"proved": 4}, set())]
        mend = project.break_or_mend_helper
        edits = (project.toggle_feature, project.edit_included, project.restore_helper, mend, mend)
        for number, edit in enumerate(edits):
            edit()
            seen.append(await ends_at_a_fresh_check(project, tmp_path / f"copy{number}", edit.__name__))
            assert seen[-1] != seen[-2]


async def test_recheck_reuses_no_report(tmp_path):
    async def kernel_is_checked_on(action):
        editor.client.progress_reports.clear()
        await action()
        await editor.settle()
        reports = (each for reports in editor.client.progress_reports.values() for each in reports)
        return any("Checking fill" in (each.message or "") for each in reports)

    path = tmp_path / "kernel.rs"
    async with start_editor([tmp_path]) as editor:
        await editor.check(path, HEADER + fill())
        assert not await kernel_is_checked_on(lambda: editor.check(path))
        assert await kernel_is_checked_on(lambda: editor.run("cuq.recheck"))
