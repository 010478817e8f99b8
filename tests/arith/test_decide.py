"""Goals that kernels give rise to: the valid ones down to Coq's acceptance, the others to a model."""

import itertools
import random

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import data, terms
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import Script
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Binary, BitCount, Const, Count, Op, Select, Var, Wrap
from cuq_lsp.prove.arith.decide import Arithmetic, Model, Undecided, Valid
from tests.support.goals import goal

THREADS = "0 <= t < B; 0 <= u < B; 0 <= b < G; 0 <= c < G; G * B < 2147483648; B <= 1024; t != u or b != c"
PLANE = (
    "0 <= tx < BX; 0 <= ux < BX; 0 <= ty < BY; 0 <= uy < BY; 0 <= bx; 0 <= cx; 0 <= by; 0 <= cy;"
    "x == bx * BX + tx; y == by * BY + ty; X == cx * BX + ux; Y == cy * BY + uy"
)
IDS = "0 <= i; 0 <= j; i != j; 0 < C; 0 < H; 0 < W"

VALID = {
    "transposed tile": "0 <= t < 256; 0 <= u < 256; 0 <= i < 4; 0 <= j < 4; t != u; "
    "t % 8 * 128 + i * 32 + t // 8 == u % 8 * 128 + j * 32 + u // 8",
    "global index": f"{THREADS}; b * B + t == c * B + u",
    "bytes overlap": f"{THREADS}; p == 4 * (b * B + t); q == 4 * (c * B + u); p < q + 4; q < p + 4",
    "struct fields": f"{THREADS}; p == 12 * (b * B + t) + 4; q == 12 * (c * B + u); p < q + 4; q < p + 8",
    "wrapped index": f"{THREADS}; u64(i32(u32(u32(b * B) + t))) == u64(i32(u32(u32(c * B) + u)))",
    "reversed index": f"{THREADS}; G * B - 1 - (b * B + t) == G * B - 1 - (c * B + u)",
    "grid stride": f"{THREADS}; s == G * B; k * s + b * B + t == l * s + c * B + u",
    "guarded stride": f"{THREADS}; g; not g or s == u32(G * B); not g or i == k * s + b * B + t;"
    "not g or j == l * s + c * B + u; i == j",
    "two strides": f"{THREADS}; g; not g or s == G * B; not g or r == G * B;"
    "k * s + b * B + t == l * r + c * B + u",
    "chunks": f"{THREADS}; n * (b * B + t) <= i < min(n * (b * B + t) + n, N);"
    "n * (c * B + u) <= j < min(n * (c * B + u + 1), N); i == j",
    "rounded chunks": "0 <= t < B; 0 <= u < B; t != u; n == (N + B - 1) // B; 0 <= k < n; 0 <= l < n;"
    "t * n + k == u * n + l",
    "two per thread": f"{THREADS}; 2 * b * B + t == 2 * c * B + u + B",
    "rows": f"{PLANE}; tx != ux or ty != uy or bx != cx or by != cy; x < n; X < n; y * n + x == Y * n + X",
    "padded rows": "0 <= x < W - 2; 0 <= X < W - 2; x != X or y != Y; y * (W - 2) + x == Y * (W - 2) + X",
    "volume": f"{PLANE}; 0 <= tz < BZ; 0 <= uz < BZ; z == bz * BZ + tz; Z == cz * BZ + uz;"
    "tx != ux or ty != uy or tz != uz or bx != cx or by != cy or bz != cz; x < W; X < W; y < H; Y < H;"
    "z * (W * H) + y * W + x == (Z * H + Y) * W + X",
    "four digits": "0 <= w < W; 0 <= v < W; 0 <= h < H; 0 <= g < H; 0 <= c < C; 0 <= d < C;"
    "w != v or h != g or c != d or n != m; ((n * C + c) * H + h) * W + w == ((m * C + d) * H + g) * W + v",
    "round trip": f"{IDS}; w == i % W; h == i // W % H; c == i // W // H % C; n == i // W // H // C;"
    "((n * C + c) * H + h) * W + w != i",
    "transposed": f"{IDS}; i < H * W; j < H * W; i % W * H + i // W == j % W * H + j // W",
    "signed halves": f"{IDS}; quot(i, W) == quot(j, W); rem(i, W) == rem(j, W)",
    "tile": "0 <= x < 16; 0 <= X < 16; x != X or y != Y; 17 * y + x == 17 * Y + X",
    "tree": "0 <= t < s; 0 <= u < s; t == u + s",
    "interleaved tree": "0 < s; t % (2 * s) == 0; u % (2 * s) == 0; t == u + s",
    "shifted tree": "0 <= k; k == l; 0 <= t < (B >> k); 0 <= u < (B >> l); t == u + (B >> l)",
    "sweep": "0 <= k <= l <= k; t != u; (1 << k) * (2 * t + 2) - 1 == (1 << l) * (2 * u + 1) - 1",
    "halving": "0 <= k; s == 1 << k; 1 < s; s // 2 != 1 << (k - 1)",
    "doubling": "0 <= k; s == 1 << k; u32(s << 1) != 1 << (k + 1); s < 1024",
    "xor partners": "t != u; j <= k <= j; t ^ j == u ^ k",
    "xor partner of partner": "t < t ^ j; u < u ^ j; t == u ^ j",
    "xor range": "0 <= t < 256; 0 <= j < 256; 256 <= t ^ j",
    "flipped bit": "0 < j; t & j == 0; u & j == 0; t == u ^ j",
    "constant xor": "0 <= t; 0 <= u; t & 4 == 0; u & 4 == 0; t ^ 4 == u",
    "lanes": "t != u; t & 31 == u & 31; t >> 5 == u >> 5",
    "cleared bits": "0 <= t < 1024; (t & 4294967264) + (31 & t) != t",
    "low mask": "0 <= k; t & ((1 << k) - 1) != t % (1 << k)",
    "double buffer": "0 <= t < B; 0 <= u < B; 0 <= p <= 1; (p ^ 1) * B + t == p * B + u",
    "select": "0 <= t < B; 0 <= u < B; (B if p else 0) + t == (0 if p else B) + u",
    "ring": "0 <= t < B; 0 <= u < B; t != u; (t + k) % B == (u + k) % B",
    "wrapping": "0 <= t < 1024; 0 <= u < 1024; t != u; u32(t - 1) == u32(u - 1)",
    "clamped": "0 < n; n <= max(0, min(i, n - 1))",
    "booleans": "((a < b) & (b < c)) != 0; c <= a",
    "floats": "a <= b <= a; fadd(a, c) != fadd(b, c)",
    "counts": "32 < ones(u32(a)) or length(a) < 0",
    "parity": "6 * x + 10 * y == 4 * z + 1",
    "narrow strip": "27 <= 11 * x + 13 * y <= 45; -10 <= 7 * x - 9 * y <= 4",
}

