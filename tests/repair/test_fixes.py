"""Each test checks a faulty kernel from end to end, so every fix seen here has been compiled and searched."""

import difflib

import pytest

from cuq_lsp.base.text import apply_edits, excerpt
from cuq_lsp.report.findings import Verdict
from tests.support.checking import HEADER, alarms, check_text, kernel_text

SHARED = 'let s: *mut u32; asm!(".shared .align 4 .b8 s[256];", "cvta.shared.u64 {}, s;", out(reg64) s);\n'
PAIR = "// cuq: block = 1, grid = 2"


class Checked:
    def __init__(self, folder, text):
        self.text, self.report = text, check_text(folder, text)
        self.alarms = alarms(self.report)

    @property
    def blamed(self):
        return [(each.code, excerpt(self.text, each.span)) for each in self.alarms]

    @property
    def hazards(self):
        found = (each for each in self.report.diagnostics if each.code == "compiler-hazard")
        return [excerpt(self.text, each.span) for each in found]

    @property
    def titles(self):
        return [fix.title for each in self.alarms for fix in each.fixes if fix.preferred]

    @property
    def added(self):
        """The lines that the last alarm's fix writes."""
        after = apply_edits(self.text, self.alarms[-1].fixes[0].edits)
        lines = difflib.ndiff(self.text.split("\n"), after.split("\n"))
        return [line[2:].strip() for line in lines if line.startswith("+ ")]


def hand_over(post, wait, imports="", items=""):
    """Block 0 writes `data` and posts; block 1 waits and reads it."""
    body = f"if b == 0 {{\n*data = 1;\n{post}\n}} else {{\n{wait}\n*out = *data;\n}}"
    text = kernel_text("data: *mut u32, flag: &AtomicU32, out: *mut u32", body, f"{items}\n{PAIR}")
    return text.replace(HEADER.splitlines()[-1], imports) if imports else text


POST = "flag.store(1, Ordering::Release);"
WAIT = "while flag.load(Ordering::Acquire) == 0 {}"


def test_two_weak_sides_are_two_causes_with_one_edit_of_the_imports(tmp_path):
    imports = "use core::sync::atomic::{AtomicU32, Ordering::Relaxed};"
    checked = Checked(
        tmp_path, hand_over("flag.store(1, Relaxed);", "while flag.load(Relaxed) == 0 {}", imports)
    )
    assert checked.blamed == [("weak-ordering", "Relaxed")] * 2
    assert checked.titles == ["Strengthen to Release", "Strengthen to Acquire"]
    assert checked.added == [
        "use core::sync::atomic::{AtomicU32, Ordering::{Acquire, Release}};",
        "flag.store(1, Release);",
        "while flag.load(Acquire) == 0 {}",
    ]


@pytest.mark.parametrize(
    ("items", "post", "blamed", "added"),
    [
        ("use Ordering as O;", "flag.store(1, O::Relaxed);", "O::Relaxed", ["flag.store(1, O::Release);"]),
        (
            "const LOOSE: Ordering = Ordering::Relaxed;\nconst POST: Ordering = LOOSE;",
            "flag.store(1, POST);",
            "Ordering::Relaxed",
            ["const LOOSE: Ordering = Ordering::Release;"],
        ),
        (
            "const BOTH: Ordering = Ordering::Relaxed;",
            "if flag.load(BOTH) == 0 { flag.store(1, BOTH); }",
            "BOTH",
            ["if flag.load(BOTH) == 0 { flag.store(1, Ordering::Release); }"],
        ),
        (
            "macro_rules! post { ($f:expr) => { $f.store(1, Ordering::Relaxed) }; }",
            "post!(flag);",
            "Ordering::Relaxed",
            ["macro_rules! post { ($f:expr) => { $f.store(1, Ordering::Release) }; }"],
        ),
        ("", "flag.swap(1, Ordering::Relaxed);", "Ordering::Relaxed", [POST]),
        ("", "/* é */ flag.fetch_or(1, Ordering::Release);", "Ordering::Release", None),
        ("", "flag.as_ptr().write_volatile(1);", "write_volatile(1)", ["fence(Ordering::Release);"]),
        (
            "",
            'asm!("st.volatile.u32 [{}], 1;", in(reg64) flag);',
            "volatile",
            ['asm!("st.release.gpu.u32 [{}], 1;", in(reg64) flag);'],
        ),
    ],
)
def test_ways_to_release(tmp_path, items, post, blamed, added):
    checked = Checked(tmp_path, hand_over(post, WAIT, items=items))
    assert checked.blamed == [("weak-ordering", blamed)]
    if added is None:
        assert "LLVM" in checked.alarms[0].message
        assert checked.titles == ["Insert release fence"]
    else:
        assert checked.added == added


