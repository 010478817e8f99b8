import random

import pytest

from cuq_lsp.assume.comments import InvalidComment, parse_comment
from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.conditions import ConditionReader, parse_condition
from cuq_lsp.assume.declared import declare
from cuq_lsp.assume.preconditions import Preconditions
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Binary, Const, Op, Param, Select, Wrap
from cuq_lsp.kernel.origin import BufferOrigin, Lowered, Shape
from cuq_lsp.kernel.program import Initially, Kernel, Scalar
from cuq_lsp.rust import Comment
from tests.support.build import GLOBAL, U32

WORD = Shape(4)
STATE = Shape(12, fields=(("lock", 0, WORD), ("slots", 4, Shape(8, element=WORD))))
NAMES = ("n", "größe", "xs.len()", "dims.width", "scale")
LOWERED = Lowered(
    Kernel((U32, U32, U32, U32, Scalar(32, is_float=True)), (GLOBAL,) * 3, ()),
    {},
    NAMES,
    (
        BufferOrigin("flags", WORD, True),
        BufferOrigin("lock", WORD, False),
        BufferOrigin("state", STATE, False),
    ),
)
CONSTANTS = {"TILE": "1 << 4", "THREADS": "TILE * TILE", "ODD": "f(2)", "LOOP": "LOOP"}


def reader():
    return ConditionReader(LOWERED, CONSTANTS.get)


def declared(*bodies):
    facts = Preconditions()
    comments = [Comment(body, Span("k.rs", n, 1, n, 9), body, True) for n, body in enumerate(bodies, 1)]
    declare(facts, tuple(comments), reader())
    return facts


@pytest.mark.parametrize(
    ("body", "launch"),
    [
        ("block = 256", "any grid, block = 256"),
        ("block=(16,16),grid=1", "grid = 1, block = (16, 16)"),
        ("BLOCK\t=  0x20 ; Grid = (2, 1, 3)  // why", "grid = (2, 1, 3), block = 32"),
        ("block = THREADS", "any grid, block = 256"),
        ("block = 1_024u32", "any grid, block = 1024"),
    ],
)
def test_a_launch_is_read(body, launch):
    facts = declared(body)
    assert (facts.launch(), facts.complaints) == (launch, [])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("größe >= n && n > 0", ["n <= größe", "n > 0"]),
        ("xs.len() == dims.width * (block.x + 1)", ["xs.len() == dims.width * (block.x + 1)"]),
        ("n == 1 || !(n < TILE)", ["n == 1 || (n < 16) == 0"]),
        ("n < u16::MAX", ["n < 65535"]),
        ("n * 2 <= flags.len()", ["flags.len() >= n * 2"]),
        ("state.slots.len() == n", ["n == 2"]),
        ("n > flags[..] && 0 <= flags[..]", ["flags[..] < n", "flags[..] >= 0"]),
        ("flags[..] * n + 4 <= xs.len()", ["flags[..] * n + 4 <= xs.len()"]),
        ("flags[..] == n", ["flags[..] == n"]),
        ("(n + 1).is_power_of_two()", ["(n + 1).is_power_of_two()"]),
        ("n&n-1==0||(n|1)^2<<3>n>>1", ["n & n - 1 == 0 || n >> 1 < (n | 1) ^ 2 << 3"]),
        ("n / 2 % 3 <= 8.min(n).max(grid.x)", ["n / 2 % 3 <= n.min(8).max(grid.x)"]),
        ("grid.x == n.div_ceil(block.x)", ["grid.x == (n + block.x - 1) / block.x"]),
    ],
)
def test_a_condition_is_read(text, meaning):
    names = reader()
    required = list(names.requirements(parse_condition(text)))
    assert [condition_text(each, names.lowered) for each in required] == meaning


def test_a_pointer_gains_one_length_when_it_is_named():
    names = reader()
    list(names.requirements(parse_condition("n > 0")))
    assert names.lowered == LOWERED
    list(names.requirements(parse_condition("flags.len() > 0 && flags.len() < n")))
    assert names.lowered.param_names == (*NAMES, "flags.len()")
    assert names.lowered.kernel.params[-1].bits == 64


