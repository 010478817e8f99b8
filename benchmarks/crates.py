"""Large crates and long kernels."""

import asyncio
import statistics
import time
from pathlib import Path

from benchmarks import generated
from benchmarks.measure import floor, megabytes, report, timed_save, warm_editor
from tests.support.editor import Editor
from tests.support.programs import ROOT, SAFE_FILL

_SECONDS_BETWEEN_HOVERS = 0.1


async def one_change(folder: Path) -> None:
    """hovers and lenses during the first check of 200 kernels, and then saves that change one"""
    root = generated.write_crate(folder / "crate", 200)
    path = root.with_name("part_3.rs")
    crate_floor, kernel_floor = floor(root), floor(ROOT / "tests/corpus/indexing/saxpy.rs")
    print(f"  R = {1000 * crate_floor:.0f} ms for the crate, {1000 * kernel_floor:.0f} ms for one kernel")
    async with warm_editor(folder) as editor:
        editor.open(path)
        hovers, lenses = await _latencies_while_busy(editor, path)
        report("hover", [(each, kernel_floor) for each in hovers], (1, 1))
        report("lenses", [(each, kernel_floor) for each in lenses], (1, 1))
        saves = [await timed_save(editor, path, generated.module(3, revision)) for revision in range(1, 11)]
        report("one kernel changed", [(each.final, crate_floor) for each in saves], (3, 5))
        print(f"  verdicts: {_verdicts(editor)}")


async def _latencies_while_busy(editor: Editor, path: Path) -> tuple[list[float], list[float]]:
    hovers, lenses = [], []
    await editor.catch_up()
    while editor.status.busy:
        for times, request in ((hovers, editor.hover(path, "_syncthreads")), (lenses, editor.lenses(path))):
            started = time.perf_counter()
            await request
            times.append(time.perf_counter() - started)
        await asyncio.sleep(_SECONDS_BETWEEN_HOVERS)
    return hovers, lenses


async def scaling(folder: Path) -> None:
    """the first check of a crate, by its number of kernels"""
    for kernels in (20, 60, 200):
        root = generated.write_crate(folder / str(kernels), kernels)
        async with warm_editor(folder) as editor:
            started = time.perf_counter()
            await editor.check(root)
            seconds = time.perf_counter() - started
            print(
                f"  {kernels:3} kernels {seconds:6.1f} s, {1000 * seconds / kernels:4.0f} ms each,"
                f" {megabytes(editor):4.0f} MB ({_verdicts(editor)})",
                flush=True,
            )


async def length(folder: Path) -> None:
    """the final verdict of one kernel, by its number of barriers (median of three)"""
    path = folder / "long.rs"
    async with warm_editor(folder) as editor:
        await editor.check(path, SAFE_FILL)
        for stages in (2, 20):
            saves = [await timed_save(editor, path, generated.long_kernel(stages, at)) for at in (1, 2, 3)]
            seconds = statistics.median(each.final for each in saves)
            print(
                f"  {2 * stages:3} barriers {seconds:6.2f} s, {seconds / floor(path):5.1f} R,"
                f" {megabytes(editor):4.0f} MB ({_verdicts(editor)})",
                flush=True,
            )


def _verdicts(editor: Editor) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in editor.status.verdicts._asdict().items())