@pytest.mark.parametrize(
    ("items", "wait", "added"),
    [
        ("", "while flag.fetch_add(0, Ordering::Acquire) == 0 {}", ["fence(Ordering::Acquire);"]),
        (
            "",
            "loop { if flag.fetch_add(0, Ordering::Relaxed) == 1 { break; } }",
            ["loop { if flag.fetch_add(0, Ordering::Relaxed) == 1 { fence(Ordering::Acquire); break; } }"],
        ),
        (
            "fn peek(f: &AtomicU32) -> u32 {\n    unsafe { f.as_ptr().read_volatile() }\n}",
            "while peek(flag) == 0 {}",
            ["let seen = unsafe { f.as_ptr().read_volatile() };", "fence(Ordering::Acquire);", "seen"],
        ),
        (
            "",
            "while flag.compare_exchange(7, 8, Ordering::Relaxed, Ordering::Relaxed) != Err(1) {}",
            ["while flag.compare_exchange(7, 8, Ordering::Relaxed, Ordering::Acquire) != Err(1) {}"],
        ),
        (
            "",
            'loop {\nlet v: u32;\nasm!("atom.or.b32 {}, [{}], 0;", out(reg32) v, in(reg64) flag);\n'
            "if v == 1 { break; }\n}",
            ['asm!("atom.acquire.or.b32 {}, [{}], 0;", out(reg32) v, in(reg64) flag);'],
        ),
    ],
)
def test_ways_to_acquire(tmp_path, items, wait, added):
    assert Checked(tmp_path, hand_over(POST, wait, items=items)).added == added


def test_the_ordering_of_a_library_loop_is_changed_at_the_call(tmp_path):
    wait = (
        "while flag.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |v| (v == 1).then_some(2)).is_err() {}"
    )
    assert Checked(tmp_path, hand_over(POST, wait)).added == [wait.replace("Relaxed", "Acquire", 1)]


def test_an_update_that_heads_a_match_moves_ahead_of_it(tmp_path):
    body = """*data.add(b) = 1;
        match count.fetch_add(1, Ordering::AcqRel) {
            1 => *data = *data.add(1),
            _ => {}
        }"""
    checked = Checked(tmp_path, kernel_text("data: *mut u32, count: &AtomicU32", body, PAIR))
    assert checked.added == [
        "fence(Ordering::Release);",
        "let seen = count.fetch_add(1, Ordering::AcqRel);",
        "fence(Ordering::Acquire);",
        "match seen {",
    ]


def test_a_scope_given_to_a_macro_is_changed_in_its_argument(tmp_path):
    macro = """macro_rules! post {
        ($scope:literal, $p:expr) => { asm!(concat!("st.release.", $scope, ".u32 [{}], 1;"), in(reg64) $p) };
    }"""
    assert Checked(tmp_path, hand_over('post!("cta", flag);', WAIT, items=macro)).added == [
        'post!("gpu", flag);'
    ]


def test_a_fence_is_imported_beside_its_siblings(tmp_path):
    imports = "use core::sync::atomic::{AtomicU32, Ordering};"
    checked = Checked(tmp_path, hand_over("flag.fetch_add(1, Ordering::Release);", WAIT, imports))
    assert checked.added == [
        "use core::sync::atomic::{AtomicU32, Ordering, fence};",
        "fence(Ordering::Release);",
    ]


