import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuq_lsp.base.budget import Budget, Cancelled
from cuq_lsp.base.contents import are_current
from cuq_lsp.rust import Backend, BuildFailed, CompileError, Dialect, compile_unit, find_units
from cuq_lsp.rust.cargo import storage
from cuq_lsp.rust.compiler import compile_dependency
from cuq_lsp.rust.probe import probe_cache
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.projects import (
    DEVICE_CRATE,
    compile_only_unit,
    dialect_package,
    holds,
    kernel,
    manifest,
    write_files,
    zero,
)

pytestmark = pytest.mark.usefixtures("private_cache")

WORKSPACE = {
    "Cargo.toml": '[workspace]\nmembers = ["device", "middle", "leaf"]\nresolver = "3"',
    "device/Cargo.toml": manifest("device", '[dependencies]\nmiddle.path = "../middle"'),
    "device/src/lib.rs": DEVICE_CRATE + kernel("k", "*out = middle::value()"),
    "middle/Cargo.toml": manifest("middle", '[dependencies]\nleaf.path = "../leaf"'),
    "middle/src/lib.rs": "#![no_std]\npub fn value() -> u32 { leaf::value() }",
    "leaf/Cargo.toml": manifest("leaf"),
    "leaf/src/lib.rs": "#![no_std]\npub fn value() -> u32 { 1111 }",
}


def built_by_cargo(folder, **options):
    steps = []
    compiled = compile_only_unit(folder, progress=steps.append, **options)
    return compiled, [step.split()[1] for step in steps if step.startswith(("Checking", "Compiling"))]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_change_runs_only_what_it_needs(tmp_path):
    folder = write_files(tmp_path / "a b é", WORKSPACE)
    first, built = built_by_cargo(folder)
    assert built == ["leaf", "middle", "device"]
    assert first.is_editable(str(folder / "leaf/src/lib.rs"))
    assert f" at {folder}/middle/src/lib.rs:2:" in first.mir

    edit(folder / "device/src/lib.rs", "*out =", "*out = 7777 ^")
    second, built = built_by_cargo(folder)
    assert (holds(second.mir, 7777), built) == (True, [])
    assert second.dependencies_digest == first.dependencies_digest

    edit(folder / "middle/src/lib.rs", "leaf::value()", "2222")
    third, built = built_by_cargo(folder)
    assert (holds(third.mir, 2222), built) == (True, ["middle", "device"])
    assert third.dependencies_digest != first.dependencies_digest


def replace_by_older(path, old, new):
    """As `mv` from a backup does. Even the size and the time stay the same."""
    before = path.stat()
    edit(path, old, new)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_dependencies_count_by_content_and_not_by_time(tmp_path):
    folder = write_files(tmp_path, WORKSPACE)
    first = compile_only_unit(folder)
    (folder / "leaf/src/lib.rs").touch()
    second, built = built_by_cargo(folder)
    assert (second.dependencies_digest, built) == (first.dependencies_digest, [])
    assert holds(built_by_cargo(folder)[0].mir, 1111)
    replace_by_older(folder / "leaf/src/lib.rs", "1111", "2222")
    assert holds(compile_only_unit(folder).mir, 2222)


def test_an_older_dependency_is_noticed_by_a_unit_that_was_never_checked(tmp_path):
    files = {**WORKSPACE, "device/src/bin/other.rs": "#![no_main]\n" + WORKSPACE["device/src/lib.rs"]}
    files["device/src/bin/other.rs"] += (
        "#[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }"
    )
    folder = write_files(tmp_path, files)
    library, other = find_units(folder)
    assert holds(compile_unit(library, Budget()).mir, 1111)
    replace_by_older(folder / "leaf/src/lib.rs", "1111", "2222")
    assert holds(compile_unit(other, Budget()).mir, 2222)


def test_the_digest_covers_features_variables_and_included_files(tmp_path, monkeypatch):
    reads = 'pub const A: &[u8] = include_bytes!("{0}.bin"); pub const B: Option<&str> = option_env!("{0}");'
    files = {
        "Cargo.toml": manifest("k", '[dependencies]\nhelper.path = "helper"\n[features]\nwide = []'),
        "src/lib.rs": DEVICE_CRATE + reads.format("OWN") + kernel("k"),
        "src/OWN.bin": "1",
        "helper/Cargo.toml": manifest("helper"),
        "helper/src/lib.rs": "#![no_std]\n" + reads.format("HELPER"),
        "helper/src/HELPER.bin": "1",
    }
    folder = write_files(tmp_path, files)
    changes = [
        lambda: None,
        lambda: replace_by_older(folder / "src/OWN.bin", "1", "2"),
        lambda: replace_by_older(folder / "helper/src/HELPER.bin", "1", "2"),
        lambda: monkeypatch.setenv("OWN", "1"),
        lambda: monkeypatch.setenv("HELPER", "1"),
        lambda: edit(folder / "Cargo.toml", "wide = []", 'wide = []\ndefault = ["wide"]'),
    ]
    digests = set()
    for change in changes:
        change()
        compiled = compile_only_unit(folder)
        digests.add(compiled.dependencies_digest)
    assert len(digests) == len(changes)
    assert {str(folder / "src/OWN.bin"), str(folder / "helper/src/HELPER.bin")} <= compiled.inputs.keys()


