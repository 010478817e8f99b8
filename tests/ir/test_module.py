"""Symbols and debug information, as the installed rustc writes them."""

import pytest

from cuq_lsp.ir.errors import IrError
from cuq_lsp.ir.module import Effect, Kind
from cuq_lsp.ir.symbols import demangle
from tests.support.lowering import compile_text, kernel_source

ITEMS = """
trait Shape<T> { #[inline(never)] fn provided(&self) {} fn größe(&self); }
struct Grid<'a, T: ?Sized, const N: i8, const B: bool>(&'a T);
impl<T: ?Sized, const N: i8> Shape<[u8; 2]> for Grid<'_, T, N, true> { #[inline(never)] fn größe(&self) {} }
#[inline(never)] fn any<T: ?Sized>() {}
core::arch::global_asm!(".shared .b8 cells[{}];", const 4 * 8);
"""
BODY = """
{ #[inline(never)] fn twice() {} twice(); }
{ #[inline(never)] fn twice() {} twice(); }
Grid::<str, -3, true>("").größe();
Grid::<str, -3, true>("").provided();
any::<(for<'a> unsafe extern "C" fn(&'a u8) -> !, *const dyn Iterator<Item = [u8; 3]>, &mut [char])>();
flag.store(1, Ordering::Release);
asm!("// @not_a_call(");
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compile_text(tmp_path_factory.mktemp("ir"), kernel_source("flag: &AtomicU32", BODY, ITEMS)).ir


def test_symbols_name_their_items(module):
    items = {str(each.item): each.item for each in module.functions.values() if each.item.crate == "kernels"}
    paths = {"kernel", "kernel::twice", "kernel::twice#1", "{impl#0}::größe", "Shape::provided", "any"}
    assert items.keys() == {f"kernels::{path}" for path in paths}
    method = items["kernels::{impl#0}::größe"]
    assert (str(method.trait), method.owner) == ("kernels::Shape", "Grid")


def test_generic_arguments_come_with_their_constants(module):
    [method] = module.functions_named("größe")
    assert method.subprogram.argument_names == ["str", "-3"]


def test_atomics_and_assembly_are_effects(module):
    effects = module.functions["kernel"].effects
    assert effects.count(Effect(Kind.ASSEMBLY)) == 1
    assert Effect(Kind.ATOMIC) in effects
    assert ".shared .b8 cells[32];" in module.assembly


@pytest.mark.parametrize("symbol", ["_R", "_RNvC", "_RINvC1a1fW", "_R?"])
def test_a_symbol_of_another_form_is_refused(symbol):
    with pytest.raises(IrError):
        demangle(symbol)
