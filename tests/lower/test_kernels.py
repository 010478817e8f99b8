"""What several threads do: barriers, pointers from arguments, and what is refused."""

import pytest

from cuq_lsp.kernel.program import Buffer, Space
from cuq_lsp.kernel.stmt import Havoc, If, Load, Loop, Meet, Return, Store
from cuq_lsp.kernel.walk import enclosing
from cuq_lsp.lower import CannotLower
from tests.support.lowering import kernel_source, launch, lower_text, of_kind, refusals

THREAD = "let t = _thread_idx_x() as u32;"


def words(result, count, buffer=0):
    return [result.read(buffer, 4 * index) for index in range(count)]


def test_an_index_below_zero_reaches_the_element_before(tmp_path):
    body = "let t = _thread_idx_x() as usize; *out.add(2).add(t - 1) = 9;"
    assert words(launch(lower_text(tmp_path, kernel_source("out: *mut u32", body))), 3) == [0, 9, 0]


def test_a_barrier_between_two_tests_of_one_flag_stays_one_barrier(tmp_path):
    body = f"""{THREAD}
    let slot = if t < 4 {{ Some(*out.add(t as usize)) }} else {{ None }};
    _syncthreads();
    if let Some(value) = slot {{ *out.add(3 - t as usize) = value; }}"""
    lowered = lower_text(tmp_path, kernel_source("out: *mut u32", body))
    [barrier] = of_kind(lowered, Meet)
    assert enclosing(lowered.kernel.body, barrier.site) == (barrier,)
    result = launch(lowered, threads=6, words=[1, 2, 3, 4])
    assert (result.witness, words(result, 4)) == (None, [4, 3, 2, 1])


def test_an_early_return_leaves_later_barriers_outside_any_branch(tmp_path):
    body = f"{THREAD} if t >= n {{ *out = 1; return; }} _syncthreads(); *out.add(1) = 2;"
    lowered = lower_text(tmp_path, kernel_source("out: *mut u32, n: u32", body))
    [barrier], [branch] = of_kind(lowered, Meet), of_kind(lowered, If)
    assert barrier in lowered.kernel.body
    assert branch.then[-1] == Return()


def test_a_for_loop_has_one_test_and_no_flag(tmp_path):
    lowered = lower_text(
        tmp_path, kernel_source("out: *mut u32, n: i32", "for i in 0..n { *out.add(i as usize) = 0; }")
    )
    [loop] = of_kind(lowered, Loop)
    assert [type(stmt).__name__ for stmt in loop.body] == ["If", "Store", "Assign"]


def test_a_pointer_to_one_of_two_buffers_reaches_the_right_one(tmp_path):
    body = f"""{THREAD} let target = if t == 0 {{ left }} else {{ right }};
    *target.add(1) = t + 5;
    asm!("red.relaxed.gpu.add.u32 [{{}}], 2;", in(reg64) target);"""
    result = launch(lower_text(tmp_path, kernel_source("left: *mut u32, right: *mut u32", body)), threads=2)
    assert (words(result, 2), words(result, 2, buffer=1)) == ([2, 5], [2, 6])


def test_both_sides_of_a_null_test_are_kept(tmp_path):
    body = (
        "if extra.is_null() { *out = 1 } else { *extra = 2 } if let Some(v) = given { *out.add(1) = *v + 3 }"
    )
    lowered = lower_text(tmp_path, kernel_source("out: *mut u32, extra: *mut u32, given: Option<&u32>", body))
    [address] = [name for name in lowered.param_names if name.startswith("extra")]
    assert words(launch(lowered), 2) == [1, 0]
    result = launch(lowered, given=1, **{address: 1})
    assert (words(result, 2), words(result, 1, buffer=1)) == ([0, 3], [2])


def test_a_pointer_kept_in_an_argument_is_a_buffer_of_its_own(tmp_path):
    job = "#[repr(C)] pub struct Job { n: u32, out: *mut u32, done: AtomicU32 }"
    body = "*job.out.add(job.n as usize) = 7; job.done.store(1, Ordering::Relaxed);"
    lowered = lower_text(tmp_path, kernel_source("job: &Job", body, job))
    assert [each.name for each in lowered.buffer_origins] == ["job", "job.out"]
    assert words(launch(lowered, words=[2]), 3, buffer=1) == [0, 0, 7]


def test_a_field_whose_type_the_source_does_not_show_is_still_an_argument(tmp_path):
    items = """pub trait Space { type Data; } impl<T> Space for T { type Data = (u32, *mut u32); }
    pub struct View<S: Space> { data: S::Data }"""
    lowered = lower_text(tmp_path, kernel_source("view: View<u8>", "*view.data.1 = view.data.0;", items))
    assert words(launch(lowered, **{"view.data.0": 6}), 1) == [6]


def test_an_integer_argument_that_is_cast_to_a_pointer_is_a_buffer(tmp_path):
    body = "*(base as *mut u32) = 1; *((base + 4 * _thread_idx_x() as u64) as *mut u32).add(1) = 2;"
    lowered = lower_text(tmp_path, kernel_source("base: u64", body))
    assert words(launch(lowered, threads=2), 3) == [1, 2, 2]


