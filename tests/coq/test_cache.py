"""The compiled theory in the cache, on a theory of three small modules."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuq_lsp.base.budget import Budget, Cancelled
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.coq import store
from cuq_lsp.coq.program import find_coq
from cuq_lsp.coq.sources import Sources
from cuq_lsp.coq.workspace import DoesNotCompile, Workspace

MODULES = {
    "Low/Base.v": "Definition one := 1. (* From Cuq Require Aside. (* nested *) *)",
    "High/Top.v": "From Cuq.Low Require Import\n  Base.\nDefinition two := one + one.",
    "Aside.v": "Require Cuq.Low.Base.",
}


@pytest.fixture
def theory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caché folder"))
    for name, text in MODULES.items():
        (tmp_path / "theory" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "theory" / name).write_text(text)
    return tmp_path / "theory"


def compiled(theory, budget=None):
    """The modules that had to be compiled for `High.Top`."""
    paths, messages = [], []
    workspace = Workspace(find_coq(), Sources(theory), messages.append)
    workspace.compile = lambda path, *rest, real=workspace.compile: paths.append(path) or real(path, *rest)
    workspace.install(["High.Top"], budget or Budget())
    assert (workspace.folder / "High/Top.vo").exists()
    workspace.close()
    names = [".".join(path.with_suffix("").parts) for path in paths]
    assert set(names) <= {message.split()[-1] for message in messages}
    return names


def entries():
    return sorted(cache_folder("coq", "modules").glob("*.module"))


def test_only_what_is_needed_and_changed_is_compiled(theory):
    assert compiled(theory) == ["Low.Base", "High.Top"]
    assert compiled(theory) == []
    (theory / "High/Top.v").write_text(MODULES["High/Top.v"] + " Definition three := 3.")
    assert compiled(theory) == ["High.Top"]
    (theory / "Low/Base.v").write_text("Definition one := 2.")
    assert compiled(theory) == ["Low.Base", "High.Top"]
    assert Sources(theory).module("Aside").requires == ("Low.Base",)


def test_builders_at_the_same_time_share_the_work(theory):
    with ThreadPoolExecutor(3) as pool:
        assert sorted(name for names in pool.map(compiled, [theory] * 3) for name in names) == [
            "High.Top",
            "Low.Base",
        ]


def test_damaged_entries_are_rebuilt(theory):
    compiled(theory)
    first, second = entries()
    first.write_bytes(first.read_bytes()[:-1])
    second.write_bytes(b"")
    assert compiled(theory) == ["Low.Base", "High.Top"]
    assert compiled(theory) == []


def test_an_interrupted_build_goes_on_later(theory):
    with pytest.raises(Cancelled):
        compiled(theory, Budget(cancelled=lambda: bool(entries())))
    assert compiled(theory) == ["High.Top"]


def test_a_cache_that_cannot_be_written(theory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(theory / "Aside.v"))
    assert "High.Top" in compiled(theory)


def test_a_faulty_module_is_not_kept(theory):
    (theory / "Low/Base.v").write_text("Definition one := missing.")
    with pytest.raises(DoesNotCompile, match="missing was not found"):
        compiled(theory)
    assert entries() == []


def test_the_least_recently_used_entries_go_first(theory):
    for key in ("ancient", "old", "used", "new"):
        store.keep(key, bytes(1000))
    for path in entries():
        age = {"ancient": 2 * store.MAX_AGE_SECONDS, "old": 20, "used": 30, "new": 10}[path.stem]
        os.utime(path, (0, path.stat().st_mtime - age))
    assert store.fetch("used") == bytes(1000)
    store.prune()
    assert [path.stem for path in entries()] == ["new", "old", "used"]
    store.prune(max_bytes=2500)
    assert [path.stem for path in entries()] == ["new", "used"]
