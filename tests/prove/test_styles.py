"""Correct kernels in many styles, from Rust source to a theorem that Coq accepts."""

from pathlib import Path

import pytest

from cuq_lsp.report.findings import Verdict
from tests.support.checking import alarms, check_file

FOLDER = Path(__file__).parents[1] / "kernels" / "provable"
# Threads leave its loop on a flag that is rewritten on each trip: a limit in docs/proving.md.
ONLY_BOUNDED = {"until_all_agree"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["indexing", "mixed", "reductions", "sorts", "tiles", "warps"])
def test_kernels_are_proved(name):
    path = FOLDER / f"{name}.rs"
    kernels = check_file(path).kernels
    assert len(kernels) == path.read_text().count('extern "ptx-kernel"')
    assert {kernel.name: alarms(kernel) for kernel in kernels if alarms(kernel)} == {}
    assert {kernel.name: kernel.verdict for kernel in kernels} == {
        kernel.name: Verdict.BOUNDED if kernel.name in ONLY_BOUNDED else Verdict.PROVED for kernel in kernels
    }
