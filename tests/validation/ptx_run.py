"""The long run of the comparison with emitted PTX, and its summary."""

import tempfile
from collections import Counter
from pathlib import Path

from tests.validation.emitted.kernels import compare_file, compare_transfers, stock_files
from tests.validation.generator.transfers import transfer_kernel
from tests.validation.verdicts import HEADER

_LAUNCHES = 3


def run_comparison(files, batches, out):
    """Of the tests' own kernels if no file is named, and of generated ones. Returns the exit status."""
    results = []

    def record(path, compared):
        results.append(compared)
        if compared.mismatch:
            print(f"{path}: {compared.name}: {compared.mismatch}", flush=True)

    for path in files or stock_files():
        for compared in compare_file(path, _LAUNCHES):
            record(path, compared)
    (out / "mismatch").mkdir(parents=True, exist_ok=True)
    for seeds in batches:
        with tempfile.TemporaryDirectory() as folder:
            for seed, compared in compare_transfers(seeds, Path(folder), _LAUNCHES).items():
                path = out / "mismatch" / f"t{seed}.rs"
                path.unlink(missing_ok=True)
                if compared.mismatch:
                    path.write_text(HEADER + transfer_kernel(seed), encoding="utf-8")
                record(path, compared)
    skipped = Counter(each.skipped for each in results if each.skipped)
    for reason, count in skipped.most_common():
        print(f"{count:5} not compared: {reason}")
    mismatches = sum(bool(each.mismatch) for each in results)
    print(f"{len(results)} kernels: {mismatches} mismatches, {skipped.total()} not compared")
    return int(mismatches > 0)
