"""Seeded integer expressions that overflow freely, against the same Rust compiled natively."""

import random
from dataclasses import replace

import pytest

from cuq_lsp.assume.overflow import overflow_offers
from cuq_lsp.assume.sinking import sink_assumptions
from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.origin import CAST, NARROW, SHIFT
from cuq_lsp.kernel.walk import rewrite
from cuq_lsp.lower import Lowerer
from tests.support.lowering import compile_text, native_results, outcome_of, refusals

TYPES = ("u8", "i8", "u16", "i16", "u32", "u32", "i32", "i32", "u64", "i64", "usize")
INPUTS = [(0, 0), (1, 2), (5, 3), (33, 64), (2**31, 2**32 - 1), (2**32 - 1, 1), (2**31 - 1, 0x80), (7, 2**31)]
LEAVES = ("a", "a", "b", "b", "xs[9]", "0u32", "1u32", "3u32", "31u32", "0x8000_0000u32", "0x9e37_79b9u32")
FORMS = (
    *(f"(L {operator} R)" for operator in ("+", "+", "-", "-", "-", "*", "*", "<<", ">>", "&", "|", "^")),
    *("(L / R)", "(L % (R | 1))", "(!L)", "(L - 1)", "(&L + &R)", "(&L << &R)", "core::ops::Sub::sub(L, R)"),
    *("L.wrapping_sub(R)", "L.wrapping_neg()", "L.min(R)", "L.saturating_add(R)", "L.rotate_left(R as u32)"),
    *("L.pow(R as u32 % 8)", "L.checked_mul(R).unwrap_or(7)", "(L.overflowing_add(R).1 as T)"),
    *("[L, R, 100].iter().sum::<T>()", "[L, R].into_iter().product::<T>()", "(L..).nth(2).unwrap()"),
    *("{ let (l, r) = (L, R); if l + r < l { l - r } else { r * 3 } }", "(L as i32 >> 31) as T"),
    "{ let mut h = L; for _ in 0..b % 4 { h = h * 31 - R; } h }",
)
SIGNED = ("(-L)", "L.abs()", "(-&L)")
UNSIGNED = ("L.next_power_of_two()", "L.next_multiple_of(R | 1)", "L.div_ceil(R | 1)")


def expression(chance, kind, depth):
    if not depth:
        return f"({chance.choice(LEAVES)} as {kind})"
    if chance.random() < 0.2:
        return f"({expression(chance, chance.choice(TYPES), depth)} as {kind})"
    form = chance.choice(FORMS + (SIGNED if kind[0] == "i" else UNSIGNED))
    operands = {side: expression(chance, kind, chance.randrange(depth)) for side in "LR"}
    return f"({form.translate(str.maketrans({**operands, 'T': kind}))})"


def function(seed):
    chance = random.Random(seed)
    value = expression(chance, chance.choice(TYPES), 4)
    return f"""pub fn case_{seed}(xs: &mut [u32], a: u32, b: u32) {{
        let value = {value} as u64;
        (xs[0], xs[1]) = (value as u32, (value >> 32) as u32);
    }}\n"""


def sunk(lowered):
    """With the offers whose overflow a debug build panics at. Casts and shifts drop bits without a panic."""
    offers = overflow_offers(lowered.kernel.body).values()
    silent = {each for each in offers if lowered.origins[each.site].operation in (CAST, NARROW, SHIFT)}
    body = rewrite(lowered.kernel.body, lambda stmt: () if stmt in silent else (stmt,))
    body = sink_assumptions(body, overflow_offers(body))
    return replace(lowered, kernel=replace(lowered.kernel, body=body))


def check_seeds(folder, seeds):
    compiled = compile_text(folder, "#![no_std]\n" + "".join(map(function, seeds)))
    release, debug = (native_results([compiled.unit.root], INPUTS, checks) for checks in (False, True))
    assert len(compiled.kernels) == len(seeds)
    assert sum(release[key] != debug[key] for key in release) > len(release) // 10
    lowerer = Lowerer(compiled)
    for source in compiled.kernels:
        with_every_offer = sunk(lowerer.lower(source))
        as_checked = prepare(compiled, source, lowerer, Budget()).lowered
        assert refusals(with_every_offer) == []
        for inputs in INPUTS:
            key = "kernel", source.name, inputs
            assert outcome_of(as_checked, *inputs) == release[key], key
            # Whichever are assumed, a thread is lost only where the real operands overflow.
            assert outcome_of(with_every_offer, *inputs) in (release[key], debug[key]), key


@pytest.mark.slow
def test_arithmetic_on_data_does_what_a_release_build_does(tmp_path):
    check_seeds(tmp_path, range(60))
