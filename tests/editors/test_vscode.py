"""The packaged extension in real VS Code. The steps are in `vscode-extension/test/editor.test.ts`."""

import subprocess

import pytest

from tests.support.programs import ROOT


@pytest.mark.slow
def test_the_packaged_extension():
    assert (ROOT / ".tools/code-server").exists(), "run scripts/setup-editors"
    for script in ("package", "test"):
        finished = subprocess.run(
            ["npm", "run", script], cwd=ROOT / "vscode-extension", capture_output=True, text=True, timeout=900
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
