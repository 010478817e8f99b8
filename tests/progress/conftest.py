import pytest

from cuq_lsp.coq.checker import CoqChecker


@pytest.fixture(scope="package")
def checker():
    coq = CoqChecker()
    yield coq
    coq.close()
