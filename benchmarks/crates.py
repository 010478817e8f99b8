"""Large crates and long kernels."""

import asyncio
import statistics
import time
from pathlib import Path

from benchmarks import generated
from benchmarks.measure import (
    Save,
    floor,
    floor_with_dependencies,
    megabytes,
    report,
    timed_save,
    warm_editor,
)
from benchmarks.saves import corpus_files
from tests.support.editor import Editor
from tests.support.programs import ROOT, SAFE_FILL
from tests.support.projects import dialect_package

_SECONDS_BETWEEN_HOVERS = 0.1


async def one_change(folder: Path) -> None:
    """hovers and lenses during the first check of 200 kernels, and then saves that change one"""
    root = generated.write_crate(folder / "crate", 200)
    path = root.with_name("part_3.rs")
    crate_floor, kernel_floor = floor(root), floor(ROOT / "tests/corpus/indexing/saxpy.rs")
    print(f"  R = {1000 * crate_floor:.0f} ms for the crate, {1000 * kernel_floor:.0f} ms for one kernel")
    async with warm_editor(folder) as editor:
        started = time.perf_counter()
        editor.open(path)
        hovers, lenses = await _latencies_while_busy(editor, path)
        _report_first_check(editor, 200, time.perf_counter() - started)
        report("hover", [(each, kernel_floor) for each in hovers], (1, 1))
        report("lenses", [(each, kernel_floor) for each in lenses], (1, 1))
        saves = [await timed_save(editor, path, generated.module(3, revision)) for revision in range(1, 11)]
        _report_saves("one kernel changed", editor, saves, crate_floor)


async def host_code(folder: Path) -> None:
    """saves that change a cuda-oxide kernel in a file with 500 host functions"""
    root = dialect_package(folder, "cuda-device", generated.with_host_code(500, 0)) / "src/lib.rs"
    crate_floor = floor_with_dependencies(root)
    print(f"  R = {1000 * crate_floor:.0f} ms")
    async with warm_editor(folder) as editor:
        await editor.check(root)
        saves = [await timed_save(editor, root, generated.with_host_code(500, at)) for at in (1, 2, 3)]
        _report_saves("beside host code", editor, saves, crate_floor)


def _report_saves(label: str, editor: Editor, saves: list[Save], crate_floor: float) -> None:
    report(label, [(each.final, crate_floor) for each in saves], (1.5,))
    report("  its races alone", [(each.races, crate_floor) for each in saves], (1.5,))
    print(f"  {megabytes(editor):.0f} MB ({_verdicts(editor)})")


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
    for kernels in (20, 60):
        root = generated.write_crate(folder / str(kernels), kernels)
        async with warm_editor(folder) as editor:
            started = time.perf_counter()
            await editor.check(root)
            _report_first_check(editor, kernels, time.perf_counter() - started)


def _report_first_check(editor: Editor, kernels: int, seconds: float) -> None:
    print(
        f"  {kernels:3} kernels {seconds:6.1f} s, {1000 * seconds / kernels:4.0f} ms each,"
        f" {megabytes(editor):4.0f} MB ({_verdicts(editor)})",
        flush=True,
    )


async def length(folder: Path) -> None:
    """the final verdict of one kernel, by its number of barriers (median of three)"""
    for stages in (2, 20):
        texts = [generated.long_kernel(stages, offset) for offset in (1, 2, 3)]
        await _one_kernel(folder, f"{2 * stages} barriers", texts)


async def stores(folder: Path) -> None:
    """the final verdict of one kernel, by its number of stores (goal: proved, growing about linearly)"""
    for count in (20, 70, 200):
        await _one_kernel(folder, f"{count} stores", [generated.many_stores(count)])


async def gemm(folder: Path) -> None:
    """the final verdict of a register-tiled GEMM (goal: proved in 5 s)"""
    [path] = [each for each in corpus_files() if each.stem == "gemm_register_tiles"]
    await _one_kernel(folder, "GEMM", [path.read_text()])


async def _one_kernel(folder: Path, label: str, texts: list[str]) -> None:
    path = folder / "kernel.rs"
    async with warm_editor(folder) as editor:
        await editor.check(path, SAFE_FILL)
        saves = [await timed_save(editor, path, text) for text in texts]
        races, final = (statistics.median(getattr(each, it) for each in saves) for it in ("races", "final"))
        unit = floor(path)
        print(
            f"  {label:>11}: races {races:6.2f} s, {races / unit:5.1f} R;"
            f" all checks {final:6.2f} s, {final / unit:5.1f} R; {megabytes(editor):4.0f} MB"
            f" ({' '.join(await editor.verdicts(path))})",
            flush=True,
        )


def _verdicts(editor: Editor) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in editor.status.verdicts._asdict().items())
