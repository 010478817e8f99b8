"""Saves of the corpus kernels."""

import math
import os
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import PATIENCE, Save, floor, megabytes, report, timed_save, warm_editor
from tests.support.programs import ROOT, SAFE_FILL

_SLOWEST_NAMED = 6


@dataclass(frozen=True)
class Sample:
    name: str
    floor: float
    change: Save
    comment: float
    verdict: str
    megabytes: float


async def corpus(folder: Path) -> None:
    """each corpus kernel replaces a trivial one, and then gains a comment"""
    files = [path for path in corpus_files() if path.parent.name != "lowering"]
    files = files[:: int(os.environ.get("EVERY", "1"))]
    buggy_files = [file for file in files if "//~" in file.read_text()]
    # Two servers, or checking the fix of a buggy kernel would find its correct twin's result ready.
    buggy = await _samples(folder, buggy_files)
    samples = buggy + await _samples(folder, [file for file in files if file not in buggy_files])

    print(f"  R = {1000 * statistics.median(each.floor for each in samples):.0f} ms (median)")
    _row("first diagnostic", buggy, lambda each: each.change.first_diagnostic, (3, 8, 30))
    _row("final verdict of races", samples, lambda each: each.change.races, (10, 30))
    _row("of all checks", samples, lambda each: each.change.final, (15, 60))
    ended = [each for each in samples if math.isfinite(each.change.final)]
    _row("only a comment", ended, lambda each: each.comment, (2.5, 4))
    verdicts = Counter(each.verdict for each in samples).most_common()
    print("  verdicts:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts))
    print(f"  most memory after a save: {max(each.megabytes for each in samples):.0f} MB")


def corpus_files() -> list[Path]:
    """The benchmark's own are too slow for every run of the tests."""
    found = (path for name in ("benchmarked", "corpus") for path in (ROOT / "tests" / name).rglob("*.rs"))
    return sorted({(path.parent.name, path.name): path for path in found}.values())


def _row(
    label: str, samples: list[Sample], seconds: Callable[[Sample], float], goals: Sequence[float]
) -> None:
    report(label, [(seconds(each), each.floor) for each in samples], goals)
    slowest = Counter({each.name: seconds(each) / each.floor for each in samples}).most_common(_SLOWEST_NAMED)
    print("    slowest:", ", ".join(f"{name} {ratio:.0f} R" for name, ratio in slowest))


async def _samples(folder: Path, files: list[Path]) -> list[Sample]:
    samples = []
    async with warm_editor(folder) as editor:
        for file in files:
            path, text = folder / file.name, file.read_text()
            await editor.check(path, SAFE_FILL)
            change = await timed_save(editor, path, text)
            if math.isfinite(change.final):
                comment = (await timed_save(editor, path, "// A new first line.\n" + text)).final
                verdict = "/".join(editor.status.verdicts._fields) or "failed"
            else:
                print(f"  {file.stem} had not ended after {PATIENCE:g} s", flush=True)
                comment, verdict = math.inf, "unfinished"
            samples.append(Sample(file.stem, floor(file), change, comment, verdict, megabytes(editor)))
            editor.close(path)
    return samples
