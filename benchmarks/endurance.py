"""What a long session costs."""

import asyncio
from pathlib import Path

from benchmarks.measure import megabytes, warm_editor
from tests.support.editor import Editor
from tests.support.programs import HEADER, SAFE_FILL, fill

_SAVES = 300
_IDLE_SECONDS = 10


async def memory(folder: Path) -> None:
    """the server, its workers and Coq over 300 saves, each of a new kernel, one in five with a race"""
    path = folder / "kernel.rs"
    async with warm_editor(folder) as editor:
        await editor.check(path, SAFE_FILL)
        peak = 0.0
        for count in range(1, _SAVES + 1):
            await editor.check(path, HEADER + fill(f"{'i' if count % 5 else 'i / 2'} + {count}"))
            peak = max(peak, now := megabytes(editor))
            if count == 10 or count % 100 == 0:
                coq = megabytes(editor, ("coq", "rocq"))
                print(f"  after {count:3} saves {now:5.0f} MB, of which Coq {coq:4.0f} MB", flush=True)
        print(f"  peak {peak:.0f} MB (goal 1500)")


async def idle(folder: Path) -> None:
    """processor time used by all processes while a checked file stays open"""
    async with warm_editor(folder) as editor:
        await editor.check(folder / "kernel.rs", SAFE_FILL)
        await asyncio.sleep(2)
        before = _processor_seconds(editor)
        await asyncio.sleep(_IDLE_SECONDS)
        used = _processor_seconds(editor) - before
        print(f"  {1000 * used:.0f} ms in {_IDLE_SECONDS} s, over {len(editor.processes())} processes")


def _processor_seconds(editor: Editor) -> float:
    return sum(times.user + times.system for times in (each.cpu_times() for each in editor.processes()))
