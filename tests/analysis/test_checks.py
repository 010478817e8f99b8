"""How several checks share a kernel's report. The second one here is the test's own."""

import json

import pytest

from cuq_lsp.analysis.checkpoint import Checkpoint, Task
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.analysis.theorem import export_theorems
from cuq_lsp.analysis.unit_check import Listener
from cuq_lsp.base.budget import Cancelled
from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.base.text import apply_edits
from cuq_lsp.checks import registry
from cuq_lsp.checks.check import Check
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.proof_verdict import proof_verdict
from cuq_lsp.checks.races.check import RaceCheck
from cuq_lsp.checks.races.ordering.minimise import Minimiser
from cuq_lsp.cli.requirements import Requirement, in_words
from cuq_lsp.coq.theorems import Script
from cuq_lsp.report import html
from cuq_lsp.report.findings import CheckName, Code, Diagnostic, Fix, Severity, Verdict
from cuq_lsp.report.json_format import render_json
from cuq_lsp.report.text import render_verdicts
from cuq_lsp.rust import find_units
from tests.support.checking import EVERY_CHECK, analyzer
from tests.support.programs import HEADER, ROOT, fill

IN_BOUNDS = "accesses are in bounds"


@pytest.fixture
def beside_races(tmp_path, monkeypatch):
    """The unit of `text`, with `run` as the second check."""

    def unit(text, run, quick_findings=lambda version: ()):
        members = {
            "name": CheckName.BOUNDS,
            "codes": {Code.ASSUMED_LAUNCH},
            "quick_findings": staticmethod(quick_findings),
            "run": lambda self: run(self._context),
        }
        monkeypatch.setattr(registry, "CHECKS", (RaceCheck, type("Second", (Check,), members)))
        (tmp_path / "k.rs").write_text(HEADER + text)
        return find_units(tmp_path / "k.rs")[0]

    return unit


def verdicts(kernel):
    return [kernel.verdict, *(check.verdict for check in kernel.checks)]


def proves(context, statement="1 = 1"):
    context.builder.needs += ["out.len() >= 64", "grid.x <= 2"]
    context.builder.discharges.append(IN_BOUNDS)
    script = Script((), f"Theorem verdict : {statement}. Proof. reflexivity. Qed.\n")
    claim = f"it, after races was {context.earlier['races'].verdict}"
    return proof_verdict(context, claim, lambda _: script, context.subject.lowered.kernel)


def test_each_check_has_its_verdict_needs_and_theorem(beside_races, tmp_path):
    report, theorems = analyzer(EVERY_CHECK).theorems(beside_races(fill(name="k"), proves), Listener())
    [kernel] = json.loads(render_json([report]))["kernels"]
    assert kernel["checks"]["bounds"] == {
        "verdict": "proved",
        "detail": "Coq proved it, after races was proved",
    }
    assert (kernel["needs"], kernel["seconds"] > 0) == (["out.len() >= 64", "grid.x <= 2"], True)
    assert not any(IN_BOUNDS in each for each in kernel["assumptions"])
    assert [file.name for file in export_theorems(tmp_path / "out", theorems)] == ["k.v", "k_bounds.v"]
    assert "needs out.len() >= 64" in "".join(map(str, render_verdicts([report], verbose=True)))
    assert "out.len() &gt;= 64" in html.render([report])
    fix = report.kernels[0].require_needs
    assert not fix.preferred
    stated = apply_edits(HEADER + fill(name="k"), fix.edits)
    assert "// cuq: requires out.len() >= 64\n// cuq: requires grid.x <= 2\n#[" in stated


def test_only_a_proof_drops_an_assumption(beside_races):
    [kernel] = (
        analyzer(EVERY_CHECK).check(beside_races(fill(), lambda context: proves(context, "1 = 2"))).kernels
    )
    assert verdicts(kernel) == ["proved", "proved", "bounded"]
    assert IN_BOUNDS in [each.text for each in kernel.assumptions]

    def complaints(text):
        return list(in_words(Requirement.read(text).unmet([kernel], lambda _: ())))

    assert complaints("proved") == complaints("races=proved") == complaints("all=bounded") == []
    assert complaints("all=proved") == complaints("Bounds = proved") == [f"bounds not proved: {kernel.name}"]
    assert "not among the checks that ran" in complaints("init=bounded")[0]


