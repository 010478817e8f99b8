"""Checks two kernels for each generated program, and holds the verdicts against its native value.

The *racy* kernel races only if the program has the value that it has natively. Its *twin* races if the
program has any other value.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from enum import Enum

from tests.validation.generator.programs import Program, generate
from tests.validation.native import native_values

HEADER = "#![no_std]\n#![feature(abi_ptx, stdarch_nvptx)]\n"
_SAFE = ("proved", "passed")

CHECK_RACES = [sys.executable, "-m", "cuq_lsp", "check", "--checks=races"]


class Result(Enum):
    FALSE_PROOF = "false proof"
    FALSE_ERROR = "false error"
    UNDECIDED = "undecided"
    DECIDED = "decided"


@dataclass(frozen=True)
class Checked:
    program: Program
    value: int
    # Each is a kernel of `check --format json`.
    racy: dict
    twin: dict

    @property
    def results(self):
        """A wrong value gives both a false proof and a false error."""
        is_flagged = any(each["severity"] != "information" for each in self.twin["diagnostics"])
        wrong = [Result.FALSE_PROOF] * (self.racy["verdict"] in _SAFE) + [Result.FALSE_ERROR] * is_flagged
        is_decided = self.racy["verdict"] == "violation" and self.twin["verdict"] in _SAFE
        return wrong or [Result.DECIDED if is_decided else Result.UNDECIDED]

    @property
    def doubt(self):
        """Why it is undecided."""
        kernel = self.twin if self.racy["verdict"] == "violation" else self.racy
        return f"{kernel['verdict']}: {kernel['detail']}"

    @property
    def text(self):
        """A file with this program alone."""
        topics = ", ".join(self.program.topics)
        return f"//! Topics: {topics}.\n{HEADER}{_with_kernels(self.program, self.value)}"


def check_seeds(seeds, cuq, folder):
    """All in one file and one native binary. `cuq` is the command line that checks for races."""
    programs = [generate(seed) for seed in seeds]
    values = native_values(programs, folder)
    path = folder / "programs.rs"
    path.write_text(HEADER + "".join(map(_with_kernels, programs, values)), encoding="utf-8")
    done = subprocess.run([*cuq, "--format=json", path], stdout=subprocess.PIPE, check=False)
    report = json.loads(done.stdout)
    if report["errors"]:
        raise RuntimeError(f"{seeds} could not be checked: {report['errors'][0]['message']}")
    kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
    return [
        Checked(program, value, kernels[f"racy_{program.seed}"], kernels[f"twin_{program.seed}"])
        for program, value in zip(programs, values, strict=True)
    ]


def _with_kernels(program, value):
    """No fix applies to a plain store by two blocks, so no time goes on trying one."""
    a, b = program.inputs
    pointers, guard = (
        (", p: *const u32, q: *const u32", f"{program.guard} && ") if program.guard else ("", "")
    )
    return program.text + "".join(
        f"""
// cuq: block = 1, grid = 2
// cuq: requires a == {a} && b == {b}
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn {role}_{program.seed}(out: *mut u32, a: u32, b: u32{pointers}) {{
    if {guard}{program.entry}(a, b) {comparison} {value} {{
        unsafe {{ *out = core::arch::nvptx::_block_idx_x() }}
    }}
}}
"""
        for role, comparison in (("racy", "=="), ("twin", "!="))
    )