# Valid, but beyond the lemmas that are tried.
TOO_HARD = {
    "channels last": f"{IDS}; ((i // (C * H * W) * H + i // W % H) * W + i % W) * C + i // (H * W) % C"
    "== ((j // (C * H * W) * H + j // W % H) * W + j % W) * C + j // (H * W) % C",
    "bit partners": "0 < j; t & j == 0; u & j == 0; t == u + j; j == 1 << k",
}

SATISFIABLE = {
    "forgotten block": f"{THREADS}; t == u",
    "unguarded column": "0 <= x; 0 <= X; 1 < n; x != X or y != Y; y * n + x == Y * n + X",
    "block stride": f"{THREADS}; 0 <= k; 0 <= l; k * B + b * B + t == l * B + c * B + u",
    "wide block": "0 <= t < B; 0 <= u < B; b != c; b * 256 + t == c * 256 + u",
    "wraps": "0 <= i; 0 <= j; i != j; u32(i) == u32(j)",
    "xor": "0 <= t < 8; 0 <= u < 8; 0 < j < 8; t == u ^ j",
}


@pytest.fixture(scope="module")
def coq():
    checker = CoqChecker()
    yield checker
    checker.close()


def coq_accepts(coq, whole, valid):
    conditions, evidence = [whole[at] for at in valid.positions], valid.evidence
    claim = f"refutes {data.text(tuple(map(terms.expression, conditions)))} {data.text(evidence)}"
    text = f"From Cuq Require Import Arith.Check.\nEval vm_compute in {claim}.\n"
    outcome = coq.load(Script(("Arith.Check",), text), Budget())
    assert isinstance(outcome, Accepted), outcome
    return "= true" in outcome.printed


