"""What a launch site shows, from the host's source to the solver's answer."""

import re

import pytest

from cuq_lsp.assume.conditions import ConditionReader, parse_condition
from cuq_lsp.assume.host_facts import HostFacts
from cuq_lsp.base.budget import Budget
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Param
from cuq_lsp.kernel.origin import BufferOrigin, Lowered, Shape
from cuq_lsp.kernel.program import Kernel, Scalar
from cuq_lsp.rust import KernelSource, Parameter
from cuq_lsp.rust.host.launches import find_launches
from cuq_lsp.rust.index import SourceIndex
from tests.support.build import GLOBAL, SHARED, U32

SPAN = Span("/main.rs", 1, 1, 1, 1)
SOURCE = KernelSource("fill", "", SPAN, SPAN, parameters=tuple(Parameter(name, SPAN, "") for name in "xnp"))
LOWERED = Lowered(
    Kernel((Scalar(64), U32), (GLOBAL, GLOBAL, SHARED), ()),
    {},
    ("x.len()", "n"),
    tuple(BufferOrigin(name, Shape(4), True) for name in ("x", "p", "shared")),
)
SIGNATURE = "fn host(n: usize, k: u32, given: &[f32], out: &mut Vec<f32>)"
LAUNCH = "m.fill(&s, LaunchConfig::for_num_elems(n as u32), &mut x, n as u32, p);"
ZEROED = "let mut x = DeviceBuffer::<f32>::zeroed(&s, n)?;"
COPIED = "let mut x = DeviceBuffer::from_host(&s, &v).unwrap();"


def facts(host, condition):
    text = f"const N: usize = 1 << 10;\n{SIGNATURE} {{ {host} }}"
    [launch] = find_launches({"fill": 3}, SourceIndex({"/main.rs": text}))["fill"]
    reader = ConditionReader(LOWERED, lambda name: None)
    [required] = reader.requirements(parse_condition(condition))
    return HostFacts(reader.lowered, SOURCE, launch, Budget()), required


def decided(host, condition="x.len() >= n"):
    site, required = facts(host if re.search(r"m\.fill|kernel:", host) else f"{host} {LAUNCH}", condition)
    return site.decide(required)


@pytest.mark.parametrize(
    "made",
    [
        "let v = vec![0.0; {}];",
        "let v: Vec<f32> = (0..{}).map(|i| i as f32).collect();",
        "let v = (1..={}).rev().collect::<Vec<_>>();",
        "let v = &given[..{}];",
        'let mut v = vec![0; {}]; v[3] = 1; v.fill(2); for e in v.iter_mut() {{}} println!("{{}}", v.len());',
        "let (rows, cols) = ({}, 1); let w = vec![0u8; rows * cols]; let v = w.clone();",
    ],
)
@pytest.mark.parametrize("n", ["let n = N;", "let n = k as usize;"])
def test_a_length_is_followed_to_the_launch(made, n):
    assert [decided(f"{n} {made.format(count)} {COPIED}") for count in ("n", "n - 1")] == [True, False]


@pytest.mark.parametrize(
    ("host", "condition", "answer"),
    [
        (ZEROED, "x.len() >= n", True),
        (ZEROED, "x.len() == n", None),  # the cast may cut it
        (ZEROED, "grid.x * block.x >= n", True),
        (ZEROED, "x.len() >= grid.x * 256", None),
        (f"let n = 1000; {ZEROED}", "x.len() >= grid.x * 256", False),
        (f"let n = (k as usize).next_multiple_of(256); {ZEROED}", "x.len() >= grid.x * 256", True),
        (f"let n = given.len(); let v = given; {COPIED}", "x.len() >= n", True),
        (f"let n = 3; let v = [1, 2, 3]; {COPIED}", "x.len() == n", True),
        (f"let n = N; let v: [u8; N] = make(); {COPIED}", "x.len() == n", True),
        (
            f"let mut v = Vec::new(); for i in 0..9 {{ v.push(i); }} let n = v.len(); {COPIED}",
            "x.len() >= n",
            True,
        ),
        (f"let n = N; {ZEROED}", "n.is_power_of_two()", True),
        (ZEROED, "n & 1 == 0", None),
        (ZEROED, "shared.len() >= 1", False),
        ("m.fill(&s, LaunchConfig1D::new(1, k, 4 * k), x, 1, p);", "shared.len() == block.x", True),
        (f"{ZEROED} m.fill(&s, c, RowWidth::new(&mut x, 4), n as u32, p);", "x.len() >= n", True),
        (
            f"fn make(len: usize) -> Vec<u8> {{ vec![0; 2 * len] }} let v = make(n); {COPIED}",
            "x.len() >= 2 * n",
            True,
        ),
        (f"{ZEROED} let p = x.cu_deviceptr() as *mut u32;", "p.len() >= n", True),
        (f"let n = N; {ZEROED.replace('f32', 'u8')} let p = x.cu_deviceptr() as _;", "p.len() >= n", None),
        (f"let n = N; {ZEROED.replace('f32', 'u8')} let p = x.cu_deviceptr();", "p.len() >= n", False),
        (f"{ZEROED} let p = x.cu_deviceptr() + 16;", "p.len() >= n", None),
        (
            f"{ZEROED} cuda_launch! {{ kernel: fill, config: c, args: [slice_mut(x), n as u32, p] }}",
            "x.len() >= n",
            True,
        ),
        (
            f"{ZEROED} let c = m.prepare_it(); m.fill_async(c, &mut x, n as u32 + 1, p);",
            "x.len() > n - 2",
            True,
        ),
    ],
)
def test_a_condition_is_decided_for_every_unknown_value(host, condition, answer):
    assert decided(host, condition) is answer


