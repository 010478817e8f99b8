"""What Cuq says of faulty asynchronous kernels, where it says it, and how it fixes them."""

from pathlib import Path

import pytest

from cuq_lsp.assume.implicit import NO_ASYNCHRONOUS_RACE
from cuq_lsp.base.text import apply_edits, excerpt
from cuq_lsp.report.findings import CheckName, Code, Severity, Verdict
from tests.support.checking import CLEAN, RACES, alarms, check_text, kernel_text, labelled

HERE = Path(__file__).parent
PROGRESS, BOUNDS, INIT = (CheckName.PROGRESS,), (CheckName.BOUNDS,), (CheckName.INIT,)
RING, PUSH = ((HERE / "edited" / f"{name}.rs").read_text() for name in ("bulk_ring", "cluster_push"))

# For each faulty twin: part of its message, and the text that its fix writes.
TWINS = {
    "copy_last_group": ("the wait leaves 1 group in flight", "0"),
    "named_teams": ("has waited for round 0 of barrier 1", "_syncthreads();"),
    "mbarrier_rotation": ("for the same parity as before", None),
    "bulk_stream": ("no wait for the bulk copy", 'asm!("cp.async.bulk.wait_group.read 0;");'),
    "cluster_gather": ("which may have exited", "cluster_sync();"),
    "dependent_scale": ("say `// cuq: ready src`", "await_previous();"),
}


def twin(name):
    return labelled(HERE / "kernels" / f"{name}.rs")


def edited(text, old, new=""):
    assert text.count(old) == 1
    return text.replace(old, new)


def first_alarm(folder, text, checks=RACES):
    found = alarms(check_text(folder, text, checks))
    assert found
    assert all(each.confirmed for each in found)
    return found[0]


def written(finding):
    return [edit.text.strip() for fix in finding.fixes if fix.preferred for edit in fix.edits]


@pytest.mark.parametrize("name", TWINS)
def test_a_faulty_twin_is_found_at_its_line_with_its_fix(tmp_path, name):
    (text, labels), (words, fix) = twin(name), TWINS[name]
    finding = first_alarm(tmp_path, text)
    assert finding.code in labels[finding.span.line]
    assert words in finding.message
    assert written(finding) == ([fix] if fix else [])
    assert (finding.severity is Severity.WARNING) == (name == "dependent_scale")


@pytest.mark.parametrize("text", [RING, PUSH], ids=["ring", "push"])
def test_a_correct_kernel_has_no_alarm(tmp_path, text):
    kernel = check_text(tmp_path, text, RACES + PROGRESS)
    assert alarms(kernel) == []
    assert {check.verdict for check in kernel.checks} <= CLEAN


def test_a_copy_in_flight_has_a_lane_that_names_its_stage(tmp_path):
    text = edited(twin("copy_last_group")[0], "rows >= 1", "rows == 2")
    finding = first_alarm(tmp_path, text)
    trace = finding.trace
    copy, read = (trace.steps[end] for end in trace.missing_link)
    assert trace.threads[copy.thread].name == "copy by thread 63"
    assert (copy.qualifiers, read.qualifiers) == ("stage 1, group 1", "stage 1")
    assert copy.source_line.startswith("copy_word(")
    assert "wait_group::<1>()" in [excerpt(text, each.span) for each in finding.related]


@pytest.mark.parametrize(
    ("old", "new", "code", "blamed"),
    [
        ("arrive.release.cluster", "arrive.relaxed.cluster", Code.WEAK_ORDERING, "relaxed"),
        ("parity.acquire.cluster", "parity.acquire.cta", Code.NARROW_SCOPE, "cta"),
        ("arrive.release.cluster", "arrive", Code.NARROW_SCOPE, "mbarrier.arrive.shared::cluster.b64"),
    ],
    ids=["relaxed arrival", "narrow wait", "default scope"],
)
def test_a_qualifier_of_a_gate_is_blamed_and_put_right(tmp_path, old, new, code, blamed):
    text = edited(PUSH, old, new)
    finding = first_alarm(tmp_path, text)
    assert (finding.code, excerpt(text, finding.span)) == (code, blamed)
    assert apply_edits(text, finding.fixes[0].edits) == PUSH


def test_each_call_of_a_helper_says_what_it_orders(tmp_path):
    said = {excerpt(PUSH, each.span): each.explanation for each in check_text(tmp_path, PUSH).operations}
    assert said["remote_arrive(got, peer)"].startswith("Releases earlier accesses to those in the cluster")
    assert said["wait_cluster(got, 0)"].startswith("Waits for a phase, and acquires")


def test_an_arrival_that_gives_a_stage_back_too_soon_is_moved(tmp_path):
    text, _ = labelled(HERE / "edited" / "named_handoff.rs")
    finding = first_alarm(tmp_path, text)
    assert "arrives at barrier 3 before its read" in finding.message
    cured = apply_edits(text, finding.fixes[0].edits)
    assert cured.count("bar_arrive(EMPTY") == 1
    assert cured.index("bar_arrive(EMPTY") > cured.index("let sum =")


def test_a_peer_that_may_not_have_started_needs_a_cluster_barrier(tmp_path):
    text = edited(PUSH, 'asm!("barrier.cluster.arrive.relaxed;", "barrier.cluster.wait;")', "_syncthreads()")
    finding = first_alarm(tmp_path, text)
    assert "may not have started" in finding.message
    assert written(finding) == ['asm!("barrier.cluster.arrive;", "barrier.cluster.wait;");']


