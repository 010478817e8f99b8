"""`cuq-lsp check`, from the start of its process to the end."""

import contextlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import generated
from benchmarks.measure import judged, resident_megabytes
from tests.support.editor import SERVER
from tests.support.programs import ROOT

_RUNS = 11
_SECONDS_BETWEEN_READINGS = 0.5


async def cached(folder: Path) -> None:
    """`check` of one file whose report is stored, against `python -c pass` (medians of eleven)"""
    command = [SERVER, "check", ROOT / "tests/corpus/indexing/saxpy.rs"]
    _seconds(command)
    pairs = [(_seconds(command), _seconds([sys.executable, "-c", "pass"])) for _ in range(_RUNS)]
    check, start = map(statistics.median, zip(*pairs, strict=True))
    _, peak, _ = _watched(command, pause=0.01)
    print(
        f"  {1000 * check:.0f} ms, {check / start:.1f} times Python's start-up of {1000 * start:.0f} ms"
        f" {judged(check / start, 10)}, {peak:.0f} MB"
    )


async def jobs(folder: Path) -> None:
    """`check --no-cache` of one crate of 200 kernels, with one worker and with two"""
    root = generated.write_crate(folder, 200)
    _seconds([SERVER, "check", root, "--kernel", "scale_0"])  # cargo's first run
    times = []
    for count in (1, 2):
        command = [SERVER, "check", root, "--no-cache", "--jobs", str(count)]
        seconds, peak, totals = _watched(command, _SECONDS_BETWEEN_READINGS)
        times.append(seconds)
        print(f"  --jobs {count} {seconds:6.1f} s, {peak:4.0f} MB ({totals})", flush=True)
    print(f"  {times[0] / times[1]:.2f} times as fast (goal 1.7)")


def _seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - started


def _watched(command: list[str | Path], pause: float) -> tuple[float, float, str]:
    """Its seconds, the most memory that its processes held together, and its last line."""
    started, peak = time.perf_counter(), 0.0
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        while True:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, resident_megabytes([child, *child.children(recursive=True)]))
            with contextlib.suppress(subprocess.TimeoutExpired):
                output, _ = child.communicate(timeout=pause)
                return time.perf_counter() - started, peak, output.splitlines()[-1]
