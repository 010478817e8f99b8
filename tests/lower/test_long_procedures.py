"""An attempt at lowering may skip a long procedure, but never the one that gives the kernel."""

from cuq_lsp.lower import Lowerer
from cuq_lsp.lower.interpreter import walker
from tests.support.checking import kernel_text
from tests.support.lowering import compile_text, refusals

STIR = """#[inline(never)]
fn stir(state: &mut [u32; 4], word: u32) {
    state[word as usize % 4] ^= state[0].rotate_left(7).wrapping_add(word);
}
"""
BODY = """let (mut state, mut late) = ([1, 2, 3, 4], [0u32; 8]);
stir(&mut state, *out);
stir(&mut state, 5);
late[state[1] as usize % 8] = state[2];
*out = late[3];"""


def test_skipping_changes_nothing_in_the_kernel(tmp_path, monkeypatch):
    compiled = compile_text(tmp_path, kernel_text("out: *mut u32", BODY) + STIR)
    whole = Lowerer(compiled).lower(compiled.kernels[0])
    entered = []
    monkeypatch.setattr(walker, "_LONG_PROCEDURE", 0)
    monkeypatch.setattr(walker, "note_unwritten_locals", entered.append)
    assert Lowerer(compiled).lower(compiled.kernels[0]).kernel == whole.kernel
    assert not refusals(whole) and any(machine.has_skipped for machine in entered)
