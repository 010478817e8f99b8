"""`python -m benchmarks [PART...]`"""

import argparse
import asyncio
import compileall
import os
import platform
import tempfile
import time
from pathlib import Path

from benchmarks import commands, crates, endurance, saves
from tests.support.programs import ROOT

PARTS = {
    "saves": saves.corpus,
    "crate": crates.one_change,
    "host": crates.host_code,
    "cached": commands.cached,
    "stores": crates.stores,
    "gemm": crates.gemm,
    "jobs": commands.jobs,
    "scaling": crates.scaling,
    "length": crates.length,
    "memory": endurance.memory,
    "idle": endurance.idle,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"no such part: {', '.join(unknown)}")
    compileall.compile_dir(ROOT / "cuq_lsp", quiet=1)  # as an installation does
    system = f"{platform.system()} {platform.machine()}"
    print(f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for part in parts:
        print(f"\n{part}: {PARTS[part].__doc__}", flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="cuq-bench-") as folder:
            asyncio.run(PARTS[part](Path(folder).resolve()))
        print(f"  this part took {time.monotonic() - started:.0f} s")


main()
