from itertools import combinations_with_replacement, product
from math import inf, isfinite

import pytest

from cuq_lsp.kernel.evaluate import OPERATORS
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.intervals import of_operation

ENDS = (-inf, -5, -2, -1, 0, 1, 2, 4, inf)
RANGES = [(low, high) for low, high in combinations_with_replacement(ENDS, 2) if low < inf and high > -inf]


def members(low, high):
    return range(max(low, -7), min(high, 7) + 1)


@pytest.mark.parametrize("op", Op)
def test_every_result_lies_in_the_range_of_its_operation(op):
    for a, b in product(RANGES, repeat=2):
        low, high = of_operation(op, a, b)
        results = [OPERATORS[op](x, y) for x in members(*a) for y in members(*b)]
        assert low <= min(results) and max(results) <= high, (a, b)
        if all(map(isfinite, a + b)) and not (op in (Op.SHL, Op.SHR) and b[0] < 0):
            assert isinstance(low, int) and isinstance(high, int), (a, b)
