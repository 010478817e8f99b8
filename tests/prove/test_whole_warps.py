"""A matrix instruction needs all 32 lanes. Coq checks both the proofs and the witnesses of that."""

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import theorems
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.stmt import Collective, Meet, Return
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.witness import Violation
from tests.support.build import TID, eq, kernel, lt, when
from tests.support.searching import found, launch

MATRIX = Meet(0, Const(2**32 - 1), Collective.ALIGNED)
WHOLE = {
    "every warp": kernel(MATRIX, MATRIX, block=64),
    "a warp returns": kernel(when(lt(31, TID), Return()), MATRIX, block=64),
    "a short warp stays out": kernel(when(lt(TID, 32), MATRIX), block=40),
}
LACKING = {
    "a short warp": kernel(MATRIX, block=40),
    "a lane returns": kernel(when(eq(TID, 3), Return()), MATRIX, block=32),
    "two instructions": kernel(when(lt(TID, 16), MATRIX, otherwise=[MATRIX]), block=32),
}


@pytest.mark.parametrize(("name", "threads"), [*zip(WHOLE, (64, 64, 40), strict=True)])
def test_whole_warps_are_proved(checker, name, threads):
    script = theorems.safety(WHOLE[name], prove(WHOLE[name], Budget(300)), launch(1, threads))
    assert isinstance(checker.load(script, Budget(300)), Accepted)


@pytest.mark.parametrize("subject", LACKING.values(), ids=LACKING)
def test_a_missing_lane_is_a_divergence(checker, subject):
    assert isinstance(prove(subject, Budget(300)), NoProof)
    witness = found(subject).witness
    assert witness.violation is Violation.DIVERGENCE
    assert isinstance(checker.load(theorems.refutation(subject, witness), Budget(300)), Accepted)
