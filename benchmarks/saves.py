"""Saves of the corpus kernels."""

import os
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import Save, floor, megabytes, report, timed_save, warm_editor
from tests.support.programs import ROOT, SAFE_FILL


@dataclass(frozen=True)
class Sample:
    name: str
    floor: float
    change: Save
    comment: Save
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
    report("first diagnostic", [(each.change.first_diagnostic, each.floor) for each in buggy], (3, 8, 30))
    report("final verdict of races", [(each.change.races, each.floor) for each in samples], (10, 30))
    report("of all checks", [(each.change.final, each.floor) for each in samples], (15, 60))
    report("only a comment", [(each.comment.final, each.floor) for each in samples], (2.5, 4))
    verdicts = Counter(each.verdict for each in samples).most_common()
    print("  verdicts:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts))
    print("  latest diagnostics:", _slowest({each.name: each.change.first_diagnostic for each in buggy}))
    print("  latest verdicts:", _slowest({each.name: each.change.final for each in samples}))
    print(f"  most memory after a save: {max(each.megabytes for each in samples):.0f} MB")


def corpus_files() -> list[Path]:
    """The benchmark's own are too slow for every run of the tests."""
    found = (path for name in ("benchmarked", "corpus") for path in (ROOT / "tests" / name).rglob("*.rs"))
    return sorted({(path.parent.name, path.name): path for path in found}.values())


def _slowest(seconds: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.1f} s" for name, value in Counter(seconds).most_common(8))


async def _samples(folder: Path, files: list[Path]) -> list[Sample]:
    samples = []
    async with warm_editor(folder) as editor:
        for file in files:
            path, text = folder / file.name, file.read_text()
            await editor.check(path, SAFE_FILL)
            change = await timed_save(editor, path, text)
            comment = await timed_save(editor, path, "// A new first line.\n" + text)
            verdict = "/".join(editor.status.verdicts._fields) or "failed"
            samples.append(Sample(file.stem, floor(file), change, comment, verdict, megabytes(editor)))
            editor.close(path)
    return samples
