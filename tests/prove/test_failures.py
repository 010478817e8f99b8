"""What the prover says when it has no certificate."""

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.program import Kernel, Thread
from cuq_lsp.kernel.stmt import If, Meet, Store, Unsupported
from cuq_lsp.kernel.walk import by_site
from cuq_lsp.prove.arith import tableau
from cuq_lsp.prove.arith.omega import TooHard
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.prover import prove_by_phases
from cuq_lsp.prove.prover import prove
from tests.support import twins
from tests.support.build import GID, GLOBAL, U32, eq, kernel, load, mul, store, when, word
from tests.support.searching import X


def blamed(subject):
    failure = prove(subject, Budget(300))
    return failure.reason, type(by_site(subject.body)[failure.site])


def test_the_reason_names_what_is_in_doubt():
    assert blamed(twins.own_element(broken=True)) == (
        "could not show that no thread of another block touches this memory",
        Store,
    )
    assert blamed(twins.halving(broken=True)) == (
        "could not show that no other thread of the block touches this memory meanwhile",
        Store,
    )
    assert blamed(twins.uniform_branch(broken=True)) == (
        "could not show that all threads reach this barrier together",
        Meet,
    )


def test_the_hint_has_the_argument_and_the_value_that_a_race_needs():
    clash = when(eq(Param(0), 4242), when(eq(X, 77), store(word(1, 0), GID)))
    subject = kernel(load(X, word(0, GID)), clash, buffers=[GLOBAL] * 2, params=[U32], block=1, grid=2)
    [hint] = prove(subject, Budget(300)).hints
    assert hint.launch.arguments == (4242,)
    assert hint.loaded == {(Thread(0, 0), 1): 77, (Thread(1, 0), 1): 77}


def test_a_construct_that_is_not_modelled_rules_out_a_proof():
    assert prove(kernel(Unsupported(0)), Budget(300)) == NoProof("this construct is not modelled", 1)


def test_without_evidence_for_coq_the_solver_stands_alone(monkeypatch):
    def give_up(*_):
        raise TooHard

    monkeypatch.setattr(tableau, "refute", give_up)
    assert isinstance(prove(twins.own_element(broken=False), Budget(300)), SolverOnly)
    assert isinstance(prove(twins.own_element(broken=True), Budget(300)), NoProof)


def test_only_accesses_that_are_not_apart_are_left_to_another_argument():
    deferred = []
    context = ProofContext(twins.own_element(broken=True), Budget(300))
    prove_by_phases(context, lambda pair: deferred.append(pair) or True)
    assert deferred == [(2, 2, False)]


def test_a_kernel_too_large_to_prove_is_given_up_by_count():
    stores = (store(word(0, mul(k + 1, GID)), 0) for k in range(128))
    assert prove(kernel(*stores), Budget(300)) == NoProof("there are too many pairs of accesses to compare")


def test_a_kernel_too_deep_to_prove_is_given_up():
    body = store(word(0, GID), 0)
    for site in range(1, 3000):
        body = If(site, Param(0), (body,))
    deep = Kernel((U32,), (GLOBAL,), (body,))
    assert prove(deep, Budget(300)) == NoProof("the kernel is nested too deeply")