def test_an_overlay_reaches_through_dependencies(tmp_path):
    folder = write_files(tmp_path, WORKSPACE)
    leaf = folder / "leaf/src/lib.rs"
    changed = compile_only_unit(folder, overlay={leaf: leaf.read_text().replace("1111", "3333")})
    assert holds(changed.mir, 3333)
    assert f" at {folder}/middle/src/lib.rs:2:" in changed.mir
    assert holds(compile_dependency(changed, "leaf", Budget()), 3333)
    unchanged = compile_only_unit(folder)
    assert holds(unchanged.mir, 1111)
    assert holds(compile_dependency(unchanged, "leaf", Budget()), 1111)
    assert compile_dependency(unchanged, "core", Budget()) is None


@pytest.mark.parametrize(
    "lock", [{}, {"Cargo.lock": "version = 4\n"}], ids=["no lock file", "outdated lock file"]
)
def test_the_project_is_never_written_to(tmp_path, lock):
    folder = write_files(
        tmp_path, {"Cargo.toml": manifest("k"), "src/lib.rs": DEVICE_CRATE + kernel("k"), **lock}
    )
    before = snapshot(folder)
    assert compile_only_unit(folder).kernels
    assert snapshot(folder) == before


def test_libm_builds_for_the_device_and_stays_a_call(tmp_path):
    files = {name: text.replace("leaf", "libm") for name, text in WORKSPACE.items()}
    folder = write_files(tmp_path, {name.replace("leaf", "libm"): text for name, text in files.items()})
    assert "{libm::value})()" in compile_only_unit(folder).mir


def test_two_checkouts_are_not_mixed_up(tmp_path):
    other = {**WORKSPACE, "leaf/src/lib.rs": WORKSPACE["leaf/src/lib.rs"].replace("1111", "4444")}
    folders = [write_files(tmp_path / "one", WORKSPACE), write_files(tmp_path / "two", other)]
    assert [holds(compile_only_unit(folder).mir, 4444) for folder in folders] == [False, True]


def test_cargo_configuration_and_settings_apply(tmp_path):
    rustflags = '["-C", "target-cpu=sm_75", "-Ctarget-feature=+ptx78", "-Zmir-enable-passes=-JumpThreading"]'
    gated = [f'#[cfg(feature = "{name}")]{kernel(name)}' for name in ("old", "new")]
    files = {
        "Cargo.toml": manifest("k", '[features]\ndefault = ["old"]\nold = []\nnew = []\n'),
        ".cargo/config.toml": f"[build]\nrustflags = {rustflags}",
        "src/lib.rs": DEVICE_CRATE + "".join(gated),
    }
    folder = write_files(tmp_path, files)
    compiled = compile_only_unit(folder)
    assert [each.name for each in compiled.kernels] == ["old"]
    assert compiled.backend == Backend(
        Dialect.STOCK, compiled.backend.llvm, sm=75, jump_threading=False, ptx=78
    )

    settings = '[package.metadata.cuq]\nfeatures = ["new"]\nno-default-features = true\ntarget-cpu = "sm_90"'
    write_files(folder, {"Cargo.toml": files["Cargo.toml"] + settings})
    compiled = compile_only_unit(folder)
    assert ([each.name for each in compiled.kernels], compiled.backend.sm) == (["new"], 90)

    edit(folder / "Cargo.toml", 'features = ["new"]', "all-features = true")
    assert [each.name for each in compile_only_unit(folder).kernels] == ["old", "new"]

    edit(folder / "Cargo.toml", "sm_90", "hopper")
    with pytest.raises(BuildFailed, match="target-cpu"):
        compile_only_unit(folder)


def test_jump_threading_follows_the_release_build(tmp_path):
    folder = write_files(tmp_path, {"Cargo.toml": manifest("k"), "src/lib.rs": DEVICE_CRATE + kernel("k")})
    assert compile_only_unit(folder).backend.jump_threading
    proposed = {folder / ".cargo/config.toml": '[build]\nrustflags = ["-Zmir-enable-passes=-JumpThreading"]'}
    assert not compile_only_unit(folder, overlay=proposed).backend.jump_threading
    write_files(folder, {"Cargo.toml": manifest("k", "[profile.release]\nopt-level = 0")})
    assert not compile_only_unit(folder).backend.jump_threading


