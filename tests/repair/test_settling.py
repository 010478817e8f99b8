"""`--fix` on the buggy kernels of the tests: it settles, the result compiles, and no kernel is worse.

A seeded share runs by default. `make validate-fixes` runs all, through the folders in `FIX_FOLDERS`.
"""

import os
import random
from collections import Counter
from pathlib import Path

import pytest

from cuq_lsp.cli.fixing import Fixer
from cuq_lsp.report.findings import Verdict
from cuq_lsp.rust import find_units
from tests.support.checking import CORPUS, analyzer, labelled

WORST_FIRST = [Verdict.UNKNOWN, Verdict.VIOLATION, Verdict.BOUNDED, Verdict.PASSED, Verdict.PROVED]
SHARE = 8


def buggy_kernels():
    named = os.environ.get("FIX_FOLDERS", "").split()
    folders = map(Path, named) if named else [CORPUS, CORPUS.parent / "kernels"]
    paths = sorted(path for folder in folders for path in folder.rglob("*.rs") if labelled(path)[1])
    return paths if named else random.Random(12).sample(paths, SHARE)


def hazards(kernel):
    """A race may come to light once another is fixed, as only a few are reported. Nothing else may."""
    races = ("data-race", "weak-ordering", "narrow-scope", "assumed-launch")
    return Counter(each.code for each in kernel.diagnostics if each.code not in races)


@pytest.mark.slow
@pytest.mark.parametrize("path", buggy_kernels(), ids=lambda path: path.stem)
def test_fixing_settles_and_makes_nothing_worse(path, tmp_path):
    (tmp_path / path.name).write_text(labelled(path)[0])
    units, applied = find_units(tmp_path), []
    [before] = map(analyzer().check, units)
    [after] = Fixer(analyzer().check, applied.append).fix(units, [before])
    print(*(kernel.verdict for kernel in (*before.kernels, *after.kernels)), [fix.title for fix in applied])

    assert not before.failures and not after.failures
    assert not any(
        fix.preferred for kernel in after.kernels for each in kernel.diagnostics for fix in each.fixes
    )
    for old, new in zip(before.kernels, after.kernels, strict=True):
        assert WORST_FIRST.index(new.verdict) >= WORST_FIRST.index(old.verdict)
        assert hazards(new) <= hazards(old)