def test_a_violation_of_any_check_is_the_kernels(beside_races):
    [kernel] = (
        analyzer(EVERY_CHECK).check(beside_races(fill(), lambda _: (Verdict.VIOLATION, "too far"))).kernels
    )
    assert (verdicts(kernel), kernel.detail) == (["violation", "proved", "violation"], "too far")


def test_a_crash_costs_one_check(beside_races):
    [kernel] = analyzer(EVERY_CHECK).check(beside_races(fill(), lambda _: 1 / 0)).kernels
    assert (verdicts(kernel), kernel.diagnostics) == (["proved", "proved", "unknown"], ())
    assert "a fault in Cuq" in kernel.checks[1].detail


def test_a_check_that_uses_up_its_time_leaves_the_next_its_own(beside_races, monkeypatch):
    def spend(check):
        check._context.budget._stopwatch._spent["another thread"] = check._context.budget.left()
        check._context.budget.check_time()

    def in_time(context):
        context.budget.check_time()
        return Verdict.BOUNDED, ""

    monkeypatch.setattr(RaceCheck, "run", spend)
    [kernel] = analyzer(EVERY_CHECK).check(beside_races(fill(), in_time)).kernels
    assert verdicts(kernel) == ["unknown", "unknown", "bounded"]
    assert "time limit" in kernel.detail


def test_all_races_are_published_before_the_next_check_starts_and_survive_its_death(beside_races):
    published, seen = [], []

    def look(context):
        seen.append(published[-1])
        return Verdict.BOUNDED, ""

    unit = beside_races(fill(name="safe") + fill("i / 2", "racy"), look)
    analyzer(EVERY_CHECK).check(unit, published.append)
    assert [(each.verdict, each.checks[0].final, each.final) for each in seen[0].kernels] == [
        ("proved", True, False),
        ("violation", True, False),
    ]
    analyzer(EVERY_CHECK).forget(unit)
    resumed = analyzer(EVERY_CHECK).run(
        unit, Listener(), Checkpoint(seen[0], Task(0, CheckName.BOUNDS), "killed")
    )
    assert list(map(verdicts, resumed.kernels)) == [
        ["proved", "proved", "unknown"],
        ["violation", "violation", "bounded"],
    ]
    assert all(kernel.final and kernel.launch for kernel in resumed.kernels)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("hangs/group_counter_early_reset", Code.DEADLOCK),
        ("hangs/suffix_sum_waits_for_later_block", Code.DEADLOCK),
        ("hangs/shuffle_from_idle_lane", Code.INACTIVE_LANE),
        ("memory/column_sums_tile", Code.OUT_OF_BOUNDS),
    ],
)
def test_what_a_later_check_finds_in_a_brief_search_is_published_before_races_has_a_verdict(name, code):
    published = []

    def stop_at_a_finding(report):
        published.append(report.kernels[0])
        if published[-1].diagnostics:
            raise Cancelled

    [unit] = find_units(ROOT / f"tests/corpus/{name}.rs")
    analyzer(EVERY_CHECK).forget(unit)
    with pytest.raises(Cancelled):
        analyzer(EVERY_CHECK).check(unit, stop_at_a_finding)
    kernel = published[-1]
    assert ([each.code for each in kernel.diagnostics], kernel.checks[0].final) == ([code], False)


