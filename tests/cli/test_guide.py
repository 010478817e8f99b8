"""The guide, followed word for word."""

import re

import pytest

from tests.support.checking import ROOT, cuq

pytestmark = pytest.mark.slow

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)


def without_seconds(output):
    return re.sub(r" in [\d.]+ s$", "", output, flags=re.MULTILINE)


def side_of(diff, left_out):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != left_out)


def test_each_command_prints_what_the_guide_shows(tmp_path):
    source = tmp_path / "reverse.rs"
    for kind, block in BLOCKS:
        if kind == "rust":
            source.write_text(block)
        elif kind == "diff":
            source.write_text(source.read_text().replace(side_of(block, "+"), side_of(block, "-")))
        else:
            command, _, shown = block.removeprefix("$ cuq-lsp ").partition("\n")
            result = cuq(*command.split(), cwd=tmp_path)
            said = [line for line in result.stderr.splitlines(keepends=True) if not line.startswith("note: ")]
            assert without_seconds("".join(said) + result.stdout) == without_seconds(shown)
    assert (tmp_path / "proofs/Kernels/reverse.v").exists()
