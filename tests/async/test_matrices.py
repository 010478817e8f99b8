"""Whole kernels on tensor cores."""

from pathlib import Path

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.lower import Lowerer
from cuq_lsp.report.findings import CheckName, Code, Verdict
from tests.support.checking import CLEAN, SAMPLES, alarms, check_text, labelled
from tests.support.lowering import compile_file, launch

KERNELS = Path(__file__).with_name("kernels")
INIT = (CheckName.INIT,)


def test_a_faulty_twin_is_found_at_its_line(tmp_path):
    text, labels = labelled(KERNELS / "warp_scratch.rs")
    found = alarms(check_text(tmp_path, text))
    assert found
    assert all(each.confirmed and each.code in labels[each.span.line] for each in found)


def test_matrix_loads_behind_warp_barriers_are_proved(tmp_path):
    assert check_text(tmp_path, (KERNELS / "warp_scratch_fixed.rs").read_text()).verdict is Verdict.PROVED


@pytest.mark.parametrize(("stored", "codes"), [("d[0], d[1]", []), ("d[2], d[3]", [Code.UNINITIALISED_READ])])
def test_rows_that_nobody_wrote_matter_only_to_their_own_results(tmp_path, stored, codes):
    text = (KERNELS / "warp_scratch_fixed.rs").read_text()
    text = text.replace(
        "*own.add(lane) = *src.add(tile * 32 + lane);", "if lane < 16 { *own.add(lane) = *src; }"
    )
    kernel = check_text(tmp_path, text.replace("= (d[0], d[1], d[2], d[3])", f"= ({stored}, {stored})"), INIT)
    assert [each.code for each in alarms(kernel)] == codes
    assert codes or kernel.checks[0].verdict in CLEAN


@pytest.mark.parametrize(
    "paths",
    [
        [SAMPLES / "pipelined" / name for name in ("gemm.rs", "gemm_short_wait.rs")],
        [KERNELS / name for name in ("wgmma_two_stages_fixed.rs", "wgmma_two_stages.rs")],
    ],
    ids=["sample", "wgmma"],
)
def test_only_the_faulty_pipeline_races(paths):
    """In a run of one block, with one step more than it has stages."""

    def races(path):
        compiled = compile_file(path)
        lowered = prepare(compiled, compiled.kernels[0], Lowerer(compiled), Budget()).lowered
        result = launch(lowered, threads=128, n=32, k=128, steps=3)
        assert not result.stopped
        return result.witness is not None

    assert list(map(races, paths)) == [False, True]
