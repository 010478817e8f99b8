import pytest

from cuq_lsp.rust import BuildFailed, Dialect, find_units
from cuq_lsp.rust.modules import MAX_FILE_BYTES
from cuq_lsp.rust.toolchain import find_toolchain
from tests.support.projects import DEVICE_CRATE, SAMPLES, compile_only_unit, kernel, manifest, write_files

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


def test_a_manifest_means_what_cargo_takes_it_to_mean(tmp_path):
    """An inline table over several lines is TOML 1.1, which cargo reads from 1.94."""
    rest = '[lib]\npath = "gpu.rs"\n[dependencies]\ncuda_std = {\n version = "0.2",\n}\n'
    folder = write_files(tmp_path, {"Cargo.toml": manifest("k", rest), "gpu.rs": "#[kernel]\nfn k() {}"})
    (unit,) = find_units(folder)
    assert unit.root == folder / "gpu.rs"
    assert (unit.dialect is Dialect.RUST_CUDA) == (find_toolchain(folder).minor >= 94)


def test_kernels_under_a_broken_manifest_are_a_failure_wherever_they_lie(tmp_path):
    files = {"gpu/Cargo.toml": "[package\n", "gpu/odd/place.rs": "#[kernel]\nfn k() {}"}
    files |= {"host/Cargo.toml": "[package\n", "host/src/lib.rs": "#![no_std]"}
    with pytest.raises(BuildFailed, match=r"Cargo\.toml:1:"):
        compile_only_unit(write_files(tmp_path, files))


def test_a_new_target_and_a_changed_setting_are_seen_at_once(tmp_path):
    folder = write_files(tmp_path, {"Cargo.toml": manifest("k"), "src/lib.rs": KERNELS, "examples/b/x": ""})
    assert found(folder) == ["k"]
    write_files(folder, {"examples/b/main.rs": KERNELS})
    assert found(folder) == ["k", "b"]
    write_files(folder, {"Cargo.toml": manifest("k", "metadata.cuq.time-limit = 5")})
    assert find_units(folder)[0].settings == {"time-limit": 5}


def test_a_template_under_the_workspace_is_no_package(tmp_path):
    files = {"Cargo.toml": manifest("k", "[workspace]"), "src/lib.rs": KERNELS}
    files |= {"template/Cargo.toml": manifest("{{project-name}}"), "template/src/lib.rs": KERNELS}
    assert compile_only_unit(write_files(tmp_path, files)).unit.name == "k"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('cuq.feature = ["a"]', "no setting `feature`, and the nearest is `features`"),
        ("cuq.time_limit = 5", "no setting `time_limit`, and the nearest is `time-limit`"),
        ('cuq.no-default-features = "false"', '`no-default-features` must be true or false.*not "false"'),
        ('cuq.features = "a"', "`features` must be a list"),
        (
            'cuq.memory-limit = "2GB"',
            '`memory-limit` must be a finite number of megabytes above 0, not "2GB"',
        ),
        ("cuq.memory-limit = inf", "`memory-limit` must be a finite number"),
        ("cuq.time-limit = true", "`time-limit` must be a finite number"),
        ("cuq = 5", "must be a table"),
        ("cuq-lsp.all-features = true", "must be a table"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, setting, message):
    files = {"Cargo.toml": manifest("k", f"metadata.{setting}"), "src/lib.rs": KERNELS}
    with pytest.raises(BuildFailed, match=message):
        compile_only_unit(write_files(tmp_path, files))


def test_a_lone_module_belongs_to_its_root(tmp_path):
    files = {"root.rs": f"{DEVICE_CRATE}mod a;", "a.rs": "mod b;", "a/b.rs": kernel("k"), "other.rs": KERNELS}
    folder = write_files(tmp_path, files)
    assert found(folder) == ["other.rs", "root.rs"]
    assert found(folder / "a.rs") == found(folder / "a/b.rs") == ["root.rs"]


def test_a_whole_kernel_file_outside_a_package_s_targets_is_checked_alone(tmp_path):
    files = {"Cargo.toml": manifest("host"), "src/main.rs": "fn main() {}", "gpu/k.rs": KERNELS}
    (unit,) = find_units(write_files(tmp_path, files) / "gpu/k.rs")
    assert unit.cargo is None
    assert find_units(tmp_path) == find_units(tmp_path / "gpu") == [unit]


def test_a_workspace_has_its_members_wherever_they_lie(tmp_path):
    files = {"top/Cargo.toml": '[workspace]\nmembers = ["../outer", ".hidden"]\nresolver = "3"'}
    files |= {"outer/Cargo.toml": manifest("outer", 'workspace = "../top"'), "outer/src/lib.rs": KERNELS}
    files |= {"top/.hidden/Cargo.toml": manifest("hidden"), "top/.hidden/src/lib.rs": KERNELS}
    folder = write_files(tmp_path, files)
    assert sorted(found(folder / "top")) == ["hidden", "outer"]
    assert found(folder / "outer") == ["outer"]


def test_a_broken_manifest_is_no_template_for_having_braces(tmp_path):
    broken = manifest("k", 'description = "{{ and }}"\n[dependencies')
    assert found(write_files(tmp_path, {"Cargo.toml": broken, "src/lib.rs": KERNELS}))


def test_a_module_past_the_size_limit_does_not_hide_a_package(tmp_path):
    files = {"Cargo.toml": manifest("k"), "src/lib.rs": KERNELS + "mod table;"}
    write_files(tmp_path, files | {"src/table.rs": "//" + "x" * MAX_FILE_BYTES})
    with pytest.raises(BuildFailed, match="larger than the limit"):
        compile_only_unit(tmp_path)


@pytest.mark.parametrize("project", [{}, {"Cargo.toml": manifest("k")}], ids=["lone file", "package"])
def test_a_file_in_utf16_is_an_error_and_a_loop_of_links_is_none(tmp_path, project):
    folder = write_files(tmp_path, {"src/lib.rs": "", **project})
    (folder / "src/lib.rs").write_text(KERNELS, "utf-16")
    (folder / "loop.rs").symlink_to("loop.rs")
    with pytest.raises(BuildFailed, match="not saved as UTF-8"):
        compile_only_unit(folder)
