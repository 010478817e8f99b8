import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.lower import Lowerer
from cuq_lsp.rust import compile_unit, find_units
from tests.support.checking import kernel_text

ONE_DIMENSION = "a 1-D launch"
TICKET = "flag.fetch_add(1, Ordering::Relaxed)"
WARP = 'asm!("bar.warp.sync -1;");'
ACTIVE_LANES = 'asm!("{{ .reg .b32 m; activemask.b32 m; bar.warp.sync m; }}");'
TILE = """let tile: *mut u32;
asm!(".shared .align 4 .b8 tile[512];", "cvta.shared.u64 {}, tile;", out(reg64) tile);"""

LANES = """let mut sum = 0; for j in (t..n).step_by(32) { sum += *out.add(n + j); }
asm!("shfl.sync.bfly.b32 {0}, {0}, 1, 31, -1;", inout(reg32) sum);"""
REDUCTION = """*tile.add(t) = 1; _syncthreads(); let mut half = 32;
while half > 0 { if t < half { *tile.add(t) += *tile.add(t + half); } _syncthreads(); half /= 2; }"""


def subject(folder, body, comments=""):
    path = folder / "kernel.rs"
    path.write_text(kernel_text("out: *mut u32, n: usize, flag: &AtomicU32", body, comments))
    compiled = compile_unit(find_units(path)[0], Budget())
    [source] = compiled.kernels
    return prepare(compiled, source, Lowerer(compiled), Budget())


@pytest.mark.parametrize(
    ("body", "launch"),
    [
        ("*out.add(i) = 1;", "any 1-D grid, any 1-D block"),
        ("*out = 1;", "any 1-D grid, any 1-D block"),
        ("*out.add(t) = 1;", "grid = 1, any 1-D block"),
        ("*out.add(b) = 1;", "any 1-D grid, block = 1"),
        ("*out.add(b * 96 + t) = 1;", "any 1-D grid, block = 96"),
        ("if t < 2 { *out.add(b * 2 + t) = 1; }", "any 1-D grid, any 1-D block"),
        ("let mut k = t; while k < n { *out.add(k) = 1; k += 64; }", "grid = 1, block = 64"),
        (f"{TILE} *tile.add(t) = 1;", "grid = 1, block = 128"),
        (f"{TILE} *tile.add(t + 2) = 1;", "grid = 1, block = 126"),
        (f"{TILE} *tile.add(t + 20) = *out.add(b * 96 + t);", "any 1-D grid, block = 96"),
        ("*out.add(i) = *out.add(b * 96 + t);", "any 1-D grid, any 1-D block"),
        (f"{TILE} if i < n {{ *tile.add(t) = 1; }}", "any 1-D grid, block = 128"),
        (f"{TILE} if t < n {{ *tile.add(t) = 1; }}", "grid = 1, any 1-D block"),
        (f"{TILE} if t < 128 {{ *tile.add(t) = 1; }}", "grid = 1, any 1-D block"),
        (f"{TILE} *tile.add(_thread_idx_y() as usize * 16 + t) = 1;", "grid = 1, block = (16, 8)"),
        (f"{LANES} *out.add(b) = sum;", "any 1-D grid, block = 32"),
        (
            f"{LANES} *out.add(b * n + t / 32) = sum;",
            "any 1-D grid, any 1-D block, where block.x % 32 == 0",
        ),
        ("if t % 32 == 0 { *out.add(b * 8 + t / 32) = 1; }", "any 1-D grid, block = 256"),
        ("*out.add(b * 256 + t) = 1; *out.add(b * 256 + t + 128) = 2;", "any 1-D grid, block = 128"),
        (
            f"{TILE} *tile.add(t) = 1; *tile.add(t + 32) = 2; *out.add(b * 64 + t) = 3;",
            "any 1-D grid, block = 64",
        ),
        (f"{TILE} {REDUCTION} *out.add(b) = *tile;", "any 1-D grid, block = 64"),
        (f"{TILE} {REDUCTION} *out.add(b) = *tile.add(n);", "any 1-D grid, block = 128"),
        ("*out.add(_block_idx_y() as usize * n + i) = 1;", "any 2-D grid, any 1-D block"),
        ("*out.add(_block_idx_y() as usize) = 1;", "grid = (1, any), block = 1"),
        (f"*out.add({TICKET} as usize) = t as u32;", "any 1-D grid, any 1-D block"),
        (f"*out.add(t) = {TICKET};", "grid = 1, any 1-D block"),
        ("*out.add(t + flag.fetch_max(1, Ordering::Relaxed) as usize) = 1;", "grid = 1, any 1-D block"),
        (f"{WARP} *out.add(i / 32) = 1;", "any 1-D grid, any 1-D block, where block.x % 32 == 0"),
        (f"{WARP} *out.add(b) = 1;", "any 1-D grid, any 1-D block, where block.x % 32 == 0"),
        (f"{ACTIVE_LANES} *out.add(i / 32) = 1;", "any 1-D grid, any 1-D block"),
        (f"{WARP} {TILE} *tile.add(t + 2) = 1;", "grid = 1, block = 96"),
        (f"{WARP} *out.add(b * 255 + t) = 1;", "any 1-D grid, block = 255"),
        (
            f"{WARP} *out.add(_thread_idx_y() as usize * n + t) = 1;",
            "grid = 1, any 2-D block, where block.x * block.y % 32 == 0",
        ),
    ],
)
def test_the_launch_is_inferred(tmp_path, body, launch):
    assert subject(tmp_path, body).launch == launch


