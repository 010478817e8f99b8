"""Kernels whose verdict depends on what the compiler emits, or on what it may do."""

import functools
import re
from pathlib import Path

import pytest

from cuq_lsp.report.findings import Code, Severity
from tests.support.checking import alarms, check_file, check_text, kernel_text
from tests.support.projects import dialect_package, manifest, write_files

KERNELS = Path(__file__).with_name("kernels")
# The comment gives the verdict, then the code of each diagnostic.
EXPECTED = re.compile(r"^// expect: (.*?)$.*? fn (\w+)", re.MULTILINE | re.DOTALL)


@functools.cache
def reports(path):
    return {kernel.name: kernel for kernel in check_file(path).kernels}


def outcome(kernel):
    assert all(each.confirmed for each in kernel.diagnostics if each.trace)
    return " ".join([kernel.verdict, *sorted({each.code for each in kernel.diagnostics})])


def in_crate(folder, source, settings=""):
    package = manifest("kernels", f"[workspace]\n[package.metadata.cuq]\n{settings}")
    [kernel] = check_file(write_files(folder, {"Cargo.toml": package, "src/lib.rs": source})).kernels
    return kernel


@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        ("asm_comment.rs", "k", "violation data-race"),
        ("const_lock.rs", "k", "violation data-race"),
        ("inline_ptx.rs", "pure_load", "bounded compiler-hazard"),
        ("inline_ptx.rs", "unaligned_two_sites", "proved"),
        ("inline_ptx.rs", "half_and_half2", "proved"),
        ("inline_ptx.rs", "llvm_barrier", "proved"),
        ("mut_reference_in_helper.rs", "rounds", "bounded compiler-hazard"),
        ("swapped_fences.rs", "swapped", "proved"),
        *(
            pytest.param(path.name, name, expected, marks=pytest.mark.slow)
            for path in sorted(KERNELS.glob("*.rs"))
            for expected, name in EXPECTED.findall(path.read_text())
        ),
    ],
)
def test_a_lone_file(file, name, expected):
    kernel = reports(KERNELS / file)[name]
    assert outcome(kernel) == expected, kernel.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "name", "title"),
    [
        ("non_coherent.rs", "behind_a_barrier", "Use an ordinary load"),
        ("non_coherent.rs", "uniform_load", "Use an ordinary load"),
        ("options.rs", "nomem_barrier", "Tell the compiler that it touches memory"),
        ("sunk_loads.rs", "used_in_a_branch", "Write the fence in PTX"),
    ],
)
def test_fixes(file, name, title):
    [diagnostic] = reports(KERNELS / file)[name].diagnostics
    assert [fix.title for fix in diagnostic.fixes] == [title]


@pytest.mark.slow
def test_the_proof_of_a_lone_file_says_that_it_excludes_a_copied_barrier():
    [kernel] = reports(KERNELS / "duplicated_barrier.rs").values()
    assert outcome(kernel) == "proved compiler-hazard"
    assert "the build does not copy barriers" in [each.text for each in kernel.assumptions]


@pytest.mark.slow
def test_a_duplicated_barrier_spoils_the_proof_of_an_optimised_crate(tmp_path):
    kernel = in_crate(tmp_path, (KERNELS / "duplicated_barrier.rs").read_text())
    assert outcome(kernel) == "bounded compiler-hazard"
    assert kernel.diagnostics[0].severity is Severity.WARNING


@pytest.mark.slow
@pytest.mark.parametrize(
    ("barrier", "second_test", "expected"),
    [
        ("bar.sync", "t < n", "bounded compiler-hazard"),
        ("bar.sync", "t % 3 == 0", "proved"),
        ("barrier.sync", "t < n", "proved"),
    ],
)
def test_llvm_copies_a_barrier_in_assembly_between_equal_tests(tmp_path, barrier, second_test, expected):
    body = f'if t < n {{ *a.add(t) = 1; }}\nasm!("{barrier} 0;");\nif {second_test} {{ *out.add(t) = *a; }}'
    source = kernel_text("a: *mut u32, out: *mut u32, n: usize", body, "// cuq: block = 64, grid = 1")
    kernel = in_crate(tmp_path, source, 'target-cpu = "sm_80"')
    assert outcome(kernel) == expected
    assert all(each.fixes[0].title == "Use an unaligned barrier" for each in kernel.diagnostics)


@pytest.mark.slow
def test_swapped_fences_are_too_weak_from_sm_100(tmp_path):
    kernel = in_crate(tmp_path, (KERNELS / "swapped_fences.rs").read_text(), 'target-cpu = "sm_100"')
    assert outcome(kernel) == "violation weak-ordering"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("// cuq: requires", "// cuq: target = sm_100, requires", "violation weak-ordering"),
        ("use core::arch", '// cuq: Target="sm_100a";\nuse core::arch', "violation weak-ordering"),
        ("// cuq: requires", "// cuq: target = sm_80, target = sm_100, requires", "proved invalid-comment"),
        ("// cuq: requires", "// cuq: target = hopper\n// cuq: requires", "proved invalid-comment"),
    ],
)
def test_a_comment_names_the_target_of_a_lone_file(tmp_path, old, new, expected):
    source = (KERNELS / "swapped_fences.rs").read_text().replace(old, new)
    assert outcome(check_text(tmp_path, source)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "constraints", "options", "is_hazard"),
    [
        ("bar.sync 0; ld.u32 $0, [$1];", ",~{memory}", "", False),
        ("bar.sync 0; ld.u32 $0, [$1];", "", "", True),
        ("ld.u32 $0, [$1];", "", "register_only", True),
        ("ld.u32 $0, [$1];", "", "", False),
    ],
)
def test_the_options_of_cuda_oxide(tmp_path, template, constraints, options, is_hazard):
    arguments = f'b"{template}", b"=r,l,r{constraints}", b"{options}", a.add(63 - t), 0u32'
    source = f"""
        use cuda_device::*;
        // cuq: block = 64, grid = 1
        #[kernel]
        unsafe fn exchange(a: *mut u32, out: *mut u32) {{
            let t = threadIdx_x() as usize;
            *a.add(t) = 1;
            {"" if "bar" in template else "sync_threads();"}
            *out.add(t) = ptx::__ptx_asm_out_2({arguments});
        }}
        fn main() {{}}"""
    [kernel] = check_file(dialect_package(tmp_path, "cuda-device", source, "src/main.rs")).kernels
    assert [each.code for each in alarms(kernel)] == [Code.COMPILER_HAZARD] * is_hazard
    assert kernel.verdict == ("bounded" if is_hazard else "proved"), kernel.detail
