import contextlib
import subprocess
import sys

import pytest

from tests.support.programs import HEADER, RACY_FILL, SAFE_FILL, fill
from tests.support.projects import write_files

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def watching(path):
    """Gives a function that waits for a summary. A watch that misses a change ends at the timeout."""
    command = ["timeout", "200", sys.executable, "-m", "cuq_lsp", "check", "--watch", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda summary: any(summary in line for line in process.stdout)
        finally:
            process.terminate()


def test_folders_that_come_later_or_briefly_hold_no_kernel_are_watched(tmp_path):
    folder = write_files(tmp_path / "watched", {"a.rs": SAFE_FILL})
    with watching(folder) as prints:
        assert prints("1 kernel: 1 proved")
        write_files(folder, {"new/deeper/b.rs": SAFE_FILL})
        assert prints("2 kernels: 2 proved")
        write_files(folder, {"new/deeper/b.rs": "// nothing yet"})
        assert prints("1 kernel: 1 proved")
        write_files(folder, {"new/deeper/b.rs": RACY_FILL})
        assert prints("2 kernels: 1 proved, 1 violation")
        write_files(tmp_path / "elsewhere", {"c.rs": "// nothing yet"}).rename(folder / "moved")
        assert prints("2 kernels")
        write_files(folder, {"moved/c.rs": SAFE_FILL})
        assert prints("3 kernels")


def test_an_included_file_is_watched_even_before_it_exists(tmp_path):
    text = f'{HEADER}const STEP: u32 = include_bytes!("data/step.bin")[0] as u32;{fill("i / STEP")}'
    folder = write_files(tmp_path, {"k.rs": text})
    with watching(folder / "k.rs") as prints:
        assert prints("does not compile")
        write_files(folder, {"data/step.bin": "\1"})
        assert prints("1 kernel: 1 proved")
        write_files(folder, {"data/step.bin": "\2"})
        assert prints("1 kernel: 1 violation")
