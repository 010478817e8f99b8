"""The grammar reads what rustc prints, and fails cleanly on anything else."""

import contextlib
import random
from dataclasses import replace
from pathlib import Path

import pytest

from cuq_lsp.base.spans import Span
from cuq_lsp.ir.module import Module
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.crate import Crate, allocations
from cuq_lsp.mir.flow import Graph
from cuq_lsp.mir.parser import parse_operand, parse_statement, parse_terminator, parse_type
from cuq_lsp.mir.types import named
from tests.support.lowering import compile_file, compile_text, kernel_source, refusals

TESTS = Path(__file__).parents[1]


def read_whole(text):
    """Parses every piece of every item, and gives the lines of code."""
    lines = []
    for item in Crate(text).items:
        if item.value is None:
            blocks = Graph(0, lambda number, item=item: item.block(number).targets.values()).order
            for block in map(item.block, blocks):
                lines += [line.code for line in block.lines if line.statement]
                lines += [block.last.code] if block.terminator else []
        assert all(item.local_type(local) for local in item.locals)
    return lines


@pytest.mark.slow
def test_every_function_of_the_corpus_is_read():
    files = sorted(TESTS.glob("corpus/*/*.rs"))
    assert len(files) > 70
    assert all(read_whole(compile_file(path).mir) for path in files)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        (
            "&'a mut [std::option::Option<(u8, f32)>; ValTree(Leaf(0x04): usize)]",
            "&mut [core::option::Option<(u8, f32)>; 4]",
        ),
        ("<I as core::iter::Iterator>::Item", "<I as core::iter::Iterator>::Item"),
        ("*const (dyn for<'x> Tr<'x, Out = u8> + 'static)", "*const dyn Tr<Out, u8>"),
        ("for<'a> unsafe extern \"C\" fn(&'a u8, ...) -> ! {m::f::<N/#1>}", "fn m::f<N/#1>"),
        ("(*const u8) is !null", "*const u8"),
        ("r#type::Größe#1<ValTree(Leaf(0xff): i8)>", "type::Größe#1<-1>"),
        ("fn() -> fn(u8) -> u8 {pick}", "fn pick"),
        ("&{k::{closure#0} closure_kind_ty=i8 closure_sig_as_fn_ptr_ty=fn() {f} upvar_tys=()}", "&{closure}"),
    ],
)
def test_types(text, meaning):
    assert str(parse_type(text)) == meaning


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("const ConstValue(Scalar(0x3fc00000): f32)", mir.RawConstant(0x3FC00000, named("f32"))),
        ("const ConstValue(Scalar(alloc7+0x10): u8)", mir.AllocationAddress("alloc7", 16, named("u8"))),
        (
            "const ConstValue(Slice { alloc_id: alloc1, meta: 5 }: u8)",
            mir.StoredConstant("alloc1", 0, 5, named("u8")),
        ),
        (
            "const ValTree(Branch([ValTree(Leaf(0x61): u8), ValTree(Leaf(0x62): u8)]): &str)",
            mir.Text(b"ab", parse_type("&str")),
        ),
        ("ConstValue(ZeroSized: fn(Opaque(DefId(0:1 ~ a))) {m::f})", mir.FunctionItem(named("m::f"))),
        ("no_retag copy (*_3)[-1 of 2]", mir.Place(3, (mir.Deref(), mir.ConstantIndex(-1)))),
    ],
)
def test_operands(text, expected):
    assert parse_operand(text) == expected


@pytest.mark.parametrize(("operator", "constant"), [("SizeOf", "SIZE"), ("AlignOf", "ALIGN")])
def test_an_older_compiler_s_operator_is_a_newer_one_s_constant(operator, constant):
    newer = parse_statement(f"_1 = const <[u8] as core::mem::SizedTypeProperties>::{constant}")
    assert parse_statement(f"_1 = {operator}([u8])") == newer


def test_scopes_spans_and_allocations(tmp_path):
    items = "static mut DATA: [u16; 2] = [1, 258];\nfn put(n: u16) {\n\tunsafe { DATA[0] = n }\n}"
    compiled = compile_text(tmp_path, kernel_source("", "put(3);", items))
    [body] = Crate(compiled.mir).named("kernel")
    blocks = map(body.block, Graph(0, lambda number: body.block(number).targets.values()).order)
    [store] = [line for block in blocks for line in block.lines if line.code.startswith("(*")]
    file = str(compiled.unit.root)
    assert store.span == Span(file, 7, 11, 7, 22)
    assert [(call.callee, call.span) for call in body.inlined_calls(store.scope)] == [
        ("put", Span(file, 11, 1, 11, 7))
    ]
    assert [(each.static, each.content) for each in allocations(body).values()] == [("DATA", b"\1\0\2\1")]


def test_an_unreadable_body_costs_only_the_kernels_that_reach_it(tmp_path):
    text = """#![no_std]
    #[inline(never)] fn helper(p: &mut u32) { *p = 77 }
    pub fn reaches(p: &mut u32) { helper(p) }
    pub fn apart(p: &mut u32) { *p = 1 }"""
    compiled = compile_text(tmp_path, text)
    lowerer = Lowerer(
        replace(
            compiled, mir=compiled.mir.replace("const ConstValue(Scalar(0x0000004d): u32)", "novel ?? syntax")
        )
    )
    found = {source.name: refusals(lowerer.lower(source)) for source in compiled.kernels}
    assert found == {"reaches": ["unfamiliar MIR (cannot read `(*_1) = novel ?? syntax`)"], "apart": []}


def test_deep_nesting_is_refused():
    with pytest.raises(mir.MirError, match="nested more than"):
        parse_type("&" * 5000 + "u8")


def damage(text, chance):
    start = chance.randrange(len(text))
    other = chance.randrange(len(text))
    piece = chance.choice(
        ["", text[other : other + chance.randint(1, 12)], chance.choice("()<>[]{}\"'\\_0:-\n")]
    )
    return text[:start] + piece + text[start + chance.randint(0, 4) :]


def test_damaged_lines_are_read_or_refused():
    lines = sorted(set(read_whole(compile_file(TESTS / "corpus/reports/string_bytes_total.rs").mir)))
    chance, refused = random.Random(1), 0
    for _ in range(1500):
        line = chance.choice(lines)
        try:
            (parse_statement if " = " in line else parse_terminator)(damage(line, chance))
        except mir.MirError:
            refused += 1
    assert 500 < refused < 1500


def test_damaged_ir_is_lowered_or_refused():
    compiled = compile_file(TESTS / "corpus/lowering/drop_after_call_once.rs")
    [source], chance, lowered = compiled.kernels, random.Random(3), 0
    for _ in range(300):
        with contextlib.suppress(CannotLower):
            lowered += bool(
                Lowerer(replace(compiled, ir=Module(damage(compiled.ir._text, chance)))).lower(source)
            )
    assert lowered > 150


def test_damaged_files_are_lowered_or_refused():
    compiled = compile_file(TESTS / "corpus/indexing/vector_add.rs")
    [source], chance, lowered = compiled.kernels, random.Random(2), 0
    for _ in range(300):
        with contextlib.suppress(CannotLower):
            lowerer = Lowerer(replace(compiled, mir=damage(compiled.mir, chance)))
            lowered += bool(lowerer.fingerprint(source) and lowerer.lower(source))
    assert lowered > 150


def test_older_compilers_print_offset_of_as_an_operator():
    statement = parse_statement("_1 = OffsetOf(Padded, [(0, 1), (2, 3)])")
    assert statement.value == mir.OffsetOf(parse_type("Padded"), ((0, 1), (2, 3)))
