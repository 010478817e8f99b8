from contextlib import closing

import pytest

from cuq_lsp.coq.checker import CoqChecker


@pytest.fixture(scope="module")
def checker():
    with closing(CoqChecker()) as coq:
        yield coq
