import pickle

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.text import excerpt
from cuq_lsp.rust import (
    BuildFailed,
    CompileError,
    ToolMissing,
    Unit,
    compile_optimised,
    compile_unit,
    find_units,
    modules,
)
from cuq_lsp.rust.probe import probe_rust
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.projects import DEVICE_CRATE, compile_only_unit, holds, kernel, write_files


def compile_text(folder, text):
    return compile_only_unit(write_files(folder, {"k.rs": text}) / "k.rs")


def names(compiled):
    return [each.mir_path for each in compiled.kernels]


def test_kernels_are_those_that_the_compiler_kept(tmp_path):
    source = (
        f"{DEVICE_CRATE}{kernel('outer')}"
        f"mod inner {{ {kernel('nested', 'fn helper() {} (|| helper())()')} }}\n"
        f"#[cfg(any())]\n{kernel('absent')}pub fn plain() {{}}\n// {kernel('commented')!r}\n"
    )
    assert names(compile_text(tmp_path, source)) == ["outer", "inner::nested"]


def test_a_kernel_from_a_macro_is_shown_at_its_call(tmp_path):
    source = f"""{DEVICE_CRATE}
macro_rules! fill {{
    ($($name:ident: $type:ty),*) => {{ $(
        // cuq: block = 32
        #[unsafe(no_mangle)]
        pub unsafe extern "ptx-kernel" fn $name(out: *mut $type) {{ fn zero() {{}} unsafe {{ *out = 0 }} }}
    )* }};
}}
// cuq: grid = 1
fill!(bytes: u8, words: u32);
"""
    compiled = compile_text(tmp_path, source)
    assert [excerpt(source, each.name_span) for each in compiled.kernels] == ["bytes", "words"]
    assert [comment.body for comment in compiled.kernels[1].comments] == ["block = 32", "grid = 1"]


def test_a_kernel_whose_header_the_parser_cannot_read_is_not_lost(tmp_path):
    source = f"""#![crate_name = "own"]
{DEVICE_CRATE}
macro_rules! fill {{
    ($($word:tt)*) => {{
        #[unsafe(no_mangle)] pub extern "ptx-kernel" fn $($word)* (n: u32) {{ fn inner() {{}} }} }};
}}
macro_rules! define {{
    ($name:ident $parameters:tt $body:block) => {{
        #[unsafe(no_mangle)] pub extern "ptx-kernel" fn $name $parameters -> () $body }};
}}
fill!(pasted);
define!(spliced (n: u32) {{}});
"""
    assert sorted(names(compile_text(tmp_path, source))) == ["pasted", "spliced"]


def test_of_two_variants_the_compiled_one_gives_the_comments(tmp_path):
    source = (
        f"{DEVICE_CRATE}// cuq: block = 1\n#[cfg(any())]\n{kernel('k')}"
        f"// cuq: block = 2\n#[cfg(all())]\n{kernel('k')}"
    )
    (found,) = compile_text(tmp_path, source).kernels
    assert [comment.body for comment in found.comments] == ["block = 2"]


def test_plain_files_offer_their_public_functions(tmp_path):
    source = "#![no_std]\npub fn a() {}\nfn b() {}\npub(crate) fn c() {}\npub const fn d() {}\n"
    compiled = compile_text(tmp_path, source)
    assert [(each.name, each.plain) for each in compiled.kernels] == [("a", True), ("d", True)]


def test_spans_count_code_points_whatever_the_file_looks_like(tmp_path):
    text = f"{DEVICE_CRATE}//CUQ :  grid = 1  \n\t/* é𝄞 */ "
    text += '#[unsafe(no_mangle)] pub extern "ptx-kernel" fn k(größe: u32) {}\n'
    path = tmp_path / "ä b" / "my kernel.rs"
    path.parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    compiled = compile_only_unit(path)
    (found,) = compiled.kernels
    assert excerpt(text, found.name_span) == "k"
    assert excerpt(text, found.parameters[0].span) == "größe: u32"
    assert [(excerpt(text, each.span), each.body) for each in found.comments] == [
        ("//CUQ :  grid = 1", "grid = 1")
    ]
    assert compiled.sources == {str(path.resolve()): text}
    assert f" at {path.resolve()}:4:" in compiled.mir


def test_an_overlay_changes_a_module_and_leaves_the_files_alone(tmp_path):
    files = {
        "k.rs": f"{DEVICE_CRATE}mod parts;\n",
        "parts/mod.rs": '#[path = "../leaf.rs"]\nmod leaf;\n',
        "leaf.rs": kernel("k", '*out = include!("value.txt")'),
        "value.txt": "1234",
    }
    folder = write_files(tmp_path, files)
    leaf = str(folder / "leaf.rs")
    compiled = compile_only_unit(folder, overlay={leaf: files["leaf.rs"].replace("*out =", "*out = 5678 ^")})
    assert holds(compiled.mir, 5678)
    assert holds(compiled.mir, 1234)
    assert compiled.kernels[0].name_span.file == leaf
    assert f" at {leaf}:2:" in compiled.mir
    assert (folder / "leaf.rs").read_text() == files["leaf.rs"]