def test_a_proxy_fence_that_is_missing_after_a_read_is_a_warning(tmp_path):
    finding = first_alarm(tmp_path, edited(RING, "proxy_fence();"))
    assert (finding.code, finding.severity) == (Code.MISSING_PROXY_FENCE, Severity.WARNING)
    assert written(finding) == ['asm!("fence.proxy.async.shared::cta;");']


def test_a_named_barrier_with_two_counts_is_a_divergence(tmp_path):
    text = edited(twin("named_teams_fixed")[0], "bar_arrive(BOTH, 2 * TEAM as u32)", "bar_arrive(BOTH, 96)")
    finding = first_alarm(tmp_path, text)
    assert finding.code is Code.BARRIER_DIVERGENCE
    assert "it counts 96 threads, and thread" in finding.message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("_syncthreads();", "", "nothing orders its initialisation before that"),
        ("init(empty.add(s), 4)", "init(empty.add(s), 3)", "phase 0 is over after 3 arrivals"),
        ("(i / S) as u32 & 1);", "i as u32 & 1);", "a wait for parity 1 passes at once"),
    ],
    ids=["init", "count", "parity"],
)
def test_a_mistake_with_an_mbarrier_is_named(tmp_path, old, new, words):
    finding = first_alarm(tmp_path, edited(RING, old, new))
    assert finding.code is Code.DATA_RACE
    assert words in finding.message


@pytest.mark.parametrize(
    ("old", "new", "call", "words"),
    [
        (" & 1) ^ 1);", " & 1));", "wait(empty", "phase 0 of `empty[0]`, which has had 0 of 4 arrivals"),
        ("init(empty.add(s), 4)", "init(empty.add(s), 128)", "wait(empty", "4 of 128 arrivals"),
        ("full.add(s), 1024);", "full.add(s), 2048);", "wait(full", "still expects 1024 bytes"),
    ],
    ids=["parity", "count", "bytes"],
)
def test_a_deadlock_stands_at_the_wait_nearest_its_cause(tmp_path, old, new, call, words):
    text = edited(RING, old, new)
    finding = first_alarm(tmp_path, text, PROGRESS)
    assert (finding.code, finding.severity) == (Code.DEADLOCK, Severity.ERROR)
    assert excerpt(text, finding.span).startswith(call)
    assert words in finding.message
    assert any(step.kind == "wait" and step.in_violation for step in finding.trace.steps)


def test_a_deadlock_is_found_after_more_pieces_of_copies_than_a_loop_may_have_rounds(tmp_path):
    text = edited(RING, "init(empty.add(s), 4)", "init(empty.add(s), 128)").replace(", 1024", ", 16384")
    text = edited(edited(text, "ring[4096]", "ring[65536]"), "TILE: usize = 256", "TILE: usize = 4096")
    assert first_alarm(tmp_path, text, PROGRESS).code is Code.DEADLOCK


def test_a_deadlock_that_needs_a_loop_without_a_trip_is_a_warning(tmp_path):
    body = """let done: u64; asm!(".shared .align 8 .b64 done;", "mov.u64 {}, done;", out(reg64) done);
        if t == 0 { asm!("mbarrier.init.shared.b64 [{}], 1;", in(reg64) done); }
        _syncthreads();
        for trip in 0..k / 64 {
            if t == 0 && trip + 1 == k / 64 { asm!("mbarrier.arrive.shared.b64 _, [{}];", in(reg64) done); }
        }
        asm!("{{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [{}], 0; @!p bra again; }}",
            in(reg64) done);"""
    text = kernel_text("k: u32", body, "// cuq: block = 32, target = sm_90")
    finding = first_alarm(tmp_path, text, PROGRESS)
    assert (finding.severity, [fix.title for fix in finding.fixes]) == (Severity.WARNING, ["Require k >= 64"])
    assert "This needs `k < 64`" in finding.message


def test_a_deadlock_that_needs_lanes_to_drift_apart_is_a_warning(tmp_path):
    finding = first_alarm(tmp_path, edited(RING, 'asm!("bar.warp.sync 0xffffffff;");'), PROGRESS)
    assert finding.severity is Severity.WARNING


@pytest.mark.parametrize(
    ("old", "new", "checks", "words"),
    [
        ("arrive(empty.add(s));", "arrive(empty.add(s + 1));", BOUNDS, "uses `empty[4]`"),
        ("1024, full.add(s));", "1040, full.add(s));", BOUNDS, "writes `ring[1024]`"),
        ("(i / S) as u32 & 1);", "*ring.add(1023));", INIT, "an operand of this mbarrier wait"),
    ],
    ids=["mbarrier", "copy", "parity"],
)
def test_the_other_checks_count_copies_and_mbarriers(tmp_path, old, new, checks, words):
    assert words in first_alarm(tmp_path, edited(RING, old, new), checks).message


def test_a_proof_of_another_check_says_that_it_rests_on_races(tmp_path):
    kernel = check_text(tmp_path, twin("copy_last_group")[0], INIT)
    assert kernel.checks[0].verdict is Verdict.PROVED
    assert NO_ASYNCHRONOUS_RACE in kernel.assumptions


def test_a_first_copy_that_only_an_empty_loop_abandons_is_a_warning(tmp_path):
    text = edited(twin("bulk_stream_fixed")[0], "&& tile < tiles", "&& (tile == 0 || tile < tiles)")
    finding = first_alarm(
        tmp_path, edited(text, "tiles: usize) {", "words: usize) { let tiles = words / 64;")
    )
    assert finding.severity is Severity.WARNING
    assert "Require words >= 64" in [fix.title for fix in finding.fixes]
