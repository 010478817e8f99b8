"""Which operations are assumed not to overflow, and that all others wrap."""

from functools import reduce

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.stmt import Assume, Because
from cuq_lsp.lower import Lowerer
from tests.support.checking import HEADER
from tests.support.lowering import compile_text, launch, of_kind

# Each is an index, which threads 0 to 2 compute for `n == 2` and `step == -1`.
WRAPPING = {
    "before_the_first": ("t - 1", lambda t: t - 1),
    "and_back": ("t - 2 + 1", lambda t: t - 1),
    "always_below_zero": ("t - 2000 + n", lambda t: t - 1998),
    "scaled": ("(t - 1) * 3 + 5", lambda t: 3 * t + 2),
    "periodic": ("t - 1 + n", lambda t: t + 1),
    "from_the_end": ("n - 1 - t", lambda t: 1 - t),
    "chosen": ("(if n < 9 { t - 1 } else { 7 }) + 2", lambda t: t + 1),
    "in_a_rare_branch": ("if n == 2 { t - 1 } else { 0 }", lambda t: t - 1),
    "after_a_rare_test": ("{ assert!(n == 2); t - 1 }", lambda t: t - 1),
    "loop_counter": ("(0..n).map(|k| k - 1).max().unwrap_or(0)", lambda _: -1),
    "cast": ("(t as i32 - 1) as u32 + 1", lambda t: t),
    "complement": ("!t + 1", lambda t: -t),
    "hash": ("(t + 1) * 0x9e37_79b9 + 7", lambda t: (t + 1) * 0x9E3779B9 + 7),
    "hash_of_an_argument": ("n * 0x9e37_79b9 + t", lambda t: 2 * 0x9E3779B9 + t),
    "hash_in_a_loop": (
        "(0..8).fold(t, |h, c| h * 31 + c)",
        lambda t: reduce(lambda h, c: h * 31 + c, range(8), t),
    ),
    "long_sum": ("(0..100).fold(t, |sum, _| sum + 50_000_000)", lambda t: t + 5 * 10**9),
    "negative_step": ("if step < 0 { t + 8 + step as u32 } else { 0 }", lambda t: t + 7),
    "byte": ("(t as u8 * 200) as u32", lambda t: t * 200 % 256),
    "power": ("(t + 255).pow(4)", lambda t: (t + 255) ** 4),
    "shift": ("8 >> (t + 31)", lambda t: 8 >> (t + 31) % 32),
}
ASSUMED = {
    "stride": "*out.add((t * n) as usize) = 1;",
    "loop_bound": "for _ in 0..n - 1 { *out.add(t as usize) += 1; }",
    "large_loop_bound": "for _ in 0..n - 5000 { *out.add(t as usize) += 1; }",
    "guard": "if t < n - 1 { *out.add(t as usize) = 1; }",
    "loaded_start": "*out.add((*input + t) as usize) = 1;",
    "repeated_squaring": "*out.add((2u32.pow(n % 7) + t) as usize) = 1;",
    "rotation": "*out.add(((t + n) % 100) as usize) = 1;",
    "beside_a_wrap": "*out.add((t - 1 + n) as usize) = 1;",
}
NOT_ASSUMED = {
    "sum": "*out.add(t as usize) = *input + n;",
    "carry": "let x = *input.add(t as usize); if x + n < x { *out += 1; }",
    "carry_of_arguments": "if n + 9 < n { *out.add(t as usize) = 1; }",
    "negation": "if (*input as i32).abs() < 0 { *out += 1; }",
    "narrow_counter": "let mut j = 0u8; for _ in 0..t { j += 1; } *out.add(j as usize) = 1;",
    "masked": "*out.add(((t * n) & 255) as usize) = 1;",
    "read_only": "*out.add(t as usize) = *input.add((t * n) as usize);",
    "global_index": "*out.add((_block_idx_x() * _block_dim_x() + t) as usize) = 1;",
}
# These write 7 if `n` and the input are 0.
DISCARDED = {
    "bin": "let x = *input; let k = (x - 1) * 2; if x == 0 { *out = 7; } else { *out.add(k as usize) = 1; }",
    "last": "let last = n - 1; if n == 0 { *out = 7; return; } for _ in 0..last { *out += 1; }",
}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    bodies = ASSUMED | NOT_ASSUMED | DISCARDED
    for name, (index, _) in WRAPPING.items():
        bodies[name] = f"let j: u32 = {index}; *out.add(t as usize) = j; *out.add(8 + j as usize % 7) = 0;"
    text = "".join(
        f"""#[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn {name}(out: *mut u32, input: *const u32, n: u32, step: i32)
        {{ unsafe {{ let t = _thread_idx_x(); {body} }} }}\n"""
        for name, body in bodies.items()
    )
    compiled = compile_text(tmp_path_factory.mktemp("overflow"), HEADER + text)
    lowerer = Lowerer(compiled)
    return {each.name: prepare(compiled, each, lowerer, Budget()).lowered for each in compiled.kernels}


@pytest.mark.parametrize("name", WRAPPING)
def test_an_index_wraps_where_a_small_launch_overflows(kernels, name):
    result, expected = launch(kernels[name], threads=3, n=2, step=-1), WRAPPING[name][1]
    assert result.stopped == {}
    assert [result.read(0, 4 * t) for t in range(3)] == [expected(t) % 2**32 for t in range(3)]


@pytest.mark.parametrize("name", DISCARDED)
def test_a_result_that_a_guard_discards_may_overflow(kernels, name):
    result = launch(kernels[name], n=0)
    assert (result.stopped, result.read(0, 0)) == ({}, 7)


@pytest.mark.parametrize("name", ASSUMED | NOT_ASSUMED)
def test_only_index_arithmetic_is_assumed_not_to_overflow(kernels, name):
    reasons = {stmt.because for stmt in of_kind(kernels[name], Assume)}
    assert (Because.OVERFLOW in reasons) == (name in ASSUMED)