def test_an_included_file_counts_by_its_bytes(tmp_path):
    source = DEVICE_CRATE + kernel("k", '*out = include_bytes!("a b.bin")[0].into()')
    versions = []
    for content, text in ((b"\xfe", source), (b"\xfe", source + "// moved"), (b"\xff", source)):
        (tmp_path / "a b.bin").write_bytes(content)
        versions.append(compile_text(tmp_path, text))
    assert list(versions[0].inputs) == [str(tmp_path.resolve() / "a b.bin")]
    assert (
        versions[0].dependencies_digest == versions[1].dependencies_digest != versions[2].dependencies_digest
    )


def test_a_symbolic_link_stands_for_its_target(tmp_path):
    folder = write_files(tmp_path, {"real/k.rs": DEVICE_CRATE + kernel("k")})
    (folder / "link.rs").symlink_to(folder / "real/k.rs")
    assert compile_only_unit(folder / "link.rs").kernels[0].name_span.file == str(folder / "real/k.rs")


def test_unused_loads_and_overflow_checks_are_kept(tmp_path):
    mir = compile_text(tmp_path, DEVICE_CRATE + kernel("k", "*out; let n = out as usize; n + 1;")).mir
    assert "copy (*_1)" in mir
    assert "AddWithOverflow" in mir


def test_optimised_mir_is_that_of_a_release_build(tmp_path):
    compiled = compile_text(tmp_path, DEVICE_CRATE + kernel("k", "*out += 1"))
    assert "= Add(" in compile_optimised(compiled, Budget()).mir


def test_the_older_edition_is_tried_too(tmp_path):
    source = f'{DEVICE_CRATE}#[no_mangle]\npub extern "ptx-kernel" fn k(gen: u32) {{}}\n'
    assert names(compile_text(tmp_path, source)) == ["k"]


def test_a_compile_error_names_the_real_file(tmp_path):
    with pytest.raises(CompileError, match="mismatched types") as raised:
        compile_text(tmp_path, DEVICE_CRATE + kernel("k", "*out = true"))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.span.file, error.span.line) == (str(tmp_path.resolve() / "k.rs"), 4)
    assert f"--> {error.span.file}:4:" in error.output


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(modules, "MAX_FILE_BYTES", 10)
    with pytest.raises(BuildFailed, match="larger than the limit"):
        compile_text(tmp_path, DEVICE_CRATE + kernel("k"))


def test_results_can_cross_processes(tmp_path):
    compiled = compile_text(tmp_path, DEVICE_CRATE + kernel("k"))
    assert compiled.index.comments() == []
    assert pickle.loads(pickle.dumps((compiled.unit, compiled.kernels))) == (compiled.unit, compiled.kernels)
    assert {compiled.unit} == set(find_units(tmp_path))


def test_a_missing_compiler_is_reported_with_its_remedy(tmp_path, monkeypatch):
    folder = write_files(tmp_path, {"k.rs": DEVICE_CRATE + kernel("k")})
    assert all(probe.found for probe in probe_rust(folder))
    for name in ("PATH", "CARGO_HOME"):
        monkeypatch.setenv(name, str(folder))
    with pytest.raises(ToolMissing, match="rustup"):
        compile_unit(Unit(folder / "k.rs"), Budget())
    assert [(probe.tool, probe.found) for probe in probe_rust(folder)] == [("rustc", "")]


def test_a_pinned_toolchain_that_is_absent_gives_way_to_the_default(tmp_path):
    pin = '[toolchain]\nchannel = "nightly-2001-01-01"\n'
    write_files(tmp_path, {"rust-toolchain.toml": pin})
    assert names(compile_text(tmp_path, DEVICE_CRATE + kernel("k"))) == ["k"]


def test_a_killed_compiler_is_no_error_in_the_code(tmp_path, monkeypatch):
    real = find_toolchain(tmp_path).rustc
    fake = write_files(
        tmp_path, {"rustc": f'#!/bin/sh\ncase "$*" in *emit=mir*) kill -9 $$;; esac\nexec "{real}" "$@"'}
    )
    (fake / "rustc").chmod(0o755)
    monkeypatch.setenv("CUQ_RUSTC", str(fake / "rustc"))
    with pytest.raises(BuildFailed, match="killed by signal 9"):
        compile_text(tmp_path, DEVICE_CRATE + kernel("k"))


def test_a_target_that_rustc_does_not_know_is_refused(tmp_path):
    with pytest.raises(BuildFailed, match="does not know the target CPU `sm_99`"):
        compile_text(tmp_path, f"{DEVICE_CRATE}// cuq: target = sm_99\n{kernel('k')}")


def test_a_kernel_whose_abi_comes_from_a_macro_s_argument_is_found(tmp_path):
    made = kernel("made").replace('"ptx-kernel"', "$abi")
    macro = f'macro_rules! make {{ ($abi:literal) => {{ {made} }} }}\nmake!("ptx-kernel");'
    compiled = compile_text(tmp_path, DEVICE_CRATE + kernel("written") + macro)
    assert [each.name for each in compiled.kernels] == ["written", "made"]


def test_a_comment_on_a_macro_call_that_is_left_out_is_not_assumed(tmp_path):
    source = f"""{DEVICE_CRATE}macro_rules! make {{ ($name:ident) => {{ {kernel("$name")} }} }}
// cuq: grid = 1, block = 1
#[cfg(any())]
make!(k);
make!(k);
"""
    assert [each.comments for each in compile_text(tmp_path, source).kernels] == [()]
