from cuq_lsp.rust import Dialect, find_units
from tests.support.projects import DEVICE_CRATE, SAMPLES, kernel, manifest, write_files

KERNELS = DEVICE_CRATE + kernel("k")
WORKSPACE = {
    "Cargo.toml": """
        [workspace]
        members = ["host", "device", "helpers"]
        exclude = ["apart"]
        dependencies.helpers = { path = "helpers" }
        metadata.cuq = { target-cpu = "sm_70", features = ["a"] }
    """,
    "host/Cargo.toml": manifest("host"),
    "host/src/main.rs": "fn main() {}",
    "device/Cargo.toml": manifest(
        "device", 'metadata.cuq.target-cpu = "sm_90"\n[dependencies]\nhelpers.workspace = true'
    ),
    "device/src/lib.rs": f"{DEVICE_CRATE}mod parts;",
    "device/src/parts.rs": kernel("k"),
    "helpers/Cargo.toml": manifest("helpers"),
    "helpers/src/lib.rs": "#![no_std]\npub fn plain() {}",
    "apart/Cargo.toml": manifest("apart"),
    "apart/src/lib.rs": KERNELS,
    "target/CACHEDIR.TAG": "",
    "target/generated.rs": KERNELS,
}


def found(path):
    return [unit.name for unit in find_units(path)]


def test_only_packages_with_kernels_are_units(tmp_path):
    folder = write_files(tmp_path, WORKSPACE)
    apart, device = find_units(folder)
    assert (apart.cargo.workspace, device.cargo.workspace) == (folder / "apart", folder)
    assert device.settings == {"target-cpu": "sm_90", "features": ["a"]}
    assert found(folder / "Cargo.toml") == ["apart", "device"]
    assert found(folder / "host") == found(folder / "host/src/main.rs") == []


def test_a_file_leads_to_the_units_that_it_can_change(tmp_path):
    folder = write_files(tmp_path, WORKSPACE)
    for path in ("device/src/parts.rs", "device/src", "helpers/src/lib.rs"):
        assert found(folder / path) == ["device"]
    assert found(folder / "device/src/deleted.rs") == []


def test_each_kind_of_target_is_found(tmp_path):
    files = {
        "Cargo.toml": manifest("my-pack", '[[bin]]\nname = "named"\npath = "elsewhere.rs"'),
        "src/lib.rs": KERNELS,
        "src/main.rs": "fn main() {}",
        "elsewhere.rs": KERNELS,
        "examples/demo/main.rs": KERNELS,
    }
    units = find_units(write_files(tmp_path, files))
    assert [(unit.cargo.kind, unit.name) for unit in units] == [
        ("lib", "my_pack"),
        ("bin", "named"),
        ("example", "demo"),
    ]


def test_the_dialect_follows_from_the_dependencies(tmp_path):
    renamed = '[target."cfg(unix)".dependencies]\ngpu = { package = "cuda_std", version = "0.2" }'
    write_files(tmp_path, {"Cargo.toml": manifest("k", renamed), "src/lib.rs": "#[gpu::kernel]\nfn k() {}"})
    folders = (tmp_path, SAMPLES / "cuda-oxide", SAMPLES / "nvptx")
    dialects = [unit.dialect for folder in folders for unit in find_units(folder)]
    assert dialects == [Dialect.RUST_CUDA, Dialect.OXIDE, Dialect.STOCK]


def test_other_rust_code_is_left_alone(tmp_path):
    files = {
        "os/Cargo.toml": manifest("os"),
        "os/src/lib.rs": '#![no_std]\n#[kernel]\npub fn boot() { let _ = "ptx-kernel"; }',
        "script.rs": '/// extern "ptx-kernel" fn k() {}\nfn main() { "#[kernel]"; } // #[kernel]',
    }
    folder = write_files(tmp_path, files)
    assert [found(path) for path in (folder, folder / "os/src/lib.rs", folder / "script.rs")] == [[], [], []]


def test_a_syntax_error_does_not_hide_a_package(tmp_path):
    broken = KERNELS.replace("(out: *mut u32)", "(out: *mut u32")
    assert found(write_files(tmp_path, {"Cargo.toml": manifest("k"), "src/lib.rs": broken})) == ["k"]


def test_a_lone_module_belongs_to_its_root(tmp_path):
    files = {"root.rs": f"{DEVICE_CRATE}mod a;", "a.rs": "mod b;", "a/b.rs": kernel("k"), "other.rs": KERNELS}
    folder = write_files(tmp_path, files)
    assert found(folder) == ["other.rs", "root.rs"]
    assert found(folder / "a.rs") == found(folder / "a/b.rs") == ["root.rs"]


def test_a_whole_kernel_file_outside_a_package_s_targets_is_checked_alone(tmp_path):
    files = {"Cargo.toml": manifest("host"), "src/main.rs": "fn main() {}", "gpu/k.rs": KERNELS}
    (unit,) = find_units(write_files(tmp_path, files) / "gpu/k.rs")
    assert unit.cargo is None
