"""Compiles Rust text with the real rustc, lowers it, and runs the result."""

import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Initially, Launch
from cuq_lsp.kernel.stmt import Assume, Because, Unsupported
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.lower import Lowerer
from cuq_lsp.rust import Unit, compile_unit
from cuq_lsp.rust.toolchain import find_toolchain
from cuq_lsp.search.run import run

# A case is a `pub fn(xs: &mut [u32], a: u32, b: u32)`, and is run on these.
WORDS = [(index + 1) * 2654435761 % 2**32 for index in range(16)]
INPUTS = [(0, 0), (1, 2), (3, 1), (4, 4), (7, 3), (6, 9)]


def compile_file(path):
    return compile_unit(Unit(path.resolve()), Budget())


def compile_text(folder, text):
    path = folder / "kernel.rs"
    path.write_text(text, encoding="utf-8")
    return compile_file(path)


def lower_text(folder, text):
    compiled = compile_text(folder, text)
    [source] = compiled.kernels
    return wrapping(Lowerer(compiled).lower(source))


def wrapping(lowered):
    """With nothing assumed about overflow, so exactly as a release build runs."""
    offers = [each for each in of_kind(lowered, Assume) if each.because is Because.OVERFLOW]
    body = rewrite(lowered.kernel.body, lambda each: () if each in offers else (each,))
    return replace(lowered, kernel=replace(lowered.kernel, body=body))


def of_kind(lowered, kind):
    return [stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, kind)]


def refusals(lowered):
    """Why each `Unsupported` is there."""
    return [lowered.origins[stmt.site].operation for stmt in of_kind(lowered, Unsupported)]


def launch(lowered, threads=1, words=(), **arguments):
    """Runs one block. `words` fills the first buffer, and an argument that is not given is 0."""
    values = tuple(arguments.get(name, 0) for name in lowered.param_names)
    memory = tuple(Initially(0, 4 * index, 4, word) for index, word in enumerate(words))
    return run(lowered.kernel, Launch((1, 1, 1), (threads, 1, 1), values, memory))


def kernel_source(parameters, body, items=""):
    return f"""#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
use core::arch::{{asm, nvptx::*}};
use core::sync::atomic::{{AtomicU32, Ordering, fence}};
{items}
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn kernel({parameters}) {{ unsafe {{
{body}
}} }}
"""


def cases_in(files):
    pattern = re.compile(r"^pub fn (\w+)", re.MULTILINE)
    return [(path.stem, name) for path in files for name in pattern.findall(path.read_text("utf-8"))]


def outcome_of(lowered, a, b):
    """Whether a case panics in the kernel language, and the words that it leaves."""
    result = launch(lowered, words=WORDS, a=a, b=b, **{"xs.len()": len(WORDS)})
    return bool(result.stopped), [result.read(0, 4 * index) for index in range(len(WORDS))]


def native_results(files, inputs=INPUTS, overflow_checks=False):
    """The same for each case compiled for this machine, by file, function and inputs."""
    cases = cases_in(files)
    modules = "".join(f'#[path = r"{path}"] mod {path.stem};\n' for path in files)
    main = f"""{modules}
    fn main() {{
        let cases: [fn(&mut [u32], u32, u32); {len(cases)}] = [{", ".join(map("::".join, cases))}];
        for case in cases {{ for (a, b) in {inputs} {{
            let mut words: [u32; 16] = {WORDS};
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(&mut words, a, b)));
            println!("{{}} {{:?}}", failed.is_err() as u8, words);
        }} }}
    }}"""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "main.rs"), Path(folder, "main")
        source.write_text(main, encoding="utf-8")
        flags = ["--edition=2024", "--cap-lints=allow", "-o", program]
        flags.append(f"-Coverflow-checks={'on' if overflow_checks else 'off'}")
        subprocess.run([find_toolchain(files[0].parent).rustc, source, *flags], check=True)
        lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout.splitlines()
    keys = [(*case, pair) for case in cases for pair in inputs]
    numbers = ([*map(int, re.findall(r"\d+", line))] for line in lines)
    return {key: (bool(failed), words) for key, (failed, *words) in zip(keys, numbers, strict=True)}
