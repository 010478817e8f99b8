import os

from cuq_lsp.base.folders import cache_folder


def test_the_cache_follows_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder("results").is_relative_to(tmp_path / "cuq")


def test_a_cache_that_cannot_be_made_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "cuq").write_text("a file in the folder's place")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = cache_folder("results")
    assert folder.is_dir()
    assert not folder.is_relative_to(tmp_path)


def test_so_does_a_read_only_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    # Permissions do not bind root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: not path.is_relative_to(tmp_path))
    assert not cache_folder("results").is_relative_to(tmp_path)
