"""A lowering that differs from rustc's IR gives no kernel, and a toolchain that is misread gives no check."""

from dataclasses import replace

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.ir.module import Module
from cuq_lsp.lower import CannotLower, Lowerer, self_test
from cuq_lsp.lower.interpreter import calls
from cuq_lsp.lower.interpreter.primitive import nothing
from cuq_lsp.rust import BuildFailed, flags
from tests.support.lowering import compile_text, kernel_source

ITEMS = """
struct Guard(*mut u32);
impl Drop for Guard { fn drop(&mut self) { unsafe { *self.0 += 1 } } }
#[inline(never)] fn helper(p: *mut u32) { unsafe { *p = 2 } }
"""
BODY = "let _guard = Guard(p); helper(p); _syncthreads(); flag.store(1, Ordering::Release);"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    source = kernel_source("p: *mut u32, flag: &AtomicU32", BODY, ITEMS)
    return compile_text(tmp_path_factory.mktemp("opinion"), source)


def lower(compiled):
    return Lowerer(compiled).lower(compiled.kernels[0])


@pytest.mark.parametrize(
    "unseen",
    [
        "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)",
        "%old = atomicrmw add ptr %p, i32 1 monotonic, align 4",
        "fence seq_cst",
        "call void @_RNvCs1_7kernels5other()",
        'call void asm sideeffect "membar.gl;", ""()',
    ],
)
def test_what_only_the_ir_has_is_a_fault(compiled, unseen):
    kernel = compiled.ir.functions["kernel"].text
    changed = kernel.replace("\nstart:\n", f"\nstart:\n  {unseen}\n")
    with pytest.raises(CannotLower, match="a fault in Cuq"):
        lower(replace(compiled, ir=Module(compiled.ir._text.replace(kernel, changed))))


def test_a_skipped_drop_is_a_fault(compiled):
    assert lower(compiled).kernel.body
    with pytest.raises(CannotLower, match="a fault in Cuq"):
        lower(replace(compiled, mir=compiled.mir.replace("drop(_3)", "goto")))


@pytest.mark.parametrize("name", ["syncthreads", "atomic_store"])
def test_a_primitive_that_loses_its_synchronisation_is_a_fault(compiled, name, monkeypatch):
    real = calls.primitive_for
    monkeypatch.setattr(calls, "primitive_for", lambda path: nothing if path.name == name else real(path))
    with pytest.raises(CannotLower, match=f"`{name}` synchronises"):
        lower(compiled)


def test_a_toolchain_is_tried_once(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(self_test, "cache_folder", lambda _: tmp_path)
    self_test.try_toolchain(compiled, Budget())
    monkeypatch.setattr(self_test, "compile_unit", None)
    self_test.try_toolchain(compiled, Budget())
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("lost", ["-Zverbose-internals", "-Zfewer-names=no", "-Cdebuginfo=2"])
def test_a_toolchain_that_prints_otherwise_is_refused(compiled, lost, tmp_path, monkeypatch):
    monkeypatch.setattr(self_test, "cache_folder", lambda _: tmp_path)
    printing = [flag.replace("=no", "=yes") if flag == lost else flag for flag in flags.FOR_ANALYSIS]
    monkeypatch.setattr(flags, "FOR_ANALYSIS", [flag for flag in printing if flag != lost])
    with pytest.raises(BuildFailed, match=r"known answers, (it stopped|some values|rustc|the MIR|its)"):
        self_test.try_toolchain(compiled, Budget())
    assert not list(tmp_path.iterdir())
