"""The model-labelled kernels for the checks beside `races`. Each pair gets the check that its bug is for."""

import pytest

from cuq_lsp.report.findings import CheckName, Verdict
from tests.support.checking import CORPUS, alarms, check_text, labelled

pytestmark = pytest.mark.slow

FILES = sorted(path for folder in ("memory", "hangs") for path in (CORPUS / folder).glob("*.rs"))
CHECK_OF = {
    **dict.fromkeys(("out-of-bounds", "index-overflow", "misaligned-access"), CheckName.BOUNDS),
    **dict.fromkeys(("uninitialised-read", "inactive-lane"), CheckName.INIT),
    **dict.fromkeys(("lockstep-assumption", "barrier-divergence"), CheckName.RACES),
    "deadlock": CheckName.PROGRESS,
}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_bug_is_found_at_its_line_and_its_twin_is_proved(path, tmp_path):
    text, labels = labelled(path)
    [code] = set().union(*labelled(path.with_stem(path.stem.removesuffix("_fixed")))[1].values())
    kernel = check_text(tmp_path, text, (CHECK_OF[code],))
    found, [check] = alarms(kernel), kernel.checks
    assert check.verdict is (Verdict.VIOLATION if labels else Verdict.PROVED), check.detail
    assert any(each.code == code and each.span.line in labels for each in found) == bool(labels)
    assert all(each.confirmed for each in found)
