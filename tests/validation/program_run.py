"""The long run over generated programs, and its summary."""

import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.validation.verdicts import Result, check_seeds

_LEAST_DECIDED = 0.9
_REASONS_SHOWN = 25


def run_programs(batches, cuq, jobs, out):
    """Returns the exit status."""

    def check_batch(seeds):
        with tempfile.TemporaryDirectory() as folder:
            return check_seeds(seeds, cuq, Path(folder))

    checked = []
    with ThreadPoolExecutor(jobs) as pool:
        for batch in pool.map(check_batch, batches):
            for each in batch:
                _save(each, out)
            print(f"checked up to seed {batch[-1].program.seed}", file=sys.stderr, flush=True)
            checked += batch
    return _summarise(checked, out)


def _save(checked, folder):
    name, results = f"p{checked.program.seed}.rs", checked.results
    for result in (Result.FALSE_PROOF, Result.FALSE_ERROR, Result.UNDECIDED):
        path = folder / result.name.lower() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if result in results:
            path.write_text(checked.text, encoding="utf-8")
        else:
            path.unlink(missing_ok=True)


def _summarise(checked, folder):
    def row(label, group):
        counts = Counter(result for each in group for result in each.results)
        print(f"{label:20}{len(group):9}" + "".join(f"{counts[result]:13}" for result in Result))
        return counts

    print(f"{'topic':20}{'programs':>9}" + "".join(f"{result.value:>13}" for result in Result))
    for topic in sorted({topic for each in checked for topic in each.program.topics}):
        row(topic, [each for each in checked if topic in each.program.topics])
    counts = row("all", checked)
    seeds_by_doubt = {}
    for each in checked:
        if Result.UNDECIDED in each.results:
            seeds_by_doubt.setdefault(re.sub(r"`[^`]*`|\d+", "_", each.doubt), []).append(each)
    for group in sorted(seeds_by_doubt.values(), key=len, reverse=True)[:_REASONS_SHOWN]:
        print(f"{len(group):5} like p{group[0].program.seed}, {group[0].doubt}")
    share = counts[Result.DECIDED] / len(checked)
    wrong = counts[Result.FALSE_PROOF], counts[Result.FALSE_ERROR]
    print(f"{wrong[0]} false proofs, {wrong[1]} false errors, {share:.1%} decided; the rest are in {folder}")
    return int(any(wrong) or share < _LEAST_DECIDED)