@pytest.mark.parametrize(
    ("body", "pinned"),
    [
        ("*out.add(_thread_idx_y() as usize * n + i) = 1;", "block.z = 1, grid.y = 1, grid.z = 1"),
        ("let _unused = _thread_idx_y() + 1; *out.add(i) = 1;", ONE_DIMENSION),
        ("if _block_dim_y() == 1 { *out.add(i) = 1; }", ONE_DIMENSION),
        ('let lane: u32; asm!("mov.u32 {}, %laneid;", out(reg32) lane); *out.add(i) = lane;', ONE_DIMENSION),
    ],
)
def test_only_the_axes_in_use_stay_open(tmp_path, body, pinned):
    assert [assumption.text for assumption in subject(tmp_path, body).assumptions] == [pinned]


def test_a_comment_comes_first_and_leaves_the_rest_to_inference(tmp_path):
    assert (
        subject(tmp_path, f"{TILE} *tile.add(t) = 1;", "// cuq: block = 32").launch == "grid = 1, block = 32"
    )


def test_a_condition_on_a_size_keeps_it_from_being_inferred(tmp_path):
    launch = subject(tmp_path, "*out.add(t) = 1;", "// cuq: requires grid.x <= 4").launch
    assert launch == "any 1-D grid, any 1-D block, where grid.x <= 4"


@pytest.mark.parametrize(
    ("body", "comments", "expected"),
    [
        ("while flag.swap(1, Ordering::Relaxed) != 0 {}", "", ["*flag == 0 at launch"]),
        ("while flag.swap(1, Ordering::Relaxed) != 0 {}", "// cuq: requires *flag == 1", ["*flag == 1"]),
        ("*out.add(flag.fetch_add(1, Ordering::Relaxed) as usize) = 1;", "", ["*flag == 0 at launch"]),
        ("flag.fetch_add(1, Ordering::Relaxed);", "", []),
        (
            "if flag.compare_exchange(9, 1, Ordering::Relaxed, Ordering::Relaxed).is_ok() { *out = 1; }",
            "",
            ["*flag == 9 at launch"],
        ),
    ],
)
def test_a_flag_gets_a_starting_value(tmp_path, body, comments, expected):
    shown = [assumption.text for assumption in subject(tmp_path, body, comments).assumptions]
    assert [text for text in shown if "flag" in text] == expected


def test_the_initial_value_of_a_static_is_shown(tmp_path):
    body = "static NEXT: AtomicU32 = AtomicU32::new(5);"
    body += "*out.add(NEXT.fetch_add(1, Ordering::Relaxed) as usize) = 1;"
    assert subject(tmp_path, body).assumptions[-1].text == "NEXT == 5 at launch"
    overridden = subject(tmp_path, body, "// cuq: requires NEXT == 7")
    assert [cell.value for cell in overridden.lowered.kernel.initially] == [7]
