"""The simplifier on what rustc and the lowering really produce."""

from dataclasses import replace
from pathlib import Path

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel import stmt, walk
from cuq_lsp.kernel.pretty import pretty, pretty_expr
from cuq_lsp.kernel.program import Launch, Thread
from cuq_lsp.lower import Lowerer
from cuq_lsp.rust import Unit, compile_unit
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.run import run
from tests.support.checking import CORPUS, kernel_text
from tests.support.random_programs import Trace

CORRECT = [path for path in sorted(CORPUS.glob("[bi]*/*.rs")) if "//~" not in path.read_text()]


def subject_of(path):
    compiled = compile_unit(Unit(Path(path).resolve()), Budget())
    [source] = compiled.kernels
    return prepare(compiled, source, Lowerer(compiled), Budget())


@pytest.mark.parametrize(
    ("kind", "iterator", "test", "update"),
    [
        ("u8", "(t as u8..n).step_by(100)", "r1 < n", "r1 + 100"),
        (
            "usize",
            "(i..n).step_by((_grid_dim_x() * _block_dim_x()) as usize)",
            "r1 < n",
            "r1 + grid_dim.x * 4",
        ),
        ("i8", "(t as i8..n).step_by(50)", "r1 < n", "r1 + 50"),
        ("u8", "t as u8..=n", "r1 <= n", "r1 + 1"),
        ("u8", "(1..=n).rev()", "0 < r1", "r1 + -1"),
        ("u8", "core::slice::from_raw_parts(out, n as usize).iter().copied()", "r1 < n * 4", "r1 + 4"),
    ],
)
def test_iterators_become_counted_loops_that_act_the_same(tmp_path, kind, iterator, test, update):
    body = f"for k in {iterator} {{ *out.add(k as usize) = 1; }}"
    (tmp_path / "k.rs").write_text(kernel_text(f"out: *mut u32, n: {kind}", body, "// cuq: block = 4"))
    subject = subject_of(tmp_path / "k.rs")
    before, after = subject.general.kernel, subject.lowered.kernel
    [[branch]] = (each.body for each in walk.statements(after.body) if isinstance(each, stmt.Loop))
    assert [pretty_expr(each, ["n"]) for each in (branch.condition, branch.then[-1].value)] == [test, update]
    [param] = after.params
    for n in (param.lowest, 1, 3, 4, 103, 104, param.highest):
        launch = Launch((2, 1, 1), (4, 1, 1), (n,))
        assert Trace(before, launch, Thread(1, 3), 0).actions == Trace(after, launch, Thread(1, 3), 0).actions


@pytest.mark.parametrize(
    ("first", "advance", "stays_below_three"),
    [
        ("0", "s += 1; if s == 3 { s = 0 }", True),
        ("t % 3", "s = if s >= 2 { 0 } else { s + 1 }", True),
        ("0", "for _ in 0..n { s += 1; if s == 3 { s = 0 } }", True),
        ("0", "s ^= 1", True),
        ("t", "s += 1; if s == 3 { s = 0 }", False),
        ("0", "s += 2; if s == 3 { s = 0 }", False),
        ("0", "s += 1; for _ in 0..n { s += 1; if s == 3 { s = 0 } }", False),
        ("0", "s ^= k", False),
    ],
)
def test_the_stage_of_a_ring_is_known_to_stay_in_it(tmp_path, first, advance, stays_below_three):
    body = f"let mut s = {first}; for k in 0..n {{ *out.add(s % 3) = (s / 3) as u32; {advance}; }}"
    (tmp_path / "k.rs").write_text(kernel_text("out: *mut u32, n: usize", body, "// cuq: block = 4"))
    subject = subject_of(tmp_path / "k.rs")
    before, after = subject.general.kernel, subject.lowered.kernel
    [store] = (each for each in walk.statements(after.body) if isinstance(each, stmt.Store))
    assert (pretty_expr(store.value) == "0") is stays_below_three
    for n in range(8):
        launch = Launch((1, 1, 1), (4, 1, 1), (n,))
        assert Trace(before, launch, Thread(0, 3), 0).actions == Trace(after, launch, Thread(0, 3), 0).actions


@pytest.mark.parametrize(
    ("use", "wraps"), [("s & 3", False), ("s >> 7", True), ("s % 3", True), ("s / 4 % 2", False)]
)
def test_a_counter_wraps_only_if_its_high_bits_are_used(tmp_path, use, wraps):
    commit = 'core::arch::asm!("cp.async.commit_group;");'
    step = f"*out.add(t) = u32::from({use}); {commit} s = s.wrapping_add(1);"
    body = f"let mut s = 250u8; for _ in 0..n {{ {step} }}"
    (tmp_path / "k.rs").write_text(kernel_text("out: *mut u32, n: usize", body, "// cuq: block = 4"))
    subject = subject_of(tmp_path / "k.rs")
    before, after = subject.general.kernel, subject.lowered.kernel
    assert ("u8(" in pretty(after)) is wraps
    launch = Launch((1, 1, 1), (4, 1, 1), (12,))
    assert Trace(before, launch, Thread(0, 3), 0).actions == Trace(after, launch, Thread(0, 3), 0).actions


@pytest.mark.slow
@pytest.mark.parametrize("path", CORRECT, ids=lambda path: path.stem)
def test_the_machine_sees_the_same_events_before_and_after(path):
    subject = subject_of(path)
    example = example_launch(subject.lowered.kernel, Budget())

    def events(lowered):
        stmts, kernel = walk.by_site(lowered.kernel.body), lowered.kernel
        return [
            (replace(event, site=0, source=None, read=0), event.site and lowered.origins[event.site])
            for event in run(kernel, example.launch).events
            if not (access := event.site in stmts and walk.access_of(stmts[event.site]))
            or kernel.buffers[access.buffer].space.value != "local"
        ]

    assert events(subject.preconditions.imposed_on(subject.general)) == events(subject.lowered)
