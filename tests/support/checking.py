"""Checks Rust text from end to end, with real rustc and Coq."""

import atexit
import functools
import re
import subprocess
import sys
from pathlib import Path

from cuq_lsp.analysis.analyzer import Analyzer
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import CheckName, Severity, Verdict
from cuq_lsp.rust import find_units

ROOT = Path(__file__).parents[2]
CORPUS = ROOT / "tests" / "corpus"
SAMPLES = ROOT / "samples"
CLEAN = {Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED}
RACES, EVERY_CHECK = (CheckName.RACES,), tuple(CheckName)

HEADER = """\
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
use core::arch::{asm, nvptx::*};
use core::sync::atomic::{AtomicU32, Ordering, fence};
"""

_LABEL = re.compile(r"\s*//~\s*([\w|-]+)\s*$")


def analyzer(checks=RACES):
    return _analyzer(checks)


@functools.cache
def _analyzer(checks):
    """One for the whole run, so that Coq stays warm. It stores nothing, so no test sees an earlier run."""
    shared = Analyzer(Settings(use_cache=False, time_limit=300, checks=checks))
    atexit.register(shared.close)
    return shared


def check_file(path, checks=RACES):
    [unit] = find_units(path)
    report = analyzer(checks).check(unit)
    assert not report.failures
    return report


def check_text(folder, text, checks=RACES):
    """The report of the one kernel in `text`."""
    path = folder / "kernel.rs"
    path.write_bytes(text.encode())
    [kernel] = check_file(path, checks).kernels
    return kernel


def kernel_text(parameters, body, comments=""):
    """A kernel whose body may use `t` and `b`, the thread and block index, and `i`, the global one."""
    indices = {
        "t": "_thread_idx_x()",
        "b": "_block_idx_x()",
        "i": "(_block_idx_x() * _block_dim_x() + _thread_idx_x())",
    }
    lets = "".join(
        f"let {name} = {value} as usize;\n"
        for name, value in indices.items()
        if re.search(rf"\b{name}\b", body)
    )
    signature = f'#[unsafe(no_mangle)]\npub unsafe extern "ptx-kernel" fn kernel({parameters})'
    return f"{HEADER}{comments}\n{signature} {{\nunsafe {{\n{lets}{body}\n}}\n}}\n"


def alarms(kernel):
    return [
        diagnostic for diagnostic in kernel.diagnostics if diagnostic.severity is not Severity.INFORMATION
    ]


def fixed(text, kernel, title):
    fix = next(
        fix for diagnostic in kernel.diagnostics for fix in diagnostic.fixes if fix.title.startswith(title)
    )
    return apply_edits(text, fix.edits)


def labelled(path):
    """The file without its `//~ code` labels, and the codes that may stand on each line."""
    lines = path.read_text().split("\n")
    labels = {
        n: set(match[1].split("|")) for n, line in enumerate(lines, 1) if (match := _LABEL.search(line))
    }
    return "\n".join(_LABEL.sub("", line) for line in lines), labels


def cuq(*arguments, **options):
    command = [sys.executable, "-m", "cuq_lsp", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