@pytest.mark.parametrize(
    "host",
    [
        f"let mut v = vec![0; n]; v.pop(); {COPIED}",
        f"let mut v = vec![0; n]; shrink(&mut v); {COPIED}",
        f"let mut v = vec![0; n]; let r = &mut v; r.clear(); {COPIED}",
        f"let v = &mut vec![0; n]; v.clear(); {COPIED}",
        f"let mut v = vec![0; n]; v = other(); {COPIED}",
        f"let mut v = vec![0; n]; (v, w) = (w, v); {COPIED}",
        f"let mut v = vec![0; n]; assert!(v.pop().is_some()); {COPIED}",
        f"let mut v = vec![0; n]; change!(v); {COPIED}",
        f"let mut v = vec![0; n]; match v {{ ref mut w => w.clear() }} {COPIED}",
        f"let mut v = vec![0; n]; loop {{ {COPIED} {LAUNCH} v.pop(); }}",
        f"let mut v = vec![0; 9]; v.push(1); let n = v.len(); v.pop(); {COPIED}",
        f"let n = out.len(); out.pop(); let v = out; {COPIED}",
        f"let n = out.len(); shrink(out); let v = out; {COPIED}",
        f"let v: HashSet<_> = (0..n).map(|i| i / 2).collect(); let v = vec![0; v.len()]; {COPIED}",
        f"let v: Vec<_> = (0..n).filter(odd).collect(); {COPIED}",
        f"{ZEROED} let n = read();",
        f"fn size() -> usize {{ let s = read(); s }} let n = size(); let v = vec![0; size()]; {COPIED}",
        f"fn size(a: usize) -> usize {{ if odd(a) {{ return 0; }} a }} let v = vec![0; size(n)]; {COPIED}",
        f"fn size(a: usize) -> usize {{ size(a) }} let v = vec![0; size(n)]; {COPIED}",
        f"{ZEROED} if let Some(n) = pick() && n > 0 {{ {LAUNCH} }}",
        f"{ZEROED} x = other();",
        f"{ZEROED} swap(&mut x, &mut y);",
        f"{ZEROED} for n in 0..9 {{ {LAUNCH} }}",
        f"{ZEROED} declare!(n);",
        f"let mut n = 4; {ZEROED} n += 1;",
        "let x = DeviceBuffer::zeroed(&s, read())?; let n = read();",
        "#[cfg(a)] let n = 9; #[cfg(not(a))] let n = 1; let x = DeviceBuffer::zeroed(&s, 4)?;",
        f"fn inner<const N: usize>() {{ let n = N; let x = DeviceBuffer::zeroed(&s, 1024)?; {LAUNCH} }}",
        "let (a, b) = sizes(); let n = (a * b) as usize;"
        "let x = DeviceBuffer::zeroed(&s, a as usize * b as usize)?;",
    ],
)
def test_nothing_is_shown_of_a_value_that_may_differ(host):
    assert decided(host) is None


def test_an_example_has_small_values_that_the_site_can_give():
    site, _ = facts(f"let n = 100 * k as usize; let x = DeviceBuffer::zeroed(&s, n - 1)?; {LAUNCH}", "n > 0")
    values = site.example()
    assert values[Param(1)] in range(100, 900, 100)
    assert values[Param(0)] == values[Param(1)] - 1


def test_a_value_that_doubles_with_each_line_is_given_up_on():
    assert decided("let n = n + n; " * 200 + ZEROED.replace("n)", "7)")) is None
