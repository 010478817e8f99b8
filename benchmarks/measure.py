"""The clock, the floor R, and how figures are printed."""

import contextlib
import math
import statistics
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import flags
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.editor import Editor, start_editor
from tests.support.programs import RACY_FILL, SAFE_FILL


@dataclass(frozen=True)
class Save:
    """Seconds from the save."""

    first_diagnostic: float | None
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
    editor.publications.clear()
    started = time.perf_counter()
    editor.save(path)
    await editor.catch_up()

    def is_flagged() -> bool:
        return any(each.code != "not-checked" for sent in editor.publications for each in sent.diagnostics)

    await editor.until(lambda: is_flagged() or not editor.status.busy)
    first = time.perf_counter() - started if is_flagged() else None
    await editor.until(lambda: not editor.status.busy)
    return Save(first, time.perf_counter() - started)


def floor(root: Path) -> float:
    """R: the median of three runs of the compiler itself, printing this crate's MIR."""
    toolchain = find_toolchain(root.parent)
    sysroot = nvptx_sysroot(toolchain, Budget(600), print)
    command = [toolchain.rustc, root, "--crate-name=kernels", "--crate-type=lib", "--edition=2024"]
    command += [f"--target={flags.NVPTX}", "-Ctarget-cpu=sm_80", f"--sysroot={sysroot}", *flags.ANALYSABLE]
    command += ["-Zunpretty=mir", "-Zmir-include-spans=on"]
    times = []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run(command, env=toolchain.environment(), capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def megabytes(editor: Editor, names: tuple[str, ...] = ("",)) -> float:
    """The resident memory of the server, its workers and Coq, or of the programs whose names start so."""
    total = 0
    for process in editor.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss * process.name().startswith(names)
    return total / 2**20


def report(label: str, samples: Sequence[tuple[float, float]], goals: tuple[float, float]) -> None:
    """Each sample is a time and the R that it is held against."""
    times, ratios = sorted(each for each, _ in samples), sorted(each / r for each, r in samples)
    cells = []
    for name, fraction, goal in zip(("median", "90th"), (0.5, 0.9), goals, strict=True):
        rank = math.ceil(fraction * len(samples)) - 1
        mark = "ok" if ratios[rank] <= goal else "OVER"
        cells.append(f"{name} {1000 * times[rank]:6.0f} ms {ratios[rank]:6.2f} R (goal {goal:3g} {mark:>4})")
    print(f"  {label:<22} {'   '.join(cells)}   n = {len(samples)}", flush=True)
