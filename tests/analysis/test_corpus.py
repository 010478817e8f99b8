"""The model-labelled kernels: every bug found where it is, and nothing correct flagged."""

import re

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import Severity, Verdict
from tests.support.checking import CLEAN, CORPUS, EVERY_CHECK, RACES, alarms, check_text, labelled

pytestmark = pytest.mark.slow

FILES = sorted(path for path in CORPUS.rglob("*.rs") if path.parent.name not in ("memory", "hangs"))
OTHER_STYLES = sorted(
    path for kind in ("everyday", "handshakes") for path in (CORPUS.parent / "kernels" / kind).glob("*.rs")
)
BUGGY = [path for path in FILES + OTHER_STYLES if labelled(path)[1]]
CORRECT = [path for path in FILES + OTHER_STYLES if path not in BUGGY]
DECLARED_BLOCK = re.compile(r"// cuq: block.*")
WITH_A_BLOCK = [
    path
    for path in FILES
    if path.parent.name in ("indexing", "barriers") and DECLARED_BLOCK.search(path.read_text())
]
# The correct kernels for which no certificate is found.
ONLY_BOUNDED = {
    *("converge", "generation_barrier", "intern_table", "lazy_table", "peterson", "queue_lock", "rank_sort"),
    *("readers_writer", "refit_tree", "transfers", "two_level_sum", "warp_gather"),
}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@each(CORRECT)
def test_a_correct_kernel_has_no_alarm_and_keeps_its_verdict(path, tmp_path):
    kernel = check_text(tmp_path, labelled(path)[0], EVERY_CHECK if path in FILES else RACES)
    assert alarms(kernel) == []
    assert kernel.verdict is (Verdict.BOUNDED if path.stem in ONLY_BOUNDED else Verdict.PROVED), kernel.detail


@each(BUGGY)
def test_a_bug_is_found_at_its_line_and_its_fix_works(path, tmp_path):
    text, labels = labelled(path)
    kernel = check_text(tmp_path, text)
    found = alarms(kernel)
    assert kernel.verdict is Verdict.VIOLATION
    assert any(diagnostic.code in labels.get(diagnostic.span.line, ()) for diagnostic in found)
    assert all(diagnostic.confirmed for diagnostic in found)
    assert len(found) <= 4

    preferred = [fix for diagnostic in found for fix in diagnostic.fixes if fix.preferred]
    if any(codes <= {"weak-ordering", "narrow-scope", "missing-proxy-fence"} for codes in labels.values()):
        assert check_text(tmp_path, apply_edits(text, preferred[0].edits)).verdict in CLEAN


@each(WITH_A_BLOCK)
def test_an_undeclared_block_causes_no_error_and_hides_no_bug(path, tmp_path):
    text, labels = labelled(path)
    kernel = check_text(tmp_path, DECLARED_BLOCK.sub("", text))
    if labels:
        assert kernel.verdict is Verdict.VIOLATION
    else:
        assert all(diagnostic.severity is not Severity.ERROR for diagnostic in kernel.diagnostics)
