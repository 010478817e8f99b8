"""`--jobs` spreads the kernels of one crate, and changes no result."""

import json
import os

import pytest

from tests.support.checking import cuq
from tests.support.programs import HEADER, fill

pytestmark = pytest.mark.slow

# Only one process that sees every kernel's report can tell that the helper's `allow` is unused.
CRATE = (
    HEADER
    + "fn slot(i: u32) -> u32 {\n    i // cuq: allow(data-race)\n}\n"
    + "".join(fill(f"{n} * slot(i)", f"k{n}") for n in (1, 2, 3))
    + fill("i / 2", "racy")
)
NOTE_EACH_LOWERING = """
import os, sys

if "cuq_lsp.workers" in sys.orig_argv:
    from cuq_lsp.analysis import kernel_check

    def prepare(compiled, source, *rest, real=kernel_check.prepare):
        with open(source.name + ".pid", "w") as note:
            note.write(str(os.getpid()))
        return real(compiled, source, *rest)

    kernel_check.prepare = prepare
"""


@pytest.mark.parametrize(
    ("globs", "expected"),
    [
        ((), {"k1": [], "k2": [], "k3": [], "racy": ["data-race"]}),
        (("--kernel", "k[13]"), {"k1": [], "k3": []}),
    ],
)
def test_two_workers_share_a_crate(tmp_path, globs, expected):
    kernels = check(tmp_path, CRATE, *globs)
    assert {each["name"]: [found["code"] for found in each["diagnostics"]] for each in kernels} == expected
    assert all(each["verdict"] == ("violation" if each["diagnostics"] else "proved") for each in kernels)
    assert len({(tmp_path / f"{name}.pid").read_text() for name in expected}) == 2


def test_what_depends_on_all_kernels_is_still_found(tmp_path):
    kernels = check(tmp_path, CRATE.replace("i / 2", "i"))
    assert [found["code"] for each in kernels for found in each["diagnostics"]] == ["unused-allow"]


def check(folder, text, *flags):
    (folder / "k.rs").write_text(text)
    (folder / "sitecustomize.py").write_text(NOTE_EACH_LOWERING)
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder)}}
    result = cuq("check", "--jobs", "2", "--checks", "races", "--format", "json", *flags, **options)
    return json.loads(result.stdout)["kernels"]