def test_shared_memory_may_be_declared_in_global_asm(tmp_path):
    items = """const BYTES: usize = 64;
    core::arch::global_asm!(".extern .shared .b8 rest[];", ".shared .b8 tile[{}];",
        ".shared .b8 unused[4];", const BYTES);"""
    body = """let (a, b): (*mut u32, *mut u32);
    asm!("cvta.shared.u64 {}, tile;", out(reg64) a);
    asm!("cvta.shared.u64 {}, rest;", out(reg64) b);
    *a = *b;"""
    lowered = lower_text(tmp_path, kernel_source("", body, items))
    assert lowered.kernel.buffers == (Buffer(Space.SHARED, 64), Buffer(Space.SHARED))
    assert refusals(lowered) == []


def test_an_unused_read_is_kept(tmp_path):
    assert (
        len(of_kind(lower_text(tmp_path, kernel_source("xs: *const u32", "let _unused = *xs;")), Load)) == 1
    )


def test_an_unknown_pure_call_gives_any_value(tmp_path):
    declared = 'unsafe extern "C" { fn __nv_expf(x: f32) -> f32; }'
    lowered = lower_text(tmp_path, kernel_source("out: *mut f32", "*out = __nv_expf(*out);", declared))
    assert [type(stmt) for stmt in lowered.kernel.body] == [Load, Havoc, Store]


@pytest.mark.parametrize(
    ("parameters", "body", "items", "reason"),
    [
        ("", "elsewhere();", 'unsafe extern "C" { fn elsewhere(); }', "the call of `elsewhere`"),
        (
            "slot: *mut *mut u32, p: *mut u32",
            "*slot = p; _syncthreads(); **slot = 1;",
            "",
            "read from memory",
        ),
        ("row: usize", "*((row * row) as *mut u32) = 1;", "", "made from a number"),
        ("action: fn()", "action();", "", "a call through"),
        (
            "out: *mut u32",
            "walk(out);",
            "unsafe fn walk(p: *mut u32) { unsafe { if *p > 0 { walk(p.add(1)); *p = 0 } } }",
            "the recursion in `walk`",
        ),
        (
            "",
            "OTHER = 1;",
            'unsafe extern "C" { #[link_name = "CELL"] static mut OTHER: u32; }',
            "the static `OTHER`, whose symbol is not known",
        ),
    ],
)
def test_what_is_not_modelled_is_named(tmp_path, parameters, body, items, reason):
    [found] = refusals(lower_text(tmp_path, kernel_source(parameters, body, items)))
    assert reason in found


def test_calls_nested_past_the_limit_are_refused(tmp_path):
    chain = "".join(f"#[inline(never)] fn f{i}(p: &mut u32) {{ f{i + 1}(p) }}\n" for i in range(45))
    text = kernel_source("p: &mut u32", "f0(p);", chain + "fn f45(p: &mut u32) { *p = 1 }")
    assert refusals(lower_text(tmp_path, text)) == ["calls nested more than 40 deep"]


def test_branches_nested_past_the_limit_are_refused(tmp_path):
    body = "".join(f"if *p > {i} {{ " for i in range(130)) + "*p = 0; }" * 130
    with pytest.raises(CannotLower, match="nested more than"):
        lower_text(tmp_path, kernel_source("p: *mut u32", body))


def test_calls_that_multiply_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("cuq_lsp.lower.interpreter.walker.MAX_STEPS", 1000)
    chain = "".join(
        f"#[inline(never)] fn f{i}(p: &mut u32) {{ f{i + 1}(p); f{i + 1}(p) }}\n" for i in range(30)
    )
    with pytest.raises(CannotLower, match="more than 1,000 blocks"):
        lower_text(tmp_path, kernel_source("p: &mut u32", "f0(p);", chain + "fn f30(p: &mut u32) { *p = 1 }"))


def test_many_branches_in_a_row_do_not_count_as_nesting(tmp_path):
    body = "".join(
        f"if *p == {i} {{ *p = {i + 1}; }} if *p == 999 {{ *p = 0; return; }}\n" for i in range(200)
    )
    assert words(launch(lower_text(tmp_path, kernel_source("p: *mut u32", body))), 1) == [200]


def test_the_spin_hint_of_an_arm_host_does_nothing(tmp_path):
    items = 'unsafe extern "C" { #[link_name = "llvm.aarch64.isb"] fn isb(option: i32); }'
    source = kernel_source("out: *mut u32", "isb(15); *out = 7;", items)
    lowered = lower_text(tmp_path, source.replace("feature(", "feature(link_llvm_intrinsics, "))
    assert words(launch(lowered), 1) == [7]


def test_two_parameters_of_one_name_are_two_arguments(tmp_path):
    source = kernel_source("out: *mut u32, (a, _): (u32, u32), _2: (u32, u32)", "*out = a - _2.0;")
    assert words(launch(lower_text(tmp_path, source), **{"_2.0": 7, "_2 #2.0": 2}), 1) == [5]


def test_a_value_of_an_empty_type_panics(tmp_path):
    body = (
        "if n > 0 { core::mem::MaybeUninit::<core::convert::Infallible>::uninit().assume_init(); } *out = 7;"
    )
    lowered = lower_text(tmp_path, kernel_source("out: *mut u32, n: u32", body))
    assert [words(launch(lowered, n=n), 1) for n in (0, 1)] == [[7], [0]]


@pytest.mark.parametrize(("name", "value"), [("bb2", "t + 1"), ("bb1", "*out.add(8) + t + 1")])
def test_a_variable_may_be_named_like_a_block_of_mir(tmp_path, name, value):
    body = f"{THREAD} let {name} = {value}; if t < 2 {{ *out.add(t as usize) = {name}; }}"
    result = launch(lower_text(tmp_path, kernel_source("out: *mut u32", body)), threads=3)
    assert words(result, 3) == [1, 2, 0]
