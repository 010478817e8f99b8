"""The mutation test: `python -m tests.mutation --help`."""

import argparse
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from cuq_lsp.coq.checker import CoqChecker
from tests.mutation.run import FOUND, MISSED, NO_RACE, PROVED, correct_kernels, is_proved, outcomes
from tests.mutation.slips import KINDS

LEAST_FOUND = 0.95

parser = argparse.ArgumentParser(
    prog="python -m tests.mutation", description="Plants races in proved kernels."
)
parser.add_argument("files", nargs="*", type=Path, help="the corpus by default")
parser.add_argument("--each", type=int, help="how many mutants of each kernel; all by default")
parser.add_argument("--seed", type=int, default=0, help="chooses the mutants and the interpreter's launches")
parser.add_argument("--steps", type=int, default=2_000_000, help="of the interpreter, for each mutant")
parser.add_argument("--out", type=Path, default=Path("target/mutation"), help="where failures are saved")
options = parser.parse_args()

counts, kernels = Counter(), 0
with tempfile.TemporaryDirectory() as folder, closing(CoqChecker()) as coq:
    for path in options.files or correct_kernels():
        if not is_proved(path, Path(folder)):
            print(f"{path.name} is not proved", flush=True)
            continue
        kernels += 1
        print(path.name, flush=True)
        for mutant, outcome in outcomes(path, Path(folder), coq, options.seed, options.each, options.steps):
            counts.update([outcome, (mutant.kind, outcome)])
            if outcome in (MISSED, PROVED):
                saved = options.out / f"{path.stem}_{counts[MISSED] + counts[PROVED]}.rs"
                saved.parent.mkdir(parents=True, exist_ok=True)
                saved.write_text(mutant.text)
                print(f"{outcome} {saved}, line {mutant.line}, {mutant.change}", flush=True)

print(f"{kernels} proved kernels")
for kind in KINDS:
    print(
        f"{kind}:",
        ", ".join(f"{counts[kind, each]} {each.lower()}" for each in (FOUND, MISSED, PROVED, NO_RACE)),
    )
sys.exit(bool(counts[PROVED]) or counts[FOUND] < LEAST_FOUND * max(1, counts[FOUND] + counts[MISSED]))
