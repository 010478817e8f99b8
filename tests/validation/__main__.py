"""The long runs: `python -m tests.validation --help`."""

import argparse
import sys
from pathlib import Path

from tests.validation.program_run import run_programs
from tests.validation.ptx_run import run_comparison
from tests.validation.verdicts import CHECK_RACES

parser = argparse.ArgumentParser(prog="python -m tests.validation", description="Validates the lowering.")
parser.add_argument(
    "--ptx", nargs="*", type=Path, metavar="FILE", help="compare kernels with their PTX instead"
)
parser.add_argument("--count", type=int, help="how many to generate: 5000 programs, or 500 kernels for --ptx")
parser.add_argument("--first", type=int, default=0, help="the seed of the first")
parser.add_argument("--batch", type=int, default=50, help="how many go in one file")
parser.add_argument("--jobs", type=int, default=1, help="files of programs to check at once")
parser.add_argument("--cuq", type=Path, help="the `cuq-lsp` of another build, to check the programs")
parser.add_argument("--out", type=Path, default=Path("target/validation"), help="where failures are saved")
options = parser.parse_args()

default = 5000 if options.ptx is None else 0 if options.ptx else 500
seeds = range(options.first, options.first + (default if options.count is None else options.count))
batches = [seeds[start : start + options.batch] for start in range(0, len(seeds), options.batch)]
if options.ptx is None:
    cuq = [options.cuq, "check"] if options.cuq else CHECK_RACES
    sys.exit(run_programs(batches, cuq, options.jobs, options.out))
sys.exit(run_comparison(options.ptx, batches, options.out))
