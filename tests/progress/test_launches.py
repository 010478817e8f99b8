import pytest

from cuq_lsp.assume.preconditions import Preconditions
from cuq_lsp.assume.stated import adopt_launches
from cuq_lsp.rust.host.launches import find_launches
from cuq_lsp.rust.index import SourceIndex

COOPERATIVE = "cuda_launch! { kernel: step, config: c, cooperative: true };"
PLAIN = "cuda_launch! { kernel: step, config: c };"


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (COOPERATIVE, True),
        (COOPERATIVE * 2, True),
        (COOPERATIVE + PLAIN, False),
        (COOPERATIVE.replace("true", "false"), False),
        (COOPERATIVE.replace("true", "true && asked"), False),
        ("", False),
    ],
)
def test_a_kernel_is_cooperative_if_every_launch_says_so(host, expected):
    launches = find_launches({"step": 0}, SourceIndex({"/main.rs": f"fn host() {{ {host} }}"}))["step"]
    facts = Preconditions()
    adopt_launches(facts, tuple(launches))
    assert facts.is_cooperative is expected
