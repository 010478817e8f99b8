"""The clock, the floor R, and how figures are printed."""

import asyncio
import contextlib
import math
import os
import re
import statistics
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import find_units, flags
from cuq_lsp.rust.cargo.build import build_for
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.editor import Editor, start_editor
from tests.support.programs import RACY_FILL, SAFE_FILL

PATIENCE = float(os.environ.get("PATIENCE", "30"))  # seconds; the next save interrupts what is left
_RANKS = {"median": 0.5, "90th": 0.9, "worst": 1.0}
_AWAITS_RACES = re.compile("^Checking|^Edited|confirming…|races checking…")


@dataclass(frozen=True)
class Save:
    """Seconds from the save: infinite for what did not come within `PATIENCE`."""

    first_diagnostic: float  # that of the final verdict, if there is none
    races: float
    final: float


@contextlib.asynccontextmanager
async def warm_editor(folder: Path) -> AsyncIterator[Editor]:
    """A server that has checked two trivial kernels, and that takes no result from the disk."""
    async with start_editor([folder], "visual-studio-code", {"cache": False}) as editor:
        for text in (RACY_FILL, SAFE_FILL):
            await editor.check(folder / "warm_up.rs", text)
        editor.close(folder / "warm_up.rs")
        yield editor


async def timed_save(editor: Editor, path: Path, text: str) -> Save:
    editor.type(path, text)
    await editor.catch_up()
    # A worker collects its garbage after a check, long before a person would save again.
    while not editor.status.busy and any(map(_is_running, editor.processes())):
        await asyncio.sleep(0.01)
    editor.publications.clear()
    started = time.perf_counter()
    editor.save(path)
    await editor.catch_up()

    async def timed(wait: Awaitable[None]) -> float:
        try:
            await asyncio.wait_for(wait, PATIENCE)
        except TimeoutError:
            return math.inf
        return time.perf_counter() - started

    def is_flagged() -> bool:
        return any(each.code != "not-checked" for sent in editor.publications for each in sent.diagnostics)

    async with asyncio.TaskGroup() as group:
        first = group.create_task(timed(editor.until(lambda: is_flagged() or not editor.status.busy)))
        races = group.create_task(timed(_until_races_end(editor, path)))
        final = await timed(editor.until(lambda: not editor.status.busy))
    return Save(first.result(), min(races.result(), final), final)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_RUNNING
    except psutil.NoSuchProcess:
        return False


async def _until_races_end(editor: Editor, path: Path) -> None:
    """Until the lenses have their verdict, and the fixes of their findings can be had."""
    while editor.status.busy:
        seen = editor.lens_refreshes
        titles = await editor.verdicts(path)
        if titles and not any(map(_AWAITS_RACES.search, titles)):
            await editor.actions(path, editor.texts[path])
            return
        await editor.until(lambda seen=seen: editor.lens_refreshes > seen or not editor.status.busy)


def floor(root: Path) -> float:
    """R: the median of three runs of the compiler itself, printing this device crate's MIR."""
    toolchain = find_toolchain(root.parent)
    sysroot = nvptx_sysroot(toolchain, Budget(600), print)
    command = [toolchain.rustc, root, "--crate-name=kernels", "--crate-type=lib", "--edition=2024"]
    command += [f"--target={flags.NVPTX}", "-Ctarget-cpu=sm_80", f"--sysroot={sysroot}", *flags.ANALYSABLE]
    return _printing_mir(command, root.parent, toolchain.environment())


def floor_with_dependencies(root: Path) -> float:
    """R by the call that cargo makes."""
    [unit] = find_units(root)
    build = build_for(unit)
    call = build.plan(Budget(600), print).call
    command = [build.toolchain.rustc, *call.arguments, *build.flags]
    return _printing_mir(command, Path(call.folder), build.environment() | call.variables)


def _printing_mir(command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]) -> float:
    command = [*command, "-Zunpretty=mir", "-Zmir-include-spans=on"]
    times = []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def megabytes(editor: Editor, names: tuple[str, ...] = ("",)) -> float:
    """Of the server, its workers and Coq."""
    return resident_megabytes(editor.processes(), names)


def resident_megabytes(processes: Iterable[psutil.Process], names: tuple[str, ...] = ("",)) -> float:
    """Of the programs whose names start so."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss * process.name().startswith(names)
    return total / 2**20


def report(label: str, samples: Sequence[tuple[float, float]], goals: Sequence[float]) -> None:
    """Each sample is a time and its R. Prints the median, 90th percentile and worst, as far as goals go."""
    times, ratios = sorted(each for each, _ in samples), sorted(each / r for each, r in samples)
    cells = []
    for (name, fraction), goal in zip(_RANKS.items(), goals, strict=False):
        rank = math.ceil(fraction * len(samples)) - 1
        cells.append(
            f"{name} {1000 * times[rank]:6.0f} ms {ratios[rank]:6.2f} R {judged(ratios[rank], goal)}"
        )
    print(f"  {label:<22} {'   '.join(cells)}   n = {len(samples)}", flush=True)


def judged(figure: float, goal: float) -> str:
    return f"(goal {goal:3g} {'ok' if figure <= goal else 'OVER':>4})"
