"""Each function in `cases/` must do in the kernel language what it does when compiled for this machine."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from cuq_lsp.lower import Lowerer
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.lowering import compile_file, launch, refusals

FOLDER = Path(__file__).parent / "cases"
CASES = [
    (path.stem, name)
    for path in sorted(FOLDER.glob("*.rs"))
    for name in re.findall(r"^pub fn (\w+)", path.read_text("utf-8"), re.MULTILINE)
]
INPUTS = [(0, 0), (1, 2), (3, 1), (4, 4), (7, 3), (6, 9)]
WORDS = [(index + 1) * 2654435761 % 2**32 for index in range(16)]


@functools.cache
def native_results():
    """By file, function and inputs: whether it panicked, and the words that it left."""
    modules = "".join(f'#[path = r"{path}"] mod {path.stem};\n' for path in FOLDER.glob("*.rs"))
    cases = ", ".join(f"{module}::{name}" for module, name in CASES)
    main = f"""{modules}
    fn main() {{
        let cases: [fn(&mut [u32], u32, u32); {len(CASES)}] = [{cases}];
        for case in cases {{ for (a, b) in {INPUTS} {{
            let mut words: [u32; 16] = {WORDS};
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(&mut words, a, b)));
            println!("{{}} {{:?}}", failed.is_err() as u8, words);
        }} }}
    }}"""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "main.rs"), Path(folder, "main")
        source.write_text(main, encoding="utf-8")
        flags = ["--edition=2024", "--cap-lints=allow", "-Coverflow-checks=off", "-o", program]
        subprocess.run([find_toolchain(FOLDER).rustc, source, *flags], check=True)
        lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout.splitlines()
    keys = [(*case, inputs) for case in CASES for inputs in INPUTS]
    numbers = ([*map(int, re.findall(r"\d+", line))] for line in lines)
    return {key: (bool(failed), words) for key, (failed, *words) in zip(keys, numbers, strict=True)}


@functools.cache
def lowerer_for(module):
    compiled = compile_file(FOLDER / f"{module}.rs")
    return Lowerer(compiled), {source.name: source for source in compiled.kernels}


@pytest.mark.parametrize(("module", "name"), CASES)
def test_lowered_function_does_what_native_code_does(module, name):
    lowerer, sources = lowerer_for(module)
    lowered = lowerer.lower(sources[name])
    assert refusals(lowered) == []
    for a, b in INPUTS:
        result = launch(lowered, words=WORDS, a=a, b=b, **{"xs.len()": len(WORDS)})
        outcome = bool(result.stopped), [result.read(0, 4 * index) for index in range(len(WORDS))]
        assert outcome == native_results()[module, name, (a, b)], f"for a = {a}, b = {b}"
