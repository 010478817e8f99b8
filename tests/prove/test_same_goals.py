"""Python and Coq each compute a certificate's goals, and evidence finds its goal by position alone.

So the two lists must be equal, hypothesis by hypothesis. That holds of kernels without a proof too.
"""

import random
import re
from dataclasses import replace

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import data, terms, theorems
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.kernel.expr import Const
from cuq_lsp.lower import Lowerer
from cuq_lsp.prove.phases.certificate import outline_data
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.planning import infer_outline
from cuq_lsp.prove.protocols.proof_tree import Branch
from cuq_lsp.prove.prover import prove
from tests.support import twins
from tests.support.checking import CORPUS
from tests.support.lowering import compile_file
from tests.support.random_kernels import everyday_kernel

PHASE_GOALS = "safety_goals (fun _ _ _ => false) the_kernel the_certificate"
COMPARISON = """
Fixpoint differ {A B} (inner : A -> A -> option B) (at_ : Z) (xs ys : list A) : option (Z * option B) :=
  match xs, ys with
  | [], [] => None
  | x :: xs, y :: ys =>
      match inner x y with Some how => Some (at_, Some how) | None => differ inner (at_ + 1) xs ys end
  | _, _ => Some (at_, None)
  end.
Definition both (x y : expr) := if Terms.expr_eqb x y then None else Some (x, y).
Eval vm_compute in differ (differ both 0) 0 in_python in_coq.
"""


def first_difference(checker, kernel, certificate, in_coq, in_python):
    """None, or the goal and the hypothesis, counted from 0, with Python's term and then Coq's."""
    expected = tuple(tuple(map(terms.expression, goal)) for goal in in_python)
    text = f"""
Definition the_kernel := {data.text(terms.kernel(kernel))}.
{data.definition("in_python", "list (list expr)", expected)}
From Cuq Require {theorems.PROTOCOL_MODULE}.
{certificate.definitions()}
Import {theorems.PROTOCOL_MODULE}.
Definition in_coq := {in_coq}.
{COMPARISON}"""
    outcome = checker.load(theorems.Script((theorems.PROTOCOL_MODULE,), text), Budget(300))
    assert isinstance(outcome, Accepted), outcome
    answer = " ".join(re.search(r"= (.*?)\s+: option", outcome.printed, re.DOTALL)[1].split())
    if answer == "None":
        return None
    goal, hypothesis, both = re.match(r"Some \((\d+), (?:Some \((\d+), (?:Some (.*)\)\))?)?", answer).groups()
    if hypothesis is None:
        return f"only one side has a goal {goal}"
    return f"goal {goal}, hypothesis {hypothesis}: {both or 'only one side has it'}"


def phase_goals(kernel):
    context = ProofContext(kernel, Budget(300))
    outline = infer_outline(context)
    goals = [context.formulas.expressions(goal.hypotheses) for goal in context.goals(outline)]
    return Certificate(outline_data(context, outline), ()), goals


def assert_same_phase_goals(checker, kernel):
    certificate, goals = phase_goals(kernel)
    assert first_difference(checker, kernel, certificate, PHASE_GOALS, goals) is None


@pytest.mark.parametrize("twin", twins.TWINS, ids=lambda twin: twin.__name__)
def test_broken_kernels(checker, twin):
    assert_same_phase_goals(checker, twin(broken=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_kernels(checker, seed):
    assert_same_phase_goals(checker, everyday_kernel(random.Random(seed)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["broadcast_fences", "lock_guard", "last_block_reduce", "dekker_claim"])
def test_protocol_scripts(checker, monkeypatch, name):
    """The goals of loop invariants come first in Coq's list, and are made as those of phases are."""
    closes, goals = Branch.closes, {}

    def recording(branch, *among, **options):
        if closed := closes(branch, *among, **options):
            refutation = branch.tree.move.refutation
            goals[id(refutation)] = refutation, branch.context.say.formulas.expressions(branch.supposed)
        return closed

    monkeypatch.setattr(Branch, "closes", recording)
    compiled = compile_file(CORPUS / "atomics" / f"{name}.rs")
    kernel = prepare(compiled, compiled.kernels[0], Lowerer(compiled), Budget()).lowered.kernel
    certificate = prove(kernel, Budget(300))
    protocol = certificate.protocol
    leaves = [goals[id(each)][1] for each in protocol.refutations if id(each) in goals]
    assert leaves
    counters = data.text(tuple(map(terms.site, protocol.counters)))
    skipped = len(protocol.refutations) - len(leaves)
    in_coq = f"skipn {skipped} (protocol_goals {counters} the_kernel the_protocol)"
    unchecked = replace(certificate, refutations=(), protocol=replace(protocol, refutations=()))
    assert first_difference(checker, kernel, unchecked, in_coq, leaves) is None


def test_the_first_difference_is_named(checker):
    kernel = twins.halving(broken=False)
    certificate, goals = phase_goals(kernel)

    def difference(changed):
        return first_difference(checker, kernel, certificate, PHASE_GOALS, changed)

    wrong = [*goals[1][:2], Const(77), *goals[1][3:]]
    assert difference([goals[0], wrong, *goals[2:]]).startswith("goal 1, hypothesis 2: (Const 77, ")
    assert difference([goals[0][:3], *goals[1:]]) == "goal 0, hypothesis 3: only one side has it"
    assert difference(goals[:-1]) == f"only one side has a goal {len(goals) - 1}"
