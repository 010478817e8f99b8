"""The table against the PTX that the installed rustc emits."""

import re
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.stmt import Scope
from cuq_lsp.lower.backend import OPERATIONS, ORDERINGS, Request, emitted, is_valid, valid_neighbours
from cuq_lsp.rust.flags import NVPTX
from cuq_lsp.rust.model import Backend, Dialect
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.build import strong

INSTRUCTION = re.compile(r"^\s*((?:atom|fence|membar|(?:ld|st)(?=\.(?:vol|rel|acq)))[\w.]*)", re.MULTILINE)


def requests():
    for operation in sorted(OPERATIONS):
        widths = [0] if operation == "fence" else [1, 2, 4, 8]
        choices = product(ORDERINGS, repeat=1 + (operation == "compare_exchange"))
        for orderings, width in product(choices, widths):
            if is_valid(operation, orderings):
                yield Request(operation, width, orderings)


def function(number, request):
    orderings = ", ".join(request.orderings)
    if request.operation == "fence":
        return f"#[unsafe(no_mangle)] pub fn f{number}() {{ fence({orderings}) }}"
    bits = 8 * request.width
    values = {"load": "", "compare_exchange": "x, y, "}.get(request.operation, "x, ")
    signature = f"f{number}(a: &AtomicU{bits}, x: u{bits}, y: u{bits}) -> impl Sized"
    return f"#[unsafe(no_mangle)] pub fn {signature} {{ a.{request.operation}({values}{orderings}) }}"


def compile_to_ptx(folder, sm, chosen, ptx=0):
    """The atomic instructions of each request without their types, or None if rustc fails."""
    toolchain = find_toolchain(Path.cwd())
    sysroot = nvptx_sysroot(toolchain, Budget(), lambda _: None)
    header = "#![no_std]\nuse core::sync::atomic::{*, Ordering::*};\n"
    (folder / "a.rs").write_text(header + "\n".join(function(n, each) for n, each in enumerate(chosen)))
    command = [toolchain.rustc, "a.rs", "--crate-type=lib", "--edition=2021", "--emit=asm", "-Copt-level=1"]
    command += [f"--target={NVPTX}", f"--sysroot={sysroot}", f"-Ctarget-cpu=sm_{sm}", "--cap-lints=allow"]
    command += ["-Zmerge-functions=disabled", "-Ccodegen-units=1"]
    command += [f"-Ctarget-feature=+ptx{ptx}"] if ptx else []
    if subprocess.run(command, cwd=folder, env=toolchain.environment(), capture_output=True).returncode:
        return None
    bodies = re.findall(r"^\.visible \.func[^\n]* f(\d+)\((.*?)^}", (folder / "a.s").read_text(), re.M | re.S)
    return {
        chosen[int(number)]: [re.sub(r"\.[bus]\d+$", "", name) for name in INSTRUCTION.findall(body)]
        for number, body in bodies
    }


def stock(sm):
    toolchain = find_toolchain(Path.cwd())
    if sm < toolchain.default_sm():
        pytest.skip(f"this rustc no longer targets sm_{sm}")
    return Backend(llvm=toolchain.llvm, sm=sm)


@pytest.mark.parametrize(
    ("sm", "ptx"), [(30, 0), (60, 0), (70, 0), (80, 87), (90, 0), (90, 85), (90, 86), (100, 0), (120, 0)]
)
def test_the_table_is_what_rustc_emits(tmp_path, sm, ptx):
    backend = replace(stock(sm), ptx=ptx)
    expected = {
        request: entry.ptx.removesuffix(" in a loop").split("; ")
        for request in requests()
        if not (entry := emitted(backend, request)).error
    }
    assert compile_to_ptx(tmp_path, sm, list(expected), ptx) == expected


@pytest.mark.parametrize("asked", [Request("load", 4, ("Acquire",)), Request("store", 4, ("SeqCst",))])
def test_what_the_table_refuses_does_not_compile(tmp_path, asked):
    assert "below sm_70" in emitted(stock(60), asked).error
    assert compile_to_ptx(tmp_path, 60, [asked]) is None


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize(("llvm", "sm"), [(20, 80), (22, 60), (22, 80), (22, 100), (23, 80)])
def test_qualifiers_agree_with_the_text_and_every_loss_is_explained(dialect, llvm, sm):
    for request in requests():
        entry = emitted(Backend(dialect, llvm, sm), request)
        parts = [part for part in (entry.before, entry.strong, entry.after) if part]
        for part, text in zip(parts, entry.ptx.split("; "), strict=True):
            named = re.search(r"acquire|release|acq_rel|\bsc\b|membar|$", text)[0]
            assert part.order.value == {"": "relaxed", "membar": "sc"}.get(named, named)
        releases = entry.strong.order.releases or entry.before
        acquires = entry.strong.order.acquires or entry.after
        is_weaker = (request.releases and not releases) or (request.acquires and not acquires)
        assert bool(entry.caveat) == bool(is_weaker), request


def test_llvm_23_keeps_the_ordering_of_swap():
    unlock = Request("swap", 4, ("Release",))
    assert emitted(Backend(llvm=22), unlock).strong == strong("relaxed")
    assert emitted(Backend(llvm=23), unlock).strong == strong("release", "sys")


def test_cuda_oxide_fences_an_update_at_its_own_scope():
    entry = emitted(Backend(Dialect.OXIDE), Request("fetch_add", 4, ("Release",), Scope.CTA))
    assert (entry.before, entry.strong, entry.after) == (
        strong("acq_rel", "cta"),
        strong("relaxed", "cta"),
        None,
    )


def test_valid_neighbours():
    assert valid_neighbours("load", ["Release"]) == ("Acquire",)
    assert valid_neighbours("store", ["AcqRel"]) == ("Release",)
    assert valid_neighbours("compare_exchange", ["Release", "Release"]) == ("Release", "Acquire")
