"""`distinct` and `sorted`, from the comment to the theorem or the witness."""

from dataclasses import replace

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import refutation, safety
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import Arranged, Arrangement, Elements, Initially, Launch
from cuq_lsp.prove.prover import prove
from cuq_lsp.report.findings import Verdict
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.machine.arranged import arranged_elements
from tests.support import build as b
from tests.support.checking import alarms, check_text, kernel_text

ROW = "for j in *p.add(i)..*p.add(i + 1) { *out.add(j as usize) += 1; }"
SCATTER = "*out.add(*p.add(i) as usize) += 1;"
PADDED = "let slot = *p.add(i); if slot >= 0 { *out.add(slot as usize) += 1; }"
SEGMENT = """let start = *p.add(b); let length = *p.add(b + 1) - start;
    for j in (t as u32..length).step_by(64) { *out.add((start + j) as usize) += 1; }"""
WORDS = Elements(1, 4, False, 4)


def check(folder, element, body, comment):
    text = kernel_text(f"p: *const {element}, out: *mut u32", body, f"// cuq: block = 64, requires {comment}")
    return check_text(folder, f"{text}#[repr(C)] pub struct Pair {{ from: u32, to: u32 }}")


@pytest.mark.parametrize(
    ("element", "body", "comment"),
    [
        ("u32", ROW, "sorted(p)"),
        ("u32", SEGMENT, "sorted(p[..])"),
        ("i64", PADDED, "distinct(p)"),
        ("u16", "for k in 0..3 { *out.add(*p.add(3 * i + k) as usize) += 1; }", "distinct(p)"),
        ("Pair", "*out.add((*p.add(i)).to as usize) += (*p.add(i)).from;", "distinct(p[..].to)"),
    ],
)
def test_a_kernel_that_relies_on_its_contract_is_proved(tmp_path, element, body, comment):
    kernel = check(tmp_path, element, body, comment)
    assert kernel.verdict is Verdict.PROVED
    assert comment in [each.text for each in kernel.assumptions]


@pytest.mark.parametrize(
    ("element", "body", "comment"),
    [
        ("u32", ROW.replace("..", "..="), "sorted(p)"),
        ("u32", ROW, "distinct(p)"),
        ("u32", SCATTER, "sorted(p)"),
        ("u32", SCATTER.replace("usize", "usize / 2"), "distinct(p)"),
        ("i32", "*out.add((*p.add(i) + 1) as usize) += 1;", "distinct(p)"),
        ("Pair", "*out.add((*p.add(i)).from as usize) += 1;", "distinct(p[..].to)"),
    ],
)
def test_a_race_within_the_contract_is_confirmed(tmp_path, element, body, comment):
    [race] = alarms(check(tmp_path, element, body, comment))
    assert (race.code.value, race.confirmed) == ("data-race", True)


@pytest.mark.parametrize(
    ("comment", "complaint"),
    [
        ("distinct(out)", "kernel writes `out`"),
        ("sorted(n)", "takes a pointer or a slice"),
        ("unique(p)", "functions are `distinct` and `sorted`"),
        ("!distinct(p)", "must stand alone"),
        ("distinct(p[..].to)", "no field `to`"),
    ],
)
def test_a_contract_that_means_nothing_is_refused(tmp_path, comment, complaint):
    [warning] = alarms(check(tmp_path, "u32", "*out.add(i) = *p.add(i);", comment))
    assert complaint in warning.message


def test_coq_holds_proofs_and_witnesses_to_the_kernels_own_contract():
    body = b.load(Var(1), b.word(1, b.TID)), b.store(b.word(0, Var(1)), b.TID)
    free = b.kernel(*body, buffers=[b.GLOBAL, b.GLOBAL], block=2, grid=1)
    distinct, ordered = (replace(free, arrangements=(Arrangement(how, WORDS),)) for how in Arranged)
    certificate, launch = prove(distinct, Budget()), Launch((1, 1, 1), (2, 1, 1), ())
    repeats = find_violation(free, Budget()).witness
    coq = CoqChecker()
    proofs = [
        type(coq.load(safety(each, certificate, launch), Budget())) for each in (distinct, ordered, free)
    ]
    witnesses = [type(coq.load(refutation(each, repeats), Budget())) for each in (distinct, ordered, free)]
    coq.close()
    assert (proofs, witnesses) == ([Accepted, Refused, Refused], [Refused, Accepted, Accepted])


@pytest.mark.parametrize("pattern", [((0,), 0), ((1,), 1), ((3, 2, 0, 5, 1, 1, 4), 0), ((1000,), -1)])
@pytest.mark.parametrize("stated", [[Arranged.DISTINCT], [Arranged.SORTED], list(Arranged)])
def test_the_search_fills_a_buffer_as_stated_whatever_it_is_told(pattern, stated):
    cells = [Initially(1, 4 * index, 4, value) for index, value in [(2, 7), (9, 3), (4, 7), (5, 20)]]
    sequence = arranged_elements([Arrangement(how, WORDS) for how in stated], *pattern, cells)[WORDS]
    elements = list(map(sequence, range(40)))
    assert elements[5] == 20
    assert Arranged.DISTINCT not in stated or len(set(elements)) == len(elements)
    assert Arranged.SORTED not in stated or elements == sorted(elements)
