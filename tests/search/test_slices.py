"""Bugs in kernels that are too slow to run often, found with no help from the prover."""

from contextlib import closing

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.stmt import Loop, Meet, Store
from cuq_lsp.kernel.walk import statements
from cuq_lsp.search.find import Located, locate
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.outcome import Effort, Explored, Ignore, Inconclusive
from cuq_lsp.search.slices.slicing import sliced
from tests.mutation.run import KERNELS, subject_of
from tests.support.build import (
    GID,
    GLOBAL,
    SHARED,
    TID,
    U32,
    add,
    assign,
    barrier,
    kernel,
    load,
    loop_while,
    lt,
    store,
    word,
)
from tests.support.checking import kernel_text
from tests.support.searching import X, Y, found, search

OUT, TILE = 0, 1
TILES = loop_while(
    lt(X, Param(0)),
    store(word(TILE, TID), X),
    barrier(),
    load(Y, word(TILE, 0)),
    barrier(),
    assign(X, add(X, 1)),
)
LAST_BARRIER = "_syncthreads(); // before the next trip's writes"
# The kernel, its slip, and the buffer that is then raced on.
BUGS = {
    "a wrong row stride": ("gemm_tiles", "(row * n + col)", "(row * k + col)", "c"),
    "a wrong batch stride": ("conv_halo", "(image * filters + f)", "(image * channels + f)", "y"),
    "blockDim for gridDim": ("spmv_warps", "row += _grid_dim_x()", "row += _block_dim_x()", "y"),
    "right for short distances": ("merge_step", "t % stride;", "_thread_idx_x() % stride;", "keys"),
    "wrong on the eighth trip": (
        "three_stages",
        "_syncthreads();",
        "if tile % 8 != 7 { _syncthreads() }",
        "s",
    ),
}


def mutated(folder, name, old, new):
    text = (KERNELS / f"{name}.rs").read_text()
    assert text.count(old) == 1
    return subject_of(text.replace(old, new), folder).lowered


@pytest.mark.parametrize(("buffer", "kinds"), [(OUT, [Store]), (TILE, [Loop, Store, Meet, Meet])])
def test_a_slice_keeps_only_the_loops_and_barriers_around_its_buffer(buffer, kinds):
    facts = StaticFacts(kernel(TILES, store(word(OUT, GID), Y), buffers=(GLOBAL, SHARED), params=[U32]))
    body = sliced(facts, [each for each in facts.accesses if each.access.buffer == buffer]).body
    assert [type(each) for each in statements(body) if isinstance(each, Loop | Meet | Store)] == kinds


@pytest.mark.slow
@pytest.mark.parametrize(("name", "old", "new", "buffer"), BUGS.values(), ids=BUGS)
def test_a_deep_bug_is_found(tmp_path, name, old, new, buffer):
    lowered = mutated(tmp_path, name, old, new)
    located = locate(lowered.kernel, Budget(300), (), Effort.THOROUGH, Ignore(), None)
    assert isinstance(located, Located) and not located.hit.trial.is_thinned
    raced = StaticFacts(lowered.kernel).sites[located.hit.sites[0]].access.buffer
    assert lowered.buffer_origins[raced].name == buffer


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("attention", LAST_BARRIER, ""), ("bitonic_block", "stride >= 32", "stride >= 64")],
)
def test_a_race_on_a_later_trip_does_not_wait_for_the_prover(tmp_path, name, old, new):
    racy = mutated(tmp_path, name, old, new).kernel
    assert isinstance(locate(racy, Budget(300), (), Effort.QUICK, Ignore(), None), Located)


@pytest.mark.slow
def test_tiles_that_go_wrong_from_the_second_group_of_blocks(tmp_path):
    body = """let (rows, columns) = (m.div_ceil(16), n.div_ceil(16));
    if b >= rows * columns { return; }
    let first = b / (8 * columns) * 4;
    let size = (rows - first).min(8);
    let (row, column) = ((first + b % size) * 16 + t / 16, b % (8 * columns) / size * 16 + t % 16);
    if row < m && column < n { *c.add(row * n + column) += 1; }"""
    text = kernel_text("c: *mut u32, m: usize, n: usize", body, "// cuq: block = 256")
    assert found(subject_of(text, tmp_path).lowered.kernel, Effort.THOROUGH).witness.launch.grid[0] > 8


@pytest.mark.slow
def test_a_gemms_tail_is_an_error_that_coq_replays_without_the_product(tmp_path):
    subject = mutated(tmp_path, "gemm_tiles", "col < n {", "col <= n {").kernel
    outcome = found(subject)
    assert outcome.condition is None and len(outcome.witness.events) < 5_000
    with closing(CoqChecker()) as coq:
        assert isinstance(coq.load(refutation(subject, outcome.witness), Budget(300)), Accepted)


@pytest.mark.slow
def test_a_race_too_far_off_to_run_leaves_the_verdict_unknown(tmp_path):
    lowered = mutated(tmp_path, "three_stages", "_syncthreads();", "if tile < 40 { _syncthreads() }")
    outcome = search(lowered.kernel, Effort.THOROUGH)
    assert isinstance(outcome, Inconclusive) and "more steps than the search follows" in outcome.reason


@pytest.mark.slow
def test_every_access_of_a_correct_gemm_runs(tmp_path):
    correct = subject_of((KERNELS / "gemm_tiles.rs").read_text(), tmp_path).lowered.kernel
    outcome = search(correct, Effort.THOROUGH)
    assert isinstance(outcome, Explored) and not outcome.unreached