def test_rust_cuda_s_builder_overrides_the_flag_against_jump_threading(tmp_path):
    write_files(
        tmp_path, {".cargo/config.toml": '[build]\nrustflags = ["-Zmir-enable-passes=-JumpThreading"]'}
    )
    folder = dialect_package(tmp_path, "cuda_std", "#[cuda_std::kernel]\npub unsafe fn k() {}")
    assert compile_only_unit(folder).backend.jump_threading


@pytest.mark.slow
def test_a_build_script_runs_again_when_its_input_changes(tmp_path):
    files = {
        "Cargo.toml": manifest("k"),
        "value.txt": "5555",
        "build.rs": """
            fn main() {
                println!("cargo::rerun-if-changed=value.txt");
                std::fs::copy("value.txt", std::env::var("OUT_DIR").unwrap() + "/value.rs").unwrap();
            }
        """,
        "src/lib.rs": DEVICE_CRATE + kernel("k", '*out = include!(concat!(env!("OUT_DIR"), "/value.rs"))'),
    }
    folder = write_files(tmp_path, files)
    assert holds(compile_only_unit(folder).mir, 5555)
    edit(folder / "value.txt", "5555", "6666")
    assert holds(compile_only_unit(folder).mir, 6666)
    replace_by_older(folder / "value.txt", "6666", "7777")
    assert holds(compile_only_unit(folder).mir, 7777)
    (folder / "value.txt").unlink()
    with pytest.raises(BuildFailed, match="custom build command"):
        compile_only_unit(folder)


def test_an_error_in_a_dependency_is_placed_there(tmp_path):
    folder = write_files(
        tmp_path, {**WORKSPACE, "leaf/src/lib.rs": "#![no_std]\npub fn value() -> u32 { true }"}
    )
    with pytest.raises(CompileError, match="mismatched types") as raised:
        compile_only_unit(folder)
    assert (raised.value.span.file, raised.value.span.line) == (str(folder / "leaf/src/lib.rs"), 2)


def test_a_broken_manifest_is_an_error_and_not_a_lone_file(tmp_path):
    folder = write_files(tmp_path, {"Cargo.toml": "[package\n", "src/lib.rs": DEVICE_CRATE + kernel("k")})
    with pytest.raises(BuildFailed, match=r"Cargo\.toml:1:"):
        compile_only_unit(folder / "src/lib.rs")


@pytest.mark.slow
def test_an_interrupted_build_and_a_damaged_cache_need_no_clean_up(tmp_path, private_cache):
    (unit,) = find_units(write_files(tmp_path, WORKSPACE))
    steps = []
    with pytest.raises(Cancelled):
        compile_unit(unit, Budget(cancelled=lambda: len(steps) > 0), progress=steps.append)
    assert holds(compile_unit(unit, Budget()).mir, 1111)
    for pattern in ("plan.json", "*.rmeta", "*.call.json"):
        damaged = list((private_cache / "cuq/v1/cargo").rglob(pattern))
        assert damaged
        for path in damaged:
            os.truncate(path, 10)
        assert holds(compile_unit(unit, Budget()).mir, 1111)


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["Cargo.lock", "libleaf*.rmeta", "libmiddle*.rmeta"])
def test_zeroed_files_in_the_cache_are_rebuilt(tmp_path, private_cache, pattern):
    """A crash can leave zeros under the old size and time."""
    folder = write_files(tmp_path, WORKSPACE)
    compile_only_unit(folder)
    (path,) = (private_cache / "cuq/v1/cargo").rglob(pattern)
    zero(path)
    if pattern == "Cargo.lock":
        assert str(path) in probe_cache(folder).problem
        edit(folder / "Cargo.toml", "resolver", "resolver ")
    assert holds(compile_only_unit(folder).mir, 1111)
    assert probe_cache(folder).problem == ""


def test_builds_past_the_size_limit_go_oldest_first(tmp_path, private_cache, monkeypatch):
    def libraries():
        return set((private_cache / "cuq/v1/cargo").rglob("*.rmeta"))

    old = write_files(tmp_path / "old", WORKSPACE)
    compile_only_unit(old)
    first = libraries()
    for path in (private_cache / "cuq/v1/cargo").rglob("*"):
        os.utime(path, (1, 1))
    monkeypatch.setattr(storage, "MAX_BUILD_BYTES", 1)
    compile_only_unit(write_files(tmp_path / "new", WORKSPACE))
    assert (len(first), len(libraries()), first & libraries()) == (2, 2, set())
    assert holds(compile_only_unit(old).mir, 1111)


def test_the_project_s_own_compiler_wrapper_is_left_out(tmp_path):
    files = {**WORKSPACE, ".cargo/config.toml": '[build]\nrustc-workspace-wrapper = "env"'}
    assert holds(compile_only_unit(write_files(tmp_path, files)).mir, 1111)


