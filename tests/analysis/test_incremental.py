"""What a save repeats, and what it reuses."""

from collections import Counter
from contextlib import closing

import diskcache
import pytest

from cuq_lsp.analysis.analyzer import Analyzer
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.budget import Cancelled
from cuq_lsp.checks.races import decide
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Refused
from cuq_lsp.report.findings import CheckName, Code, Verdict
from cuq_lsp.rust import find_units
from tests.support.checking import HEADER, analyzer


def kernel(name, body):
    index = "let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;"
    signature = f'#[unsafe(no_mangle)]\npub unsafe extern "ptx-kernel" fn {name}(out: *mut u32)'
    return f"{signature} {{\nunsafe {{\n{index}\n{body}\n}}\n}}\n"


SAFE, RACY = kernel("safe", "*out.add(i) = 71;"), kernel("racy", "*out += i as u32 + 72;")


@pytest.fixture
def calls(monkeypatch):
    """Counts the real searches, proofs and Coq jobs."""
    counts = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: counts.update([name]) or real(*a, **k))

    count(decide, "locate")
    count(decide, "prove")
    count(CoqChecker, "load")
    return counts


@pytest.fixture
def save(tmp_path):
    def check(text, using=None, **options):
        path = tmp_path / "kernels.rs"
        path.write_text(HEADER + text)
        return (using or analyzer()).check(find_units(path)[0], **options)

    return check


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    folder = tmp_path / "results"
    folder.mkdir()
    monkeypatch.setattr("cuq_lsp.checks.common.cache.cache_folder", lambda *_: folder)
    return folder


def test_a_comment_edit_moves_the_ranges_and_calls_neither_solver_nor_coq(save, calls):
    [before] = save(SAFE + RACY).kernels[1].diagnostics
    calls.clear()
    report = save("// one\n\n" + SAFE + RACY.replace("unsafe {\n", "unsafe { // two\n// three\n"))
    [after] = report.kernels[1].diagnostics
    assert calls == {}
    assert (after.span.line, after.confirmed) == (before.span.line + 3, True)
    assert after.fixes[0].edits[-1].span.line == before.fixes[0].edits[-1].span.line + 3
    assert report.kernels[0].verdict is Verdict.PROVED


def test_reformatting_calls_neither_solver_nor_coq(save, calls):
    [before] = save(RACY).kernels[0].diagnostics
    calls.clear()
    [after] = save(RACY.replace("*out +=", "    *out +=")).kernels[0].diagnostics
    assert calls == {}
    assert after.span.column == before.span.column + 4


def test_only_the_changed_kernel_is_checked_again(save, calls):
    save(SAFE + RACY)
    calls.clear()
    report = save(SAFE.replace("add(i)", "add(i + 73)") + RACY)
    assert (calls["prove"], calls["load"]) == (1, 1)
    assert [kernel.verdict for kernel in report.kernels] == [Verdict.PROVED, Verdict.VIOLATION]


def test_a_change_inside_one_kernel_repeats_no_fix_of_another(save, monkeypatch):
    before = save(SAFE + RACY).kernels[1]
    monkeypatch.setattr("cuq_lsp.checks.common.validation.edited_crate.compile_unit", None)
    assert save(SAFE.replace("71", "79") + RACY).kernels[1] == before


def test_a_changed_import_changes_a_fix(save):
    def fix_text(imports):
        [race] = save(imports + RACY).kernels[0].diagnostics
        return "".join(edit.text for edit in race.fixes[0].edits)

    assert fix_text("") != fix_text("use Ordering::Relaxed;\n")


def test_every_quick_finding_is_published_before_any_is_confirmed(save):
    reports = []
    save(RACY.replace("72", "80") + RACY.replace("racy", "too").replace("72", "81"), on_report=reports.append)
    states = [[d.confirmed for kernel in report.kernels for d in kernel.diagnostics] for report in reports]
    assert [False, False] in states