def test_scope_and_ordering_of_one_instruction_change_together(tmp_path):
    checked = Checked(tmp_path, hand_over('asm!("st.relaxed.cta.u32 [{}], 1;", in(reg64) flag);', WAIT))
    assert checked.blamed == [("narrow-scope", "cta"), ("weak-ordering", "relaxed")]
    assert checked.added == ['asm!("st.release.gpu.u32 [{}], 1;", in(reg64) flag);']


def test_an_ordering_that_helps_only_by_luck_is_not_blamed(tmp_path):
    checked = Checked(
        tmp_path, hand_over("flag.store(1, Ordering::Relaxed);", "flag.load(Ordering::Relaxed);")
    )
    assert checked.blamed == [("data-race", "*data = 1")]


@pytest.mark.parametrize(
    ("body", "title", "added"),
    [
        (
            "*s.add(t) = 1;\n// Read.\n*out.add(t) = *s.add(63 - t);",
            "Insert block barrier",
            ["_syncthreads();"],
        ),
        (
            "*s.add(t) = *s.add(t ^ 32) + 1;",
            "Insert block barrier",
            ["let loaded = *s.add(t ^ 32) + 1;", "_syncthreads();", "*s.add(t) = loaded;"],
        ),
        (
            "for d in [1, 2] {\nif t >= d {\n*s.add(t) ^= *s.add(t - d);\n}\n_syncthreads();\n}",
            "Insert block barrier",
            ["let mut loaded = Default::default();", "loaded = *s.add(t - d);", "*s.add(t) ^= loaded;"],
        ),
        (
            "if t < 32 {\n*s.add(t) = 1;\n*out.add(t) = *s.add(t ^ 1);\n}",
            "Insert warp barrier",
            ['asm!("bar.warp.sync 0xffffffff;");'],
        ),
        (
            "if t < 9 {\n*s.add(t) = 1;\n_syncthreads();\n} else {\n_syncthreads();\n*out.add(t) = *s;\n}",
            "Move barrier out of the branch",
            ["if core::hint::black_box(!(t < 9)) {"],
        ),
        (
            "*out.add(*sum.cast::<usize>() % 2) += 3;",
            "Use atomic add",
            ["AtomicU32::from_ptr(out.add(*sum.cast::<usize>() % 2)).fetch_add(3, Ordering::Relaxed);"],
        ),
        (
            "*sum = *sum + t as f32;",
            "Use atomic add",
            ['asm!("red.add.f32 [{}], {};", in(reg64) sum as *mut f32, in(reg32) t as f32);'],
        ),
    ],
)
def test_barriers_and_atomic_additions(tmp_path, body, title, added):
    text = kernel_text("out: *mut u32, sum: *mut f32", SHARED + body, "// cuq: block = 64, grid = 1")
    checked = Checked(tmp_path, text)
    assert checked.titles == [title]
    assert set(added) <= set(checked.added)


def test_a_branch_is_not_split_if_its_variable_would_hide_another(tmp_path):
    body = """let v = *out.add(t);
        if t < 2 { let v = v * 2; _syncthreads(); *out.add(t) = v; }
        _syncthreads();
        *out.add(t) += v;"""
    checked = Checked(tmp_path, kernel_text("out: *mut u32", body, "// cuq: block = 4, grid = 1"))
    assert (checked.blamed, checked.titles) == ([("barrier-divergence", "_syncthreads()")], [])


def test_a_helper_that_does_more_than_wait_is_not_moved_out_of_its_branch(tmp_path):
    helper = "unsafe fn mark(p: *mut u32) { unsafe { *p = 1; _syncthreads(); } }\n// cuq: block = 4, grid = 1"
    checked = Checked(
        tmp_path, kernel_text("out: *mut u32", "if t < 2 { mark(out.add(t)); }\n_syncthreads();", helper)
    )
    assert (checked.blamed, checked.titles) == ([("barrier-divergence", "mark(out.add(t))")], [])


