"""The store of results never gives a wrong value, and recovers from whatever happens to its files."""

import random
import shutil
import subprocess
import sys

import pytest

from cuq_lsp.base.folders import cache_folder
from cuq_lsp.checks.common.cache import ResultCache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return cache_folder("results")


def in_another_process(code):
    """Its connection is closed at the end, so that all is in the database's main file."""
    program = f"from cuq_lsp.checks.common.cache import ResultCache\n{code}"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout


def test_it_stays_within_its_size_and_keeps_the_newest(folder):
    dice = random.Random(0)
    cache = ResultCache(on_disk=True, disk_bytes=400_000)
    for number in range(300):
        cache.store(number, dice.randbytes(4000))
    fresh = ResultCache(on_disk=True, disk_bytes=400_000)
    kept = [number for number in range(300) if fresh.recall(number)]
    assert 20 < len(kept) <= 100
    assert kept == list(range(300))[-len(kept) :]


def test_a_damaged_database_gives_no_wrong_value_and_works_again(folder):
    in_another_process("c = ResultCache(True)\nfor n in range(40): c.store(n, str(n) * 50)")
    sound, dice = (folder / "cache.db").read_bytes(), random.Random(0)
    flipped = [
        bytes(dice.randrange(256) if dice.random() < rate else byte for byte in sound)
        for rate in (0.0005, 0.002, 0.01)
    ]
    for content in [
        b"",
        bytes(len(sound)),
        sound[: len(sound) // 2],
        sound[:4096].ljust(len(sound)),
        *flipped,
    ]:
        shutil.rmtree(folder)
        (cache_folder("results") / "cache.db").write_bytes(content)
        cache = ResultCache(on_disk=True)
        assert all(cache.recall(number) in (None, str(number) * 50) for number in range(40))
        cache.store("first", 1)
        cache.store("second", 2)
        assert ResultCache(on_disk=True).recall("second") == 2


def test_it_can_be_deleted_while_in_use(folder):
    cache = ResultCache(on_disk=True)
    cache.store("before", 1)
    shutil.rmtree(folder)
    cache.store("after", 2)
    assert ResultCache(on_disk=True).recall("after") == 2


def test_a_full_disk_costs_only_the_cache(folder):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert in_another_process(f"{full}\nprint(ResultCache(True).remember('key', lambda: 7))") == "7\n"
    ResultCache(on_disk=True).store("key", 8)
    assert ResultCache(on_disk=True).recall("key") == 8
