"""Evidence cannot choose what is proved: it is data in a fixed theorem, and wrong data is refused."""

import re
from collections import namedtuple
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import data, theorems
from cuq_lsp.coq.certificate import Certificate, ProtocolProof
from cuq_lsp.coq.data import Inadmissible, chain, node, positive
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.expr import Binary, Const
from cuq_lsp.kernel.program import Initially, Launch
from cuq_lsp.kernel.stmt import Unsupported
from cuq_lsp.prove.prover import prove
from cuq_lsp.search.run import run
from tests.support.build import GID, kernel, store, word

TWO_THREADS = Launch((1, 1, 1), (2, 1, 1), ())
SAFE, RACY = kernel(store(word(0, GID), 1)), kernel(store(word(0, 0), 1))

# As free text in a certificate, this would make the theorem speak of an empty kernel.
COMMANDS = "[]. Section S. Let the_kernel := Kernel Skip [] []"
NOT_DATA = {
    "text": COMMANDS,
    "in a list": (COMMANDS,),
    "as an operand": node("Refutation.Keeping", 1, COMMANDS),
    "as a constructor": node(COMMANDS),
    "after a constructor": node(f"Refutation.Evident {COMMANDS}"),
    "as a literal": positive(COMMANDS),
    "as a link": chain([COMMANDS], node("Skip")),
    "a name that is no constructor": node("the_kernel"),
    "an object that prints as text": SimpleNamespace(constructor=COMMANDS, operands=()),
}


@pytest.fixture(scope="module")
def certificate():
    return prove(SAFE, Budget())


@pytest.mark.parametrize("name", NOT_DATA)
def test_no_part_of_a_certificate_can_hold_text(certificate, name):
    text = NOT_DATA[name]
    for cheat in (
        replace(certificate, outline=text),
        replace(certificate, refutations=text),
        replace(certificate, protocol=ProtocolProof(text, (), ())),
        replace(certificate, protocol=ProtocolProof((), text, ())),
    ):
        with pytest.raises(Inadmissible):
            theorems.safety(RACY, cheat, TWO_THREADS)


@pytest.mark.parametrize(
    "launch",
    [
        replace(TWO_THREADS, grid=(1, 1, COMMANDS)),
        replace(TWO_THREADS, arguments=(COMMANDS,)),
        replace(TWO_THREADS, memory=(Initially(0, COMMANDS, 4, 0),)),
    ],
)
def test_no_example_or_witness_can_hold_text(certificate, launch):
    witness = replace(run(RACY, TWO_THREADS).witness, launch=launch)
    with pytest.raises(Inadmissible):
        theorems.safety(SAFE, certificate, launch)
    with pytest.raises(Inadmissible):
        theorems.refutation(RACY, witness)


def test_no_operator_can_hold_text():
    with pytest.raises(Inadmissible):
        theorems.refutation(
            replace(RACY, requires=(Binary(namedtuple("Op", "name")(COMMANDS), Const(0), Const(0)),)),
            run(RACY, TWO_THREADS).witness,
        )


def test_a_wrong_certificate_is_refused(checker, certificate):
    evident = tuple(node("Refutation.Evident") for _ in certificate.refutations)
    assert checker.load(theorems.safety(SAFE, certificate, TWO_THREADS), Budget()) == Accepted()
    for subject, wrong in (
        (RACY, certificate),
        (SAFE, replace(certificate, refutations=certificate.refutations[1:])),
        (SAFE, replace(certificate, refutations=evident)),
        (SAFE, Certificate(7, ())),
    ):
        assert isinstance(checker.load(theorems.safety(subject, wrong, TWO_THREADS), Budget()), Refused)


def test_nothing_is_proved_from_impossible_assumptions(checker):
    impossible = replace(RACY, requires=(Const(0),))
    vacuous = prove(impossible, Budget())
    script = theorems.safety(impossible, vacuous, TWO_THREADS)
    unguarded = re.sub(r"Theorem assumptions_can_be_met.*?Qed\.", "", script.text, count=1, flags=re.DOTALL)
    assert checker.load(Script(script.modules, unguarded), Budget()) == Accepted()
    assert isinstance(checker.load(theorems.safety(impossible, vacuous, TWO_THREADS), Budget()), Refused)


def test_nothing_is_proved_of_an_unsupported_construct():
    with pytest.raises(Inadmissible, match="a construct that is not modelled"):
        theorems.safety(kernel(Unsupported(0)), prove(kernel(), Budget()), TWO_THREADS)


@pytest.mark.parametrize(
    ("counters", "statement", "hypotheses"),
    [
        (None, "race_free", 0),
        ((), "race_free_among no_load_buffering", 1),
        ((4,), "race_free_among (Counters.meets_hypotheses [5%positive])", 2),
    ],
)
def test_hypotheses_appear_in_the_statement(checker, certificate, counters, statement, hypotheses):
    if counters is not None:
        no_scripts = node("Sound.Protocol", (), (), (), ())
        certificate = replace(certificate, protocol=ProtocolProof(no_scripts, (), counters))
    script = theorems.safety(SAFE, certificate, TWO_THREADS)
    same = f"Check verdict : {statement} the_kernel /\\ divergence_free the_kernel."
    assert checker.load(Script(script.modules, script.text + same), Budget()) == Accepted()
    assert len(certificate.hypotheses) == hypotheses


def test_every_name_that_data_may_use_is_a_constructor(checker):
    modules = (
        *(value for name, value in vars(theorems).items() if name.endswith("_MODULE")),
        *("Decide.Finite", "Witness.Hang", "Witness.Deadlocked", "Witness.Bounds", "Init.Witness"),
    )
    tests = " ".join(f"is_constructor {name}." for name in sorted(data.CONSTRUCTORS))
    text = f"From Cuq Require {' '.join(modules)}. Goal True. {tests} exact I. Qed."
    assert checker.load(Script(modules, text), Budget()) == Accepted()


def test_a_repeated_part_is_written_once_and_means_the_same(checker):
    part = node("Const", -(1 << 900))
    long_list = (part, *(node("Const", each) for each in range(2500)), part)
    shared = data.definition("shared", "list expr", long_list)
    assert shared.count("0x") == 1
    text = f"{shared} Goal shared = {data.text(long_list)}. reflexivity. Qed."
    assert checker.load(Script((), text), Budget()) == Accepted()


def test_a_number_with_a_long_gap_keeps_its_value(checker):
    value = 5 << 300 | 3 << 150 | 6
    assert "^" in data.text(value)
    goals = (
        f"Goal {data.text(each)} = {value}{scope}. reflexivity. Qed."
        for each, scope in [(value, ""), (positive(value), "%positive")]
    )
    assert checker.load(Script((), " ".join(goals)), Budget()) == Accepted()