def test_a_printed_condition_reads_back_with_the_same_meaning():
    generator = random.Random(2)
    by_constant = (Op.DIV, Op.MOD, Op.SHL, Op.SHR)

    def expression(depth):
        if not depth:
            return generator.choice([Param(0), Param(1), Const(generator.randrange(-9, 9))])
        op, first = generator.choice([*Op, Wrap, Select]), expression(generator.randrange(depth))
        if op is Wrap:
            return Wrap(3, generator.random() < 0.5, first)
        if op is Select:
            return Select(first, expression(0), expression(depth - 1))
        return Binary(
            op, first, Const(generator.randrange(5)) if op in by_constant else expression(depth - 1)
        )

    for _ in range(500):
        condition = Binary(Op.LT, expression(3), expression(2))
        [again] = reader().requirements(parse_condition(condition_text(condition, LOWERED)))
        values = {Param(0): generator.randrange(9), Param(1): generator.randrange(9)}
        assert evaluate(again.left, values.get) == evaluate(condition.left, values.get)
        assert evaluate(again.right, values.get) == evaluate(condition.right, values.get)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("*lock == 0", Initially(1, 0, 4, 0)),
        ("*flags == 1", Initially(0, 0, 4, 1)),
        ("flags[..] == u32::MAX", Initially(0, None, 4, 2**32 - 1)),
        ("flags[2] == -1", Initially(0, 8, 4, 2**32 - 1)),
        ("state.lock == 1", Initially(2, 0, 4, 1)),
        ("(*state).slots[1] == 7", Initially(2, 8, 4, 7)),
        ("state.slots[..] == 0", Initially(2, 4, 8, 0)),
    ],
)
def test_memory_at_launch_is_read(text, cell):
    assert list(reader().requirements(parse_condition(text))) == [cell]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("blocks = 256", "not `blocks`"),
        ("block = (16, 16", "ends too early"),
        ("block = 0", "at least 1"),
        ("block = (64, 64)", "at most 1024 threads"),
        ("block = n", "expected a constant"),
        ("block = ODD", "not plain arithmetic"),
        ("block = LOOP", "not plain arithmetic"),
        ("block = 32, block = 64", "already declared as 32"),
        ("requires m > 0", "`m` is not an integer argument"),
        ("requires n = 0", "cannot be read from `= 0`"),
        ("requires n + 1", "expected a condition"),
        ("requires scale > 0", "is a float"),
        ("requires *lock < 2", "only be given one value"),
        ("requires lock.len() == 1", "points to one value"),
        ("requires n.len() == 1", "has no length"),
        ("requires n.pow(2) == 1", "the methods are"),
        ("requires n < 1 << 9999999999", "a shift is by 0 to 128"),
        ("requires flags[..] < state.slots[..]", "only one buffer"),
        ("requires n < state.slots[..]", "only a whole buffer"),
        ("requires flags[0] < n", "only be given one value"),
        ("block = flags[..]", "expected a constant"),
        ("requires *n == 0", "not a pointer"),
        ("requires state.key == 0", "no field `key`"),
        ("requires *lock == 4294967296", "does not fit"),
        ("requires " + "(" * 1000, "at most 1000 characters"),
        ("requires " + "!" * 900 + "n", "at most 100 operators"),
    ],
)
def test_a_mistake_is_named(body, complaint):
    [found] = declared(body).complaints
    assert complaint in found.message


def test_any_text_is_read_or_refused():
    pieces = (
        "block grid requires allow = == ( ) , * & && || ! - [ ] .. . 0 7 0x n flags state lock x len é //"
    )
    pieces += " min <<"
    words, generator = pieces.split(), random.Random(1)
    refused = 0
    for _ in range(4000):
        start = generator.choice(["requires ", "block = ", "allow(", ""])
        body = start + " ".join(generator.choices(words, k=generator.randrange(8)))
        try:
            parse_comment(body)
        except InvalidComment:
            refused += 1
        declared(body)
    assert 0 < refused < 4000
