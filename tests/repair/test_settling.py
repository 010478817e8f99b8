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
from tests.dialects.test_primitives import CRATES
from tests.support.checking import CORPUS, analyzer, labelled
from tests.support.projects import dialect_package

WORST_FIRST = [Verdict.UNKNOWN, Verdict.VIOLATION, Verdict.BOUNDED, Verdict.PASSED, Verdict.PROVED]
SHARE = 8


def buggy_files():
    """Those with labels, and the hazards, which are labelled in their test."""
    named = os.environ.get("FIX_FOLDERS", "").split()
    files = [
        path for folder in named or [CORPUS, CORPUS.parent / "kernels"] for path in Path(folder).rglob("*.rs")
    ]
    buggy = sorted(path for path in files if labelled(path)[1] or "hazards" in path.parts)
    return buggy if named else random.Random(12).sample(buggy, SHARE)


def hazards(kernel):
    """A race may come to light once another is fixed, as only a few are reported. Nothing else may."""
    races = ("data-race", "weak-ordering", "narrow-scope", "assumed-launch")
    return Counter(each.code for each in kernel.diagnostics if each.code not in races)


@pytest.mark.slow
@pytest.mark.parametrize("path", buggy_files(), ids=lambda path: path.stem)
def test_fixing_settles_and_makes_nothing_worse(path, tmp_path):
    text = labelled(path)[0]
    if path.name in CRATES:
        dialect_package(tmp_path, CRATES[path.name][0], text, CRATES[path.name][1])
    else:
        (tmp_path / path.name).write_text(text)
    units, applied = find_units(tmp_path), []
    [before] = map(analyzer().check, units)
    [after] = Fixer(analyzer().check, applied.append).fix(units, [before])
    changes = [f"{old.verdict}>{new.verdict}" for old, new in zip(before.kernels, after.kernels, strict=True)]
    print(dict(Counter(changes)), [fix.title for fix in applied])

    assert not before.failures and not after.failures
    assert not any(
        fix.preferred for kernel in after.kernels for each in kernel.diagnostics for fix in each.fixes
    )
    for old, new in zip(before.kernels, after.kernels, strict=True):
        assert WORST_FIRST.index(new.verdict) >= WORST_FIRST.index(old.verdict)
        assert hazards(new) <= hazards(old)
