"""Long flat kernels, as tables and generated code give."""

import json

import pytest

from tests.support.checking import cuq, kernel_text

pytestmark = pytest.mark.slow


def verdict(folder, body):
    path = folder / "k.rs"
    path.write_text(kernel_text("out: *mut u32, n: u32", body))
    [kernel] = json.loads(cuq("check", "--format", "json", "--no-cache", path).stdout)["kernels"]
    return kernel, path.read_text().split("\n")


def match(arm, otherwise):
    return "match n {\n" + "".join(f"{k} => {arm(k)},\n" for k in range(256)) + f"_ => {otherwise} }}"


def test_a_match_of_256_values_is_proved(tmp_path):
    kernel, _ = verdict(tmp_path, f"*out.add(i) = {match(lambda k: k * k % 1001, 0)};")
    assert kernel["verdict"] == "proved"


def test_a_match_of_256_stores_is_proved(tmp_path):
    kernel, _ = verdict(tmp_path, match(lambda k: f"*out.add(i * 4 + {k % 4}) = {k}", "()"))
    assert kernel["verdict"] == "proved"


def test_a_race_in_one_late_arm_is_found(tmp_path):
    body = match(lambda k: f"*out.add({'i / 2' if k == 200 else 'i'}) = t as u32 + {k}", "()")
    kernel, lines = verdict(tmp_path, body)
    [race] = kernel["diagnostics"]
    assert (race["code"], race["confirmed"]) == ("data-race", True)
    assert lines[race["line"] - 1].startswith("200 =>")
