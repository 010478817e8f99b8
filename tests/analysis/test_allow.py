"""Which findings an `allow` comment silences."""

import re

import pytest

from cuq_lsp.report.findings import Code
from tests.support.checking import check_text, kernel_text

BUFFERS = "out: *mut u32, tile: *mut u32, other: *mut u32"
BLOCK = "// cuq: block = 64, grid = 1"
FILLED = "*tile.add(t) = 1;\n*other.add(t) = 2;\n"


def raced(folder, body):
    """The buffer of each race that is reported, or the code of any other finding."""
    found = check_text(folder, kernel_text(BUFFERS, body, BLOCK)).diagnostics
    return sorted(re.search(r"`\*?(\w+)", each.message)[1] if each.trace else each.code for each in found)


@pytest.mark.parametrize(
    ("allow", "left"),
    [
        ("// cuq: allow(data-race) why", ["tile"]),
        ("// cuq: allow(data-race: out) why", ["tile"]),
        ("// cuq: allow(data-race: tile)", ["out"]),
        ("/* cuq: allow(data-race: `tile[..]`, data-race: *out,)\n   why */", []),
    ],
)
def test_an_allow_covers_the_buffer_that_it_names_or_its_line_writes(tmp_path, allow, left):
    assert raced(tmp_path, f"*tile.add(t) = 1;\n{allow}\n*out.add(t / 2) = *tile.add(63 - t);") == left


def test_an_allow_covers_one_of_two_buffers_that_its_line_writes(tmp_path):
    assert len(raced(tmp_path, "*out = t as u32; *tile = t as u32; // cuq: allow(data-race)")) == 1


@pytest.mark.parametrize(
    ("value", "left"), [("*tile", 0), ("*tile + *other.add(t)", 0), ("*tile + *other", 1)]
)
def test_on_a_line_that_only_reads_it_covers_one_buffer(tmp_path, value, left):
    body = f"{FILLED}/* cuq: allow(data-race) */ let v = {value};\n*out.add(t) = v;"
    assert len(raced(tmp_path, body)) == left


def test_a_race_that_is_not_covered_says_how_to_allow_it(tmp_path):
    body = "*tile.add(t) = 1;\n*out.add(t) = *tile; // cuq: allow(data-race)"
    [race] = check_text(tmp_path, kernel_text(BUFFERS, body, BLOCK)).diagnostics
    assert "`allow(data-race: tile)`" in race.related[-1].message


@pytest.mark.parametrize("allowed", ["weak-ordering", "weak-ordering: flag"])
def test_an_allowed_ordering_covers_all_that_its_flag_guards(tmp_path, allowed):
    body = f"""if b == 0 {{
        *out = 1;
        *tile = 1;
        flag.store(1, Ordering::Relaxed); // cuq: allow({allowed})
    }} else {{
        while flag.load(Ordering::Acquire) == 0 {{}}
        *other = *out + *tile;
    }}"""
    kernel = check_text(
        tmp_path, kernel_text(f"{BUFFERS}, flag: &AtomicU32", body, "// cuq: block = 1, grid = 2")
    )
    assert kernel.diagnostics == ()
    assert f"allow({allowed})" in [each.text for each in kernel.assumptions]


def test_a_buffer_that_has_no_race_leaves_the_allow_unused(tmp_path):
    assert raced(tmp_path, "*out.add(t) = 1; // cuq: allow(data-race: tile)") == [Code.UNUSED_ALLOW]
