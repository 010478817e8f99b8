"""Real headless Neovim, configured by the very lines that the README shows, with rust-analyzer too."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.editor import PATIENCE, SERVER
from tests.support.programs import FIXED, RACY, ROOT, manifest

NEOVIM = ROOT / ".tools/neovim/bin/nvim"


@pytest.mark.slow
def test_see_the_race_fix_it_and_see_it_proved_beside_rust_analyzer(tmp_path):
    assert shutil.which(NEOVIM), "run scripts/setup-editors"
    section = (ROOT / "README.md").read_text().split("## Neovim")[1]
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", section, re.DOTALL)[1])
    tables = '[lib]\npath = "kernel.rs"\n[package.metadata.cuq]\ntarget-cpu = "sm_80"\n'
    (tmp_path / "Cargo.toml").write_text(manifest("kernels", tables))
    kernel = tmp_path / "kernel.rs"
    emoji = "ready.store", "/* 🦀 */ ready.store"
    kernel.write_text(RACY.replace(*emoji), encoding="utf-8")
    environment = {
        **os.environ,
        "PATH": f"{SERVER.parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_STATE_HOME": str(tmp_path / "state"),
    }
    command = [NEOVIM, "--clean", "--headless", "-l", Path(__file__).with_name("neovim.lua")]
    finished = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert finished.returncode == 0, finished.stderr
    assert kernel.read_text(encoding="utf-8") == FIXED.replace(*emoji)