@pytest.mark.parametrize("name", VALID)
def test_coq_accepts_the_evidence_for_a_valid_goal(coq, name):
    conditions = goal(VALID[name])
    outcome = Arithmetic(Budget()).decide(conditions)
    assert isinstance(outcome, Valid)
    assert coq_accepts(coq, conditions, outcome)


@pytest.mark.parametrize("name", SATISFIABLE)
def test_a_goal_that_can_hold_gets_a_model(name):
    conditions = goal(SATISFIABLE[name])
    arithmetic = Arithmetic(Budget())
    outcome = arithmetic.decide(conditions)
    assert isinstance(outcome, Model)
    assert all(evaluate(condition, outcome.values.__getitem__) for condition in conditions)
    assert not arithmetic.is_contradictory(conditions)


@pytest.mark.parametrize("name", TOO_HARD)
def test_a_goal_that_is_too_hard_gets_no_false_model(name):
    assert isinstance(Arithmetic(Budget()).decide(goal(TOO_HARD[name])), Undecided)


def test_a_core_is_evidence_for_just_the_conditions_that_it_names(coq):
    conditions = goal(f"0 <= idle < 5; unused == idle + 1; {VALID['bytes overlap']}")
    core = Arithmetic(Budget()).core(conditions)
    assert min(core.positions) > 1
    assert coq_accepts(coq, conditions, core)


def test_evidence_serves_a_later_goal_that_has_its_premises_elsewhere(coq):
    names, arithmetic = {}, Arithmetic(Budget())
    first = goal(VALID["bytes overlap"], names)
    assert isinstance(arithmetic.decide(first), Valid)
    later, steps = [*goal("0 <= idle < 5", names), *reversed(first)], arithmetic.steps
    assert coq_accepts(coq, later, arithmetic.decide(later))
    assert arithmetic.steps == steps


def test_a_model_is_small_where_it_can_be():
    outcome = Arithmetic(Budget()).decide(goal(SATISFIABLE["block stride"]))
    assert max(map(abs, outcome.values.values())) <= 4


def test_coq_refuses_evidence_once_a_bound_is_loosened(coq):
    valid = Arithmetic(Budget()).decide(goal(VALID["global index"]))
    assert not coq_accepts(coq, goal(VALID["global index"].replace("t < B", "t <= B")), valid)


def test_implied_keeps_exactly_the_claims_that_follow():
    names = {}
    hypotheses = goal("0 <= t < B; 0 <= b < G; i == b * B + t", names)
    claims = goal("0 <= i; i < B; i < G * B; i % B == t; i == t; i // B == b; 0", names)
    assert Arithmetic(Budget()).implied(hypotheses, claims) == [True, False, True, True, False, True, False]


def random_expression(dice, depth):
    if depth == 0:
        return dice.choice([Var(1), Var(2), Var(3), Const(dice.randint(-2, 6))])
    a, b, c = (random_expression(dice, dice.randrange(depth)) for _ in range(3))
    unary = [Wrap(2, dice.random() < 0.5, a), Count(dice.choice(list(BitCount)), a), Select(a, b, c)]
    small = Binary(Op.MIN, b, Const(4))
    return dice.choice([*unary, *(Binary(op, a, small if op in (Op.SHL, Op.SHR) else b) for op in Op)])


@pytest.mark.slow
def test_random_goals_agree_with_enumeration_and_with_coq(coq):
    dice, arithmetic = random.Random(1), Arithmetic(Budget(600))
    box = goal("-2 <= x <= 3; -2 <= y <= 3; -2 <= z <= 3")
    refuted = impossible = 0
    for _ in range(50):
        equations = [Binary(Op.EQ, random_expression(dice, 2), random_expression(dice, 2)) for _ in range(3)]
        conditions = box + equations
        can_hold = any(
            all(evaluate(each, lambda x, at=point: at[x.index - 1]) for each in equations)
            for point in itertools.product(range(-2, 4), repeat=3)
        )
        impossible += not can_hold
        if core := arithmetic.core(conditions):
            refuted += 1
            assert not can_hold
            assert coq_accepts(coq, conditions, core), conditions
    assert refuted > impossible // 2  # the lemmas are incomplete, so some are missed
