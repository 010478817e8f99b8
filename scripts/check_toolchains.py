"""Checks that the oldest and newest supported Rust give the samples the results of the default one.

They come from conda-forge, into `.tools`. Compilers named as arguments are used instead.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from cuq_lsp.rust.toolchain import SUPPORTED_MINORS

ROOT = Path(__file__).resolve().parents[1]


def main(named: list[str]) -> int:
    compilers = named or [install(SUPPORTED_MINORS[0]), install(SUPPORTED_MINORS[-1])]
    expected, status = results({}), 0
    for rustc in compilers:
        found = results({"CUQ_RUSTC": rustc})
        version = subprocess.check_output([rustc, "--version"], text=True).strip()
        print(f"{version}: {len(found & expected)} of {len(expected)} kernels agree", flush=True)
        for sign, lines in (("-", expected - found), ("+", found - expected)):
            for line in sorted(lines):
                print(f"  {sign} {line}")
                status = 1
    return status


def install(minor: int) -> str:
    prefix = ROOT / ".tools" / f"rust-1.{minor}"
    if not (prefix / "installed").exists():
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if conda is None:
            sys.exit("micromamba or conda is needed. Or name compilers: make toolchains RUSTCS='PATH...'")
        shutil.rmtree(prefix, ignore_errors=True)
        command = [conda, "create", "--quiet", "--yes", f"--prefix={prefix}", "--override-channels"]
        subprocess.run(
            [*command, "--channel=conda-forge", f"rust=1.{minor}", f"rust-src=1.{minor}"], check=True
        )
        (prefix / "installed").touch()
    return str(prefix / "bin" / "rustc")


def results(variables: dict[str, str]) -> set[str]:
    """Each kernel with its verdict and findings."""
    command = [sys.executable, "-m", "cuq_lsp", "check", "--format=json", "samples"]
    checked = subprocess.run(command, cwd=ROOT, env=os.environ | variables, stdout=subprocess.PIPE)
    report = json.loads(checked.stdout)
    if report["errors"] or not report["kernels"]:
        sys.exit(
            f"the samples were not checked with {variables or 'the default compiler'}: {report['errors']}"
        )
    return {
        f"{kernel['file']} {kernel['name']}: {kernel['verdict']}"
        + "".join(f", {each['code']} at line {each['line']}" for each in kernel["diagnostics"])
        for kernel in report["kernels"]
    }


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
