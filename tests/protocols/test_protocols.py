"""Protocol proofs from real Rust: Coq accepts them, and refuses them once the kernel is weakened."""

import functools
from dataclasses import replace
from pathlib import Path

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import NO_LOAD_BUFFERING, NO_WRAP, Certificate
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import safety
from cuq_lsp.kernel.stmt import Fence, Order, Scope
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.lower import Lowerer
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.protocols.history import strength_of
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Found
from tests.support.checking import CORPUS, check_file, kernel_text, labelled
from tests.support.lowering import compile_file

STYLES = Path(__file__).parent / "kernels"
ATOMICS = CORPUS / "atomics"

# These reserve slots in a loop or by a computed amount, so nothing bounds the counter.
MAY_WRAP = {"range_per_block"}

ONE_OF_EACH_FAMILY = [
    *(
        ATOMICS / f"{name}.rs"
        for name in (
            "message_passing",
            "broadcast_fences",
            "mailbox_scoped",
            "release_sequence",
            "compact_slots",
            "lock_guard",
            "last_block_reduce",
            "grid_barrier",
            "dekker_claim",
        )
    ),
    STYLES / "ticket_by_adding.rs",
]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def coq():
    checker = CoqChecker()
    yield checker
    checker.close()


@functools.cache
def kernel_in(path):
    compiled = compile_file(path)
    [source] = compiled.kernels
    return prepare(compiled, source, Lowerer(compiled), Budget()).lowered.kernel


@functools.cache
def proof_of(path):
    return prove(kernel_in(path), Budget(300))


def verdict(coq, kernel, certificate):
    return coq.load(safety(kernel, certificate, example_launch(kernel, Budget()).launch), Budget(300))


def weakenings(kernel):
    """The kernel with one ordering dropped or one scope narrowed."""
    for target in filter(strength_of, statements(kernel.body)):
        strong = strength_of(target)
        orders = [Order.RELAXED, Order.ACQ_REL] if strong.order is Order.SC else [Order.RELAXED]
        weaker = [*(replace(strong, order=order) for order in orders), replace(strong, scope=Scope.CTA)]
        for qualifiers in (each for each in weaker if each != strong):
            yield with_qualifiers(kernel, target, qualifiers)


def with_qualifiers(kernel, target, strong):
    if isinstance(target, Fence):
        changed = replace(target, strong=strong)
    else:
        changed = replace(target, access=replace(target.access, strong=strong))
    return replace(kernel, body=rewrite(kernel.body, lambda stmt: [changed if stmt == target else stmt]))


@pytest.mark.slow
@each(sorted(STYLES.glob("*.rs")))
def test_coq_accepts_the_proof_of_a_protocol(coq, path):
    proof = proof_of(path)
    assert isinstance(proof, Certificate), proof
    assert bool(proof.protocol.counters) == (path.stem in MAY_WRAP)
    assert isinstance(verdict(coq, kernel_in(path), proof), Accepted)


@pytest.mark.slow
@each(ONE_OF_EACH_FAMILY)
def test_coq_refuses_a_certificate_once_something_needed_is_weakened(coq, path):
    kernel, proof = kernel_in(path), proof_of(path)
    assert isinstance(verdict(coq, kernel, proof), Accepted)
    racy = [weak for weak in weakenings(kernel) if isinstance(find_violation(weak, Budget()), Found)]
    assert racy
    for weak in racy:
        assert isinstance(verdict(coq, weak, proof), Refused)


@pytest.mark.slow
@each([path for path in sorted(ATOMICS.glob("*.rs")) if labelled(path)[1]])
def test_a_racy_kernel_gets_no_certificate(path):
    assert isinstance(proof_of(path), NoProof)


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("message_passing_relaxed_load", "no acquire follows the atomic read"),
        ("message_passing_relaxed_store", "no release precedes the atomic write"),
        ("lock_guard_relaxed_unlock", "no release precedes the atomic write"),
    ],
)
def test_the_reason_names_the_missing_link(name, missing):
    assert proof_of(ATOMICS / f"{name}.rs").reason.endswith(missing)


@pytest.mark.parametrize(("atomic", "step"), [("AtomicU16", "1"), ("AtomicU32", "1 << 20")])
def test_a_counter_that_soon_wraps_is_not_assumed_not_to(tmp_path, atomic, step):
    body = f"*out.add(cursor.fetch_add({step}, Ordering::Relaxed) as usize) = i as u32;"
    path = tmp_path / "kernel.rs"
    path.write_text(kernel_text(f"cursor: &core::sync::atomic::{atomic}, out: *mut u32", body))
    assert isinstance(proof_of(path), NoProof)


def test_a_kernel_that_needs_no_protocol_assumes_nothing_of_executions():
    assert proof_of(ATOMICS / "relaxed_stats.rs").hypotheses == ()


@pytest.mark.slow
def test_coq_needs_the_hypothesis_that_a_counter_does_not_wrap(coq):
    path = STYLES / "range_per_block.rs"
    proof = proof_of(path)
    without = replace(proof, protocol=replace(proof.protocol, counters=()))
    assert isinstance(verdict(coq, kernel_in(path), without), Refused)


@pytest.mark.slow
def test_the_verdict_lists_the_hypotheses_of_the_theorem():
    [kernel] = check_file(STYLES / "range_per_block.rs").kernels
    assert {NO_LOAD_BUFFERING, NO_WRAP} <= {assumption.text for assumption in kernel.assumptions}
