"""Saves of the corpus kernels."""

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
    files = sorted(path for path in (ROOT / "tests/corpus").rglob("*.rs") if path.parent.name != "lowering")
    buggy_files = [file for file in files if "//~" in file.read_text()]
    # Two servers, or checking the fix of a buggy kernel would find its correct twin's result ready.
    buggy = await _samples(folder, buggy_files)
    samples = buggy + await _samples(folder, [file for file in files if file not in buggy_files])

    print(f"  R = {1000 * statistics.median(each.floor for each in samples):.0f} ms (median)")
    # A bug that is missed counts with the time of its final verdict.
    first = [(each.change.first_diagnostic or each.change.final, each.floor) for each in buggy]
    report("first diagnostics", first, (6, 25))
    report("final verdict", [(each.change.final, each.floor) for each in samples], (20, 80))
    report("only a comment", [(each.comment.final, each.floor) for each in samples], (2.5, 4))
    verdicts = Counter(each.verdict for each in samples).most_common()
    print("  verdicts:", ", ".join(f"{count} {verdict}" for verdict, count in verdicts))
    slowest = sorted(samples, key=lambda each: -each.change.final)[:8]
    print("  slowest:", ", ".join(f"{each.name} {each.change.final:.1f} s" for each in slowest))
    print(f"  most memory after a save: {max(each.megabytes for each in samples):.0f} MB")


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
