"""What was asked for and not checked is said, and shows in the exit status."""

import json

import pytest

from cuq_lsp.cli import main
from tests.support.programs import HEADER, fill, manifest
from tests.support.projects import write_files

GATED = {
    "src/lib.rs": f"""{HEADER}{fill(name="always")}
#[cfg(feature = "extra")] // é
{fill("i / 2", "direct")}
#[cfg(feature = "extra")]
mod inline {{ use super::*; {fill(name="nested")} }}
#[cfg(all(feature = "extra", not(test)))]
mod outer;
#[cfg(any())]
{fill(name="never")}""",
    "src/outer/mod.rs": "mod inner;",
    "src/outer/inner.rs": "use crate::*;" + fill(name="apart"),
}


def test_require_is_not_met_by_no_kernels(tmp_path, capsys):
    assert main(["check", str(tmp_path)]) == 0
    assert main(["check", "--require", "bounded", str(tmp_path)]) == 1
    assert "no kernel was found" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "status", "unknown", "noted"),
    [
        ("", 1, {"direct", "nested", "apart"}, {"never"}),
        ("metadata.cuq.features = []", 0, set(), {"direct", "nested", "apart", "never"}),
    ],
    ids=["off by default", "off by choice"],
)
def test_kernels_behind_a_feature_are_mentioned(tmp_path, capsys, settings, status, unknown, noted):
    write_files(tmp_path, {**GATED, "Cargo.toml": manifest("k", f"{settings}\n[features]\nextra = []")})
    assert main(["check", "--format", "json", "--require", "proved", str(tmp_path)]) == status
    printed = capsys.readouterr()
    details = {
        each["name"]: each["detail"]
        for each in json.loads(printed.out)["kernels"]
        if each["verdict"] == "unknown"
    }
    assert details.keys() == unknown
    assert all('feature = "extra"' in detail for detail in details.values())
    assert {line.split("`")[1] for line in printed.err.splitlines() if line.startswith("note: `")} == noted