def test_a_changed_helper_or_comment_changes_the_verdict(save):
    uses = kernel("uses", "*out.add(i / SHARE) += 1;")
    assert save("const SHARE: usize = 1;\n" + uses).kernels[0].verdict is Verdict.PROVED
    assert save("const SHARE: usize = 2;\n" + uses).kernels[0].verdict is Verdict.VIOLATION
    alone = save("const SHARE: usize = 2;\n// cuq: block = 1, grid = 1\n" + uses)
    assert alone.kernels[0].verdict is Verdict.PROVED


def test_a_constant_that_only_a_comment_names_changes_the_verdict(save):
    uses = "// cuq: block = THREADS, grid = 1\n" + kernel("uses", "*out += i as u32;")
    assert save("const THREADS: usize = 1;\n" + uses).kernels[0].verdict is Verdict.PROVED
    assert save("const THREADS: usize = 2;\n" + uses).kernels[0].verdict is Verdict.VIOLATION


def test_a_violation_is_published_before_coq_confirms_it(save):
    reports = []
    final = save(RACY.replace("72", "74"), on_report=reports.append)
    states = [
        (d.confirmed, report.kernels[0].final)
        for report in (*reports, final)
        for d in report.kernels[0].diagnostics
    ]
    assert (states[0], states[-1]) == ((False, False), (True, True))


def test_a_witness_that_coq_refuses_is_withdrawn(save, monkeypatch):
    monkeypatch.setattr(CoqChecker, "load", lambda *_: Refused("event 1 cannot happen"))
    [withdrawn] = save(RACY.replace("72", "75")).kernels
    assert withdrawn.verdict is Verdict.UNKNOWN
    assert [diagnostic.code for diagnostic in withdrawn.diagnostics] == [Code.NOT_CHECKED]
    assert "a fault in Cuq" in withdrawn.detail


def test_a_proof_that_coq_refuses_does_not_count(save, monkeypatch):
    monkeypatch.setattr(CoqChecker, "load", lambda *_: Refused("a goal is left"))
    assert save(SAFE.replace("71", "78")).kernels[0].verdict is Verdict.BOUNDED


def test_a_crash_costs_one_kernel_and_is_not_remembered(save, monkeypatch):
    text = SAFE.replace("71", "76") + kernel("other", "*out = i as u32;")
    with monkeypatch.context() as patch:
        patch.setattr(decide, "prove", lambda *_: 1 / 0)
        assert [kernel.verdict for kernel in save(text).kernels] == [Verdict.UNKNOWN, Verdict.VIOLATION]
    assert save(text).kernels[0].verdict is Verdict.PROVED


def test_a_cancelled_check_leaves_the_next_one_right(save):
    with pytest.raises(Cancelled):
        save(RACY.replace("72", "77"), cancelled=lambda: True)
    assert save(RACY.replace("72", "77")).kernels[0].diagnostics[0].confirmed


def test_past_the_time_limit_the_verdict_is_unknown(save):
    with closing(Analyzer(Settings(time_limit=1e-9, use_cache=False))) as hurried:
        [late] = save(SAFE, hurried).kernels
    assert late.verdict is Verdict.UNKNOWN
    assert "time limit" in late.detail


def test_without_coq_nothing_is_proved_or_confirmed(save):
    with closing(Analyzer(Settings(coq="no-such-coq", use_cache=False))) as alone:
        report = save(SAFE + RACY, alone)
    assert [kernel.verdict for kernel in report.kernels] == [Verdict.PASSED, Verdict.VIOLATION]
    assert not report.kernels[1].diagnostics[0].confirmed
    assert "install" in report.notices[0]


def test_results_survive_a_restart_and_damage(save, calls, private_cache):
    def restarted():
        calls.clear()
        with closing(Analyzer(Settings())) as fresh:
            return save(SAFE + RACY, fresh)

    first = restarted()
    assert (restarted(), calls) == (first, {})
    with diskcache.Cache(private_cache) as stored:
        names = list(stored)
        contents = [stored[name] for name in names]
        for name, content in zip(names, [contents[-1][:40], *contents[:-1]], strict=True):
            stored[name] = content
    assert restarted() == first
    assert calls["load"] == 2 * len(CheckName)