@pytest.mark.parametrize(
    ("items", "call", "blamed", "title"),
    [
        ("", "flag.load(Ordering::Release);", "Ordering::Release", "Change to Acquire"),
        (
            "const O: Ordering = Ordering::AcqRel;",
            "flag.store(1, O);",
            "Ordering::AcqRel",
            "Change to Release",
        ),
        ("fn f(o: Ordering) { fence(o) }", "f(Ordering::Relaxed);", "Ordering::Relaxed", "Change to AcqRel"),
        (
            "",
            "let _ = flag.compare_exchange(0, 1, Ordering::SeqCst, Ordering::Release);",
            "Ordering::Release",
            "Change to Acquire",
        ),
    ],
)
def test_invalid_orderings(tmp_path, items, call, blamed, title):
    checked = Checked(tmp_path, kernel_text("flag: &AtomicU32", call, items))
    assert (checked.blamed, checked.titles) == ([("invalid-ordering", blamed)], [title])


def test_data_passed_through_a_reference(tmp_path):
    body = "if t == 0 { *cell = 1; }\n_syncthreads();\n*out.add(t) = *cell;"
    checked = Checked(
        tmp_path, kernel_text("cell: &mut u32, out: *mut u32", body, "// cuq: block = 4, grid = 1")
    )
    assert (checked.blamed, checked.titles) == (
        [("compiler-hazard", "cell: &mut u32")],
        ["Use a raw pointer"],
    )
    assert checked.report.verdict is Verdict.BOUNDED


def test_a_reference_whose_elements_stay_with_their_threads_is_no_hazard(tmp_path):
    body = "cells[t] = 1;\n_syncthreads();\ncells[t] += 1;"
    assert not Checked(
        tmp_path, kernel_text("cells: &mut [u32; 4]", body, "// cuq: block = 4, grid = 1")
    ).alarms


@pytest.mark.parametrize(("test", "is_hazard"), [("t < n", True), ("b < n", False)])
def test_a_barrier_that_the_optimiser_copies_is_a_hazard_only_where_threads_part(tmp_path, test, is_hazard):
    body = f"""{SHARED}let mut inside = false;
        if {test} {{ *s.add(t) = 1; inside = true; }}
        _syncthreads();
        if inside {{ *out.add(i) = *s; }}"""
    checked = Checked(tmp_path, kernel_text("out: *mut u32, n: usize", body, "// cuq: block = 64"))
    assert checked.hazards == ["_syncthreads()"] * is_hazard


def test_a_copied_barrier_is_found_behind_an_iterator(tmp_path):
    body = f"""{SHARED}let count = (0..n).filter(|k| *out.add(64 + k) > 0).count();
        let mut inside = false;
        if t < count {{ *s.add(t) = 1; inside = true; }}
        _syncthreads();
        if inside {{ *out.add(t) = *s; }}"""
    checked = Checked(tmp_path, kernel_text("out: *mut u32, n: usize", body, "// cuq: block = 64, grid = 1"))
    assert checked.hazards == ["_syncthreads()"]


def test_a_barrier_ties_a_block_to_the_thread_that_publishes_for_it(tmp_path):
    body = """if b == 0 {
            *data.add(t) = 1;
            if t == 0 { flag.store(1, Ordering::Release); }
        } else {
            if t == 0 { while flag.load(Ordering::Acquire) == 0 {} }
            _syncthreads();
            *out.add(t) = *data.add(t);
        }"""
    text = kernel_text(
        "data: *mut u32, out: *mut u32, flag: &AtomicU32", body, "// cuq: block = 64, grid = 2"
    )
    checked = Checked(tmp_path, text)
    assert (checked.titles, checked.added) == (["Insert block barrier"], ["_syncthreads();"])


@pytest.mark.parametrize(("other", "barrier"), [("t ^ 1", "warp"), ("t % 32 * 2 + t / 32", "block")])
def test_a_warp_barrier_is_preferred_where_it_is_enough(tmp_path, other, barrier):
    body = f"{SHARED}_syncthreads();\n*s.add(t) = 1;\n*out.add(t) = *s.add({other});"
    checked = Checked(tmp_path, kernel_text("out: *mut u32", body, "// cuq: block = 64, grid = 1"))
    assert checked.titles == [f"Insert {barrier} barrier"]
