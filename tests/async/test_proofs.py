"""Correct asynchronous kernels are proved in Coq. Faulty ones are not, even with their twin's proof."""

from pathlib import Path

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.certificate import NO_RELEASE_BY_EXIT, Certificate
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import safety
from cuq_lsp.lower import Lowerer
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.prover import prove
from cuq_lsp.report.findings import Verdict
from cuq_lsp.search.example import admitted_launch
from tests.support import asynchronous as a
from tests.support.checking import SAMPLES, alarms, check_file
from tests.support.lowering import compile_file, compile_text

HERE = Path(__file__).parent
PROVABLE = {name: kernel for name, kernel in a.CORRECT.items() if "fence before" not in name}
SOURCES = [
    *sorted(HERE.glob("kernels/*_fixed.rs")),
    *(HERE / "edited" / name for name in ("bulk_ring.rs", "cluster_push.rs")),
    SAMPLES / "pipelined/gemm.rs",
]


def verdict_of_coq(checker, kernel, certificate):
    return checker.load(safety(kernel, certificate, admitted_launch(kernel, Budget())), Budget(300))


@pytest.mark.parametrize("name", PROVABLE)
def test_a_correct_kernel_is_proved(checker, name):
    certificate = prove(PROVABLE[name], Budget(300))
    assert isinstance(certificate, Certificate), certificate
    assert isinstance(verdict_of_coq(checker, PROVABLE[name], certificate), Accepted)
    assert certificate.hypotheses == ((NO_RELEASE_BY_EXIT,) if name == "named barrier" else ())


@pytest.mark.parametrize("name", a.FAULTY)
def test_a_faulty_kernel_has_no_proof(name):
    assert isinstance(prove(a.FAULTY[name][0], Budget(300)), NoProof)


@pytest.mark.parametrize(
    ("correct", "faulty"),
    [
        (a.ring(), a.ring(release=a.RELAXED)),
        (a.ring(), a.ring(parity=1)),
        (a.ring(), a.ring(expect=0)),
        (a.groups(), a.groups(pending=2)),
        (a.named(), a.named(count=32)),
        (a.halo(), a.halo(scope="cta")),
    ],
)
def test_coq_refuses_the_proof_of_a_twin(checker, correct, faulty):
    assert isinstance(verdict_of_coq(checker, faulty, prove(correct, Budget(300))), Refused)


@pytest.mark.slow
@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)
def test_a_correct_source_is_proved(path):
    [kernel] = check_file(path).kernels
    assert (kernel.verdict, alarms(kernel)) == (Verdict.PROVED, []), kernel.checks[0].detail


def lowered_kernels(compiled):
    lowerer = Lowerer(compiled)
    return {each.name: prepare(compiled, each, lowerer, Budget()).lowered.kernel for each in compiled.kernels}


@pytest.mark.slow
def test_pipelines_of_many_shapes_are_proved(checker):
    kernels = lowered_kernels(compile_file(HERE / "pipelines.rs"))
    assert len(kernels) == 25
    for name, kernel in kernels.items():
        certificate = prove(kernel, Budget(300))
        assert isinstance(certificate, Certificate), (name, certificate)
        assert isinstance(verdict_of_coq(checker, kernel, certificate), Accepted), name


@pytest.mark.slow
def test_their_faulty_twins_are_not(tmp_path):
    slips = {
        "loaded_length": ("*lengths.add(b)", "*lengths.add(t)"),
        "own_words": ("stage = 1 - stage;", "stage = 1;"),
        "short_last_tile": ("arrive_expecting(bar, count as u32 * 4)", "arrive_expecting(bar, 16)"),
        "two_stores_in_flight": ("wait_group.read 1", "wait_group.read 2"),
        "copies_arrive": (
            "if i >= 2 {\n                    wait(empty",
            "if i >= 30 {\n                    wait(empty",
        ),
        "guarded_swizzle": ("(column ^ row % 8)", "(column | row % 8)"),
        "persistent": ("for _ in 0..2 {", "for _ in 0..1 {"),
        "primed_by_one": ("sync_warp();", ""),
        "all_arrive": ("expect(bar, 256)", "expect(bar, 128)"),
        "fenced_arrival": (
            'asm!("fence.acq_rel.cta;");',
            'asm!("fence.acq_rel.cta;"); *ring.add(i % 2 * 32 + t) = 0;',
        ),
        "shrinking_wait": ('1 => asm!("cp.async.wait_group 1;")', '1 => asm!("cp.async.wait_group 2;")'),
        "leader_multicasts": (
            "proxy_fence();\n            cluster_sync();",
            "proxy_fence(); _syncthreads();",
        ),
        "filled_by_a_loop": ("while i < 2 &&", "while i < 3 &&"),
        "stage_by_stage": ("phase ^= 1;", "phase = 1;"),
        "fetching_ahead": ("fetched < i + 3", "fetched < i + 4"),
        "strided_copies": ("core::mem::swap(&mut current, &mut next);", ""),
        "cluster_rows": ("*slots.add(i % 2 * 64 + 63", "*slots.add((i + 1) % 2 * 64 + 63"),
        "alternate_consumers": ("t / 32..n", "0..n"),
        "peeking": ("if !ready", "if ready"),
        "masked_tiles": ("at.phase ^ 1", "1"),
    }
    text = (HERE / "pipelines.rs").read_text()
    for name, (right, wrong) in slips.items():
        head, start, rest = text.partition(f"fn {name}(")
        assert right in rest.partition("\n}")[0]
        text = head + start + rest.replace(right, wrong, 1)
    kernels = lowered_kernels(compile_text(tmp_path, text))
    assert [name for name in slips if not isinstance(prove(kernels[name], Budget(300)), NoProof)] == []
