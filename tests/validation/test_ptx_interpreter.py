"""Generated programs have one value: natively, and as optimised PTX in the interpreter.

That tests the interpreter, and that the two targets agree on the layouts that the generator uses.
"""

import pytest

from cuq_lsp.kernel.program import Launch, Thread
from tests.validation.emitted.kernels import emitted_ptx
from tests.validation.emitted.lowered_thread import joined, split
from tests.validation.generator.programs import generate
from tests.validation.native import native_values
from tests.validation.ptx.actions import End
from tests.validation.ptx.module import Module
from tests.validation.ptx.thread import PtxThread, argument_address
from tests.validation.verdicts import HEADER

KERNEL = """#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn k{0.seed}(out: *mut u32, a: u32, b: u32) {{
    unsafe {{ *out = {0.entry}(a, b) }}
}}
"""


def interpreted_value(module, program):
    thread = PtxThread(module, Launch((1, 1, 1), (1, 1, 1), ()), Thread(0, 0), lambda: None)
    arguments = [split(argument_address(0), 8), *(split(each, 4) for each in program.inputs)]
    code, answer = thread.run(f"k{program.seed}", arguments), None
    while not isinstance(action := code.send(answer), End):
        if action.buffer == ("argument", 0):
            return action.written(0) % 2**32
        variable = module.variables[action.buffer[1]]
        answer = joined([*variable.contents.ljust(variable.size, b"\0")[action.offset :][: action.width]])
    return action


def disagreements(seeds, folder):
    programs = [generate(seed) for seed in seeds]
    path = folder / "programs.rs"
    path.write_text(HEADER + "".join(each.text + KERNEL.format(each) for each in programs), encoding="utf-8")
    module = Module(emitted_ptx(path))
    values = zip(programs, native_values(programs, folder), strict=True)
    return {each.seed: found for each, value in values if (found := interpreted_value(module, each)) != value}


@pytest.mark.slow
def test_ptx_computes_what_native_code_does(tmp_path):
    assert disagreements(range(100), tmp_path) == {}
