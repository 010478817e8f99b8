"""Volatile exchanges within a warp, from the source to the confirmed warning and its fix."""

from contextlib import closing

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted, Refused
from cuq_lsp.coq.theorems import lockstep_refutation
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import Launch
from cuq_lsp.report.findings import Code, Severity, Verdict
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Act, Violation, Witness
from tests.support import build
from tests.support.checking import alarms, check_text, fixed, kernel_text

SHARED = """let s: *mut u32;
asm!(".shared .align 4 .b8 s[512];", "cvta.shared.u64 {}, s;", out(reg64) s);
*s.add(t) = *x.add(i);
_syncthreads();
"""
SYNC = 'asm!("bar.warp.sync 0xffffffff;");'
RESULT = "if t == 0 { *out.add(b) = s.read_volatile(); }"


def step(distance):
    return f"s.add(t).write_volatile(s.add(t).read_volatile() ^ s.add(t + {distance}).read_volatile());"


def text_of(body):
    return kernel_text("x: *const u32, out: *mut u32", SHARED + body, "// cuq: block = 64")


FAULTY = {
    "a barrier on one side": f"if t < 32 {{\n{step(2)}\n{SYNC}\n{step(1)}\n{SYNC}\n}}\n{RESULT}",
    "guarded in a loop": f"""let mut d = 2;
        while d > 0 {{
            if t < d {{ {step("d")} }}
            d /= 2;
        }}
        {RESULT}""",
    "a scan": """if t < 32 {
            for d in [1, 2] {
                if t >= d {
                    let left = s.add(t - d).read_volatile();
                    s.add(t).write_volatile(left ^ s.add(t).read_volatile());
                }
            }
            *out.add(i) = s.add(t).read_volatile();
        }""",
    "a macro": f"macro_rules! add {{ ($d:expr) => {{ {step('$d')} }} }}\nif t < 32 {{ add!(1); }}\n{RESULT}",
    "a broadcast": """if t % 32 == 0 { s.add(t).write_volatile(77); }
        *out.add(i) = s.add(t & 32).read_volatile();""",
    "inline PTX": """asm!("st.volatile.u32 [{}], {};", in(reg64) s.add(t), in(reg32) 7 * t as u32);
        let v: u32;
        asm!("ld.volatile.u32 {}, [{}];", out(reg32) v, in(reg64) s.add(t ^ 1));
        *out.add(i) = v;""",
    "a result that is not modelled": f"""if t < 32 {{ {step(1)} }}
        if t == 0 {{
            let r: f32;
            asm!("rsqrt.approx.f32 {{}}, {{}};", out(reg32) r, in(reg32) s.read_volatile());
            *out.add(b) = r.to_bits();
        }}""",
    "two stores": """s.add(t).write_volatile(0);
        s.add(t ^ 1).write_volatile(1);
        _syncthreads();
        *out.add(i) = *s.add(t);""",
}
CORRECT = {
    "apart": f"if t < 16 {{ {step(16)} }}\n{RESULT}",
    "other warps": f"if t < 32 {{ {step(32)} }} else {{ s.add(t).write_volatile(1); }}\n{RESULT}",
    "a spin": """if t == 0 { out.add(b).write_volatile(*x); }
        else { while out.add(b).read_volatile() == 0 {} *s.add(t) = out.add(b).read_volatile(); }""",
    "a flag that ends a search": "if out.read_volatile() == 0 && *s.add(t) == 7 { out.write_volatile(1); }",
    "overlapping copies": """for k in 0..*x as usize {
            out.add(4 * i + k).write_volatile(x.add(4 * i + k).read_volatile() ^ 5);
        }""",
    "atomics": """AtomicU32::from_ptr(s).store(t as u32, Ordering::Relaxed);
        *out.add(i) = AtomicU32::from_ptr(s).load(Ordering::Relaxed);""",
}


@pytest.mark.parametrize("name", FAULTY)
def test_an_exchange_is_confirmed_and_its_fix_is_proved(tmp_path, name):
    text = text_of(FAULTY[name])
    kernel = check_text(tmp_path, text)
    [found] = [each for each in alarms(kernel) if each.code is Code.LOCKSTEP_ASSUMPTION]
    assert (found.severity, found.confirmed, kernel.verdict) == (Severity.WARNING, True, Verdict.VIOLATION)
    assert "atomically" not in found.message
    assert check_text(tmp_path, fixed(text, kernel, "Insert warp barriers")).verdict is Verdict.PROVED


@pytest.mark.parametrize("name", CORRECT)
def test_flags_spins_and_accesses_that_keep_apart_stay_proved(tmp_path, name):
    assert check_text(tmp_path, text_of(CORRECT[name])).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    "body",
    [
        f"if t < 32 {{ {step(1)} }}",  # nobody uses the result
        f"if t < 32 && (*x).wrapping_mul(*x) == 0x1234_5679 {{ {step(2)} {step(1)} }}\n{RESULT}",
    ],
)
def test_an_exchange_that_is_not_shown_to_do_harm_is_still_not_proved(tmp_path, body):
    kernel = check_text(tmp_path, text_of(body))
    assert (kernel.verdict, alarms(kernel)) == (Verdict.BOUNDED, [])
    assert "volatile accesses to `s`" in kernel.detail


@pytest.mark.parametrize(
    ("other", "between", "listed", "expected"),
    [
        (1, (), True, Accepted),
        (32, (), True, Refused),
        (1, (build.barrier(),), True, Refused),
        (1, (), False, Refused),
    ],
)
def test_coq_confirms_only_unordered_lanes_of_one_warp(other, between, listed, expected):
    cell = build.word(0, 0, build.strong("relaxed", "sys"))
    kernel = build.kernel(
        build.when(build.eq(build.TID, 0), build.store(cell, 1)),
        *between,
        build.when(build.eq(build.TID, other), build.load(Var(1), cell)),
    )
    launch = Launch((1, 1, 1), (33, 1, 1), ())
    events = run(kernel, launch).events
    culprits = tuple(at for at, event in enumerate(events) if event.act in (Act.LOAD, Act.STORE))
    sites = [events[at].site for at in culprits][: 2 if listed else 1]
    script = lockstep_refutation(kernel, sites, Witness(Violation.RACE, launch, events, culprits))
    with closing(CoqChecker()) as coq:
        assert isinstance(coq.load(script, Budget()), expected)
