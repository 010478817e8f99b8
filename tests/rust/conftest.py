import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust.sysroot import nvptx_sysroot
from cuq_lsp.rust.toolchain import find_toolchain


@pytest.fixture
def private_cache(tmp_path_factory, monkeypatch):
    """An empty cache, but for `core`, which takes ten seconds to build."""
    cache = tmp_path_factory.mktemp("cache")
    sysroot = nvptx_sysroot(find_toolchain(cache), Budget(), print)
    (cache / "cuq/v1").mkdir(parents=True)
    (cache / "cuq/v1/sysroot").symlink_to(sysroot.parent)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    return cache