def test_two_checks_of_one_project_take_turns(tmp_path):
    folder = write_files(tmp_path, WORKSPACE)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(compile_only_unit, [folder, folder])
    assert first.mir == second.mir


def test_generic_kernels_come_as_the_instances_in_use(tmp_path):
    source = """
        use cuda_device::{kernel, launch_contract};
        #[kernel]
        #[launch_contract(domain = 1, block = (64, 1, 1), requires = (n >= 1,
            n.pow(2) < 9))]
        fn fill<T: Copy, const N: usize>(out: *mut T, value: T, n: u32) {}
        #[kernel]
        fn unused<T>(value: T) {}

        #[inline(never)]
        fn fill_ptx_name<T: Copy, const N: usize>() {
            std::hint::black_box(cuda_oxide_codegen_v1_cuda_oxide_kernel_246e25db_fill::<T, N> as *const ());
        }
        fn generic_host<U: Copy>() { fill_ptx_name::<U, 1>() }
        fn main() { fill_ptx_name::<f32, 4>(); generic_host::<(u8, [u8; 2])>() }
    """
    compiled = compile_only_unit(dialect_package(tmp_path, "cuda-device", source, "src/main.rs"))
    assert [(each.name, bool(each.symbol)) for each in compiled.kernels] == [
        ("fill::<(u8, [u8; 2]), 1>", True),
        ("fill::<f32, 4>", True),
        ("unused", False),
    ]
    assert compiled.kernels[0].requires == ("n >= 1", "n.pow(2) < 9")
    assert "\nfn main(" not in compiled.mir
    assert list(compiled.sources) == [str(compiled.unit.root)]


def test_a_build_script_writes_the_kernels_of_a_release_build(tmp_path):
    files = {
        "Cargo.toml": manifest("k"),
        "build.rs": """
            use std::env::var;
            fn main() {
                let is_optimised = var("OPT_LEVEL").unwrap() == "3";
                let has_assertions = var("CARGO_CFG_DEBUG_ASSERTIONS").is_ok();
                assert!(is_optimised && !has_assertions);
                std::fs::copy(var("PROFILE").unwrap(), var("OUT_DIR").unwrap() + "/k.rs").unwrap();
            }
        """,
        "debug": kernel("slow"),
        "release": kernel("fast"),
        "src/lib.rs": DEVICE_CRATE + 'include!(concat!(env!("OUT_DIR"), "/k.rs"));',
    }
    assert [each.name for each in compile_only_unit(write_files(tmp_path, files)).kernels] == ["fast"]


def test_a_kernel_whose_attribute_only_expansion_shows_is_found(tmp_path):
    source = """
        macro_rules! entry { ($mark:meta, { $item:item }) => { #[unsafe(no_mangle)] #[$mark] $item } }
        #[cuda_std::kernel]
        pub unsafe fn marked(out: *mut u32) {}
        entry!(nvvm_internal::kernel, { pub unsafe fn made(out: *mut u32) {} });
    """
    compiled = compile_only_unit(dialect_package(tmp_path, "cuda_std", source))
    assert [each.name for each in compiled.kernels] == ["marked", "made"]


@pytest.mark.parametrize("file", ["home/config", ".cargo/more/flags.toml"])
def test_every_file_of_cargo_s_configuration_counts(tmp_path, monkeypatch, file):
    if "more" in file and find_toolchain(tmp_path).minor < 94:
        pytest.skip("cargo reads `include` from 1.94")
    files = {
        "Cargo.toml": manifest("k"),
        "src/lib.rs": DEVICE_CRATE + kernel("k") + "#[cfg(extra)]" + kernel("extra"),
        ".cargo/config.toml": 'include = ["more/first.toml"]',
        ".cargo/more/first.toml": 'include = [{ path = "flags.toml", optional = true }]',
    }
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    assert len(compile_only_unit(write_files(tmp_path, files)).kernels) == 1
    write_files(tmp_path, {file: 'build.rustflags = ["--cfg=extra"]'})
    assert len(compile_only_unit(tmp_path).kernels) == 2


@pytest.mark.parametrize("project", [{}, {"Cargo.toml": manifest("k")}], ids=["lone file", "package"])
def test_a_link_to_a_module_is_among_the_inputs(tmp_path, project):
    files = {"src/lib.rs": DEVICE_CRATE + "mod part;", "a.rs": kernel("a"), "b.rs": kernel("b")}
    link = write_files(tmp_path, files | project) / "src/part.rs"
    link.symlink_to("../a.rs")
    inputs = compile_only_unit(tmp_path / "src/lib.rs").inputs
    assert are_current(inputs)
    link.unlink()
    link.symlink_to("../b.rs")
    assert not are_current({file: seen for file, seen in inputs.items() if file.endswith(".rs")})