@pytest.mark.parametrize("comment", ["", "// cuq: allow(data-race) why\n"])
def test_a_weak_ordering_is_shown_before_the_search_for_others_unless_it_may_be_allowed(
    tmp_path, monkeypatch, comment
):
    published, seen = [], []

    def stop(*_):
        seen.extend(each.code for each in published[-1].kernels[0].diagnostics)
        raise Cancelled

    monkeypatch.setattr(Minimiser, "_search", stop)
    text = (ROOT / "tests/corpus/atomics/message_passing_relaxed_load.rs").read_text()
    (tmp_path / "k.rs").write_text(text.replace("#[unsafe(no_mangle)]", comment + "#[unsafe(no_mangle)]"))
    with pytest.raises(Cancelled):
        analyzer(EVERY_CHECK).check(find_units(tmp_path / "k.rs")[0], published.append)
    assert seen == ([] if comment else [Code.WEAK_ORDERING])


def test_a_kernel_that_cannot_be_lowered_is_unknown_in_every_check(beside_races, monkeypatch):
    monkeypatch.setattr("cuq_lsp.analysis.kernel_check.prepare", lambda *_: 1 / 0)
    [kernel] = analyzer(EVERY_CHECK).check(beside_races(fill(), proves)).kernels
    assert verdicts(kernel) == ["unknown"] * 3
    assert [each.code for each in kernel.diagnostics] == [Code.NOT_CHECKED]


@pytest.mark.parametrize(
    ("reports", "verdict", "codes"),
    [
        (True, Verdict.BOUNDED, []),
        (False, Verdict.BOUNDED, [Code.UNUSED_ALLOW]),
        (False, Verdict.UNKNOWN, []),
    ],
)
def test_an_allow_is_unused_only_if_its_check_came_to_an_end(beside_races, reports, verdict, codes):
    def run(context):
        if reports:
            span = context.subject.source.name_span
            context.builder.add(Diagnostic(Code.ASSUMED_LAUNCH, Severity.WARNING, "", span))
        return verdict, ""

    [kernel] = (
        analyzer(EVERY_CHECK).check(beside_races("// cuq: allow(assumed-launch) why\n" + fill(), run)).kernels
    )
    assert [each.code for each in kernel.diagnostics] == codes


def updates(version):
    return [place for place in version.places().values() if place[0] == "Update"]


@pytest.mark.parametrize(
    ("quick_findings", "offered"),
    [
        (lambda version: ["before and after"], True),
        (updates, False),
        (lambda version: 1 / 0, True),
        (lambda version: [1 / (not updates(version))], False),
    ],
    ids=["an old finding", "a new finding", "always fails", "fails on the fix"],
)
def test_a_fix_of_a_race_must_not_make_another_check_worse(beside_races, quick_findings, offered):
    text = fill().replace("*out.add((i) as usize) = i", "*out += i")
    [kernel] = (
        analyzer(EVERY_CHECK)
        .check(beside_races(text, lambda _: (Verdict.BOUNDED, ""), quick_findings))
        .kernels
    )
    assert [fix.title for fix in kernel.diagnostics[0].fixes] == ["Use atomic add"] * offered


def test_a_fix_of_another_check_must_compile_cure_its_finding_and_bring_no_race(beside_races):
    text = fill("i + 1")
    lines = (HEADER + text).split("\n")
    [(line, column)] = [(n, each.index("i + 1") + 1) for n, each in enumerate(lines, 1) if "i + 1" in each]

    def run(context):
        span = Span(context.subject.source.name_span.file, line, column, line, column + len("i + 1"))
        fixes = (Fix(new, (Edit(span, new),)) for new in ["i +", "(i + 1)", "i / 2", "i"])
        was = context.subject.lowered.kernel
        fix = FixValidator(context).first_valid(fixes, lambda after: after.subject.lowered.kernel != was)
        return Verdict.VIOLATION, fix.title

    assert analyzer(EVERY_CHECK).check(beside_races(text, run)).kernels[0].detail == "i"


def test_the_flag_chooses_the_checks_then_the_project_then_the_editor():
    project = {"checks": ["init"]}
    assert Settings(checks=("races",), checks_from_flag=True).for_project(project).checks == ("races",)
    assert Settings(checks=("races",)).for_project(project).checks == ("init",)
    assert Settings().for_project({"checks": ["init", "rases"]}).checks == tuple(CheckName)
